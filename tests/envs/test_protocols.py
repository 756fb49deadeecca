"""Scores, game counts and limits, against an emulator that is played by hand."""

import copy
import os
import subprocess
import sys
from contextlib import closing

import ale_py
import numpy as np
import pytest

import jaxhint
from jaxhint.core.environments import environment_seeds, open_environments
from jaxhint.core.member import Member
from jaxhint.envs.ale import shrink
from jaxhint.settings import Settings
from jaxhint.sweep.config import load_study
from jaxhint.sweep.presets import presets

NOOP, FIRE, UP, RIGHT, LEFT, DOWN = range(6)


def opened(task=None, **settings):
    members = [Member("true", 0, Settings(**settings), task)]
    return closing(open_environments(members, environment_seeds(members, 1, "test")))


def emulator(game):
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(ale_py.roms.get_rom_path(game))
    ale.reset_game()
    return ale


def one_game(envs, actions):
    steps = []
    for action in actions:
        steps.append(copy.deepcopy(envs.step(np.array([action], np.int32))))
        if steps[-1].game_over[0]:
            return steps
    pytest.fail("the game did not end")


@pytest.mark.parametrize("fire", [False, True])
@pytest.mark.parametrize(("env", "game"), [("RoadRunner-v5", "road_runner"), ("Qbert-v5", "qbert")])
def test_with_episodic_life_a_game_and_its_points_are_the_emulators(env, game, fire):
    actions = np.random.default_rng(0).integers(18, size=3000).tolist()
    atari = {"noop_max": 0, "full_action_space": True, "fire_reset": fire}
    with opened(env=env, atari=atari) as envs:
        envs.reset()
        steps = one_game(envs, actions)

    ale = emulator(game)
    points, played, ends = ale.act(FIRE if fire else NOOP), 0, 0
    while not ale.game_over():
        lives, played = ale.lives(), played + 1
        points += sum(ale.act(actions[played - 1]) for _ in range(4))
        ends += (lost := 0 < ale.lives() < lives) or ale.game_over()
        points += sum(ale.act(FIRE) for _ in range(4 * (lost and fire)))
    assert (len(steps), sum(step.score[0] for step in steps)) == (played, points)
    assert sum(step.terminated[0] for step in steps) == ends > 1


def test_points_from_the_opening_frames_count():
    ale, points = emulator("skiing"), 0
    while not ale.game_over():
        points += ale.act(NOOP)
    with opened(env="Skiing-v5") as envs:
        envs.reset()
        scores = [sum(step.score[0] for step in one_game(envs, [NOOP] * 2000)) for _ in range(2)]
    assert scores == [points, points]


@pytest.mark.parametrize("skip", [1, 3, 5, 12])
def test_the_limit_counts_frames_at_any_skip(skip):
    assert Settings().atari.max_frames == 108_000
    atari = {"frame_skip": skip, "max_frames": 600, "fire_reset": False}
    with opened(env="Breakout-v5", atari=atari) as envs:
        envs.reset()
        steps = one_game(envs, [NOOP] * 601)
    assert len(steps) * skip == 600 and steps[-1].truncated[0]
    assert not any(step.terminated[0] for step in steps)  # no ball was served


def test_rewards_may_be_left_unclipped():
    for clip, largest in ((True, 1), (False, 25)):
        with opened(env="Qbert-v5", atari={"clip_rewards": clip}) as envs:
            envs.reset()
            assert max(envs.step(np.array([5])).reward[0] for _ in range(80)) == largest


@pytest.mark.parametrize("counted", [False, True])
def test_stepping_up_out_of_a_room_and_back_is_not_its_bottom(counted):
    (task,) = jaxhint.tasks("4")
    exact = {"frame_skip": (1, 1), "sticky_actions": 0, "idle_steps": (0, 0)}
    with opened(task, saved_start=exact, goal_on_room_change=counted) as envs:
        envs.reset()
        rams, paid = [], 0
        for ups in range(10, 20):
            for action in [UP] * ups + [DOWN] * 12:
                step = envs.step(np.array([action]))
                rams.append(step.ram[0].copy())
                paid += step.reward[0]
    assert any(task.goal.holds(ram) for ram in rams)
    assert (paid > 0) == counted


def test_a_new_room_counts_on_the_frame_after_the_change(tmp_path):
    start = os.path.relpath(jaxhint.__path__[0] + "/envs/suites/starts/4-5.npy", tmp_path)
    task = f'[[task]]\nname="up"\ngame="montezuma_revenge"\nhints=["go up"]\nstart="{start}"\n'
    (tmp_path / "t.toml").write_text(task + "goal={room=0}")
    exact = {"frame_skip": (1, 1), "sticky_actions": 0, "idle_steps": (0, 0)}
    with opened(*jaxhint.tasks(tmp_path / "t.toml"), saved_start=exact) as envs:
        envs.reset()
        *_, changing, last = one_game(envs, [UP] * 40)
    assert (changing.ram[0, [3, 43]].tolist(), last.ram[0, [3, 43]].tolist()) == (
        [0, 254],
        [0, 134],
    )
    assert last.reward[0] == 1


def test_only_the_papers_preset_counts_the_frame_of_a_room_change():
    studies = {name: load_study(name, {}).variants[0] for name in presets()}
    assert [name for name in studies if studies[name].goal_on_room_change] == ["learn45-paper"]


@pytest.mark.parametrize("game", ["breakout", "pong", "qbert", "tetris", "klax", "tic_tac_toe_3d"])
def test_a_recorded_start_is_exact_in_every_episode_and_after_resuming(tmp_path, game):
    early, later, play = np.random.default_rng(1).integers(18, size=(3, 24)).tolist()
    jaxhint.make_start(game, early, tmp_path / "early.npy")
    ram = jaxhint.make_start(game, later, tmp_path / "s.npy", start=tmp_path / "early.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "s.npy"), ram)
    ale, expected = emulator(game), []
    for action in [NOOP, *np.repeat(early, 4), NOOP, *np.repeat(later, 4), NOOP]:
        ale.act(int(action))
    for action in play[:8]:
        for _ in range(4):
            ale.act(action)
        expected.append((ale.getRAM(), shrink(ale.getScreenGrayscale())))

    unseen = min(set(range(256)) - {int(seen[0]) for seen in (ram, *(e[0] for e in expected))})
    task = f'[[task]]\nname="a"\ngame="{game}"\nhints=["go"]\nstart="s.npy"\nmax_steps=8\n'
    (tmp_path / "t.toml").write_text(task + f"goal={{0={unseen}}}")
    exact = {"frame_skip": (4, 4), "sticky_actions": 0, "idle_steps": (0, 0)}
    with opened(*jaxhint.tasks(tmp_path / "t.toml"), saved_start=exact) as envs:
        envs.reset()
        for time in range(20):
            step = envs.step(np.array([play[time % 8]]))
            (frame,) = step.final_observation if step.game_over[0] else step.observation
            np.testing.assert_equal((step.ram[0], frame), expected[time % 8])
            if time == 11:
                snapshot = envs.snapshot()
                envs.reset()
                envs.restore(snapshot, count=pytest.fail)


def test_a_start_of_another_game_or_of_ram_alone_is_not_taken_silently(tmp_path, capsys):
    ram = jaxhint.make_start("pong", "FIRE*20", tmp_path / "s.npy")
    task = '[[task]]\nname="a"\ngame="pong"\nhints=["go"]\nstart="s.npy"\ngoal={14=5}'
    (tmp_path / "t.toml").write_text(task.replace("pong", "breakout"))
    with pytest.raises(jaxhint.InputError, match="was recorded in pong, not in breakout"):
        jaxhint.tasks(tmp_path / "t.toml")
    (tmp_path / "t.toml").write_text(task)
    np.save(tmp_path / "s.npy", ram)
    jaxhint.dry_run("quickstart", tasks=tmp_path / "t.toml", methods="sparse")
    assert "task 'a' starts from RAM alone" in capsys.readouterr().err


def test_the_users_matplotlib_is_left_alone():
    code = """
import os, jaxhint
jaxhint.dry_run("ppo-atari"), jaxhint.write_report
import matplotlib
assert not {"MPLBACKEND", "MPLCONFIGDIR"} & set(os.environ)
assert matplotlib.get_backend(auto_select=False) is None
assert "envpool" not in matplotlib.get_configdir()
"""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MPL")}
    subprocess.run([sys.executable, "-c", code], env=clean, check=True, timeout=120)
