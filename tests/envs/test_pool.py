import copy
import dataclasses

import numpy as np

from jaxhint.core.environments import EpisodeCounter, environment_seeds, open_environments
from jaxhint.core.member import Member
from jaxhint.data.suites import load_tasks
from jaxhint.envs.pool import AtariGames, OtherGames, PowerOnTasks
from jaxhint.envs.settings import Atari
from jaxhint.settings import Settings

NOOP, LEFT, DOWN, Y = 0, 4, 5, 43


def until_over(envs, action):
    steps = [copy.deepcopy(envs.step(np.array([action])))]
    while not steps[-1].game_over[0]:
        assert len(steps) < 1000
        steps.append(copy.deepcopy(envs.step(np.array([action]))))
    return steps


def ladder(**changes):
    task = dataclasses.replace(*load_tasks(["down-ladder"], None), **changes)
    envs = PowerOnTasks([task], [0], Atari(noop_max=1))
    return envs, envs.reset().copy()


def test_there_is_no_reset_step():
    envs = OtherGames("CartPole-v1", [0])
    envs.reset()
    last = until_over(envs, 1)[-1]
    assert np.abs(last.observation).max() <= 0.05 < np.abs(last.final_observation).max()
    # EnvPool on its own would ignore this action, and pay 0.
    step = envs.step(np.array([0]))
    assert step.reward[0] == 1
    assert step.observation[0, 1] < last.observation[0, 1] - 0.15


def test_the_goal_pays_once_and_restarts_the_game():
    envs, start = ladder()
    first, second = until_over(envs, DOWN), until_over(envs, DOWN)
    assert [step.reward[0] for step in first] == [0] * (len(first) - 1) + [1]
    assert first[-1].terminated[0] and 187 <= first[-1].ram[0, Y] <= 197
    np.testing.assert_array_equal(first[-1].observation, start)
    assert len(second) == len(first)


def test_a_lost_life_ends_the_episode_without_pay():
    steps = until_over(ladder()[0], LEFT)
    assert steps[-1].terminated[0] and len(steps) < 30
    assert sum(step.reward[0] for step in steps) == 0


def test_the_step_limit_truncates_every_episode():
    envs, _ = ladder(max_steps=7)
    for _ in range(2):
        steps = until_over(envs, NOOP)
        assert (len(steps), steps[-1].truncated[0], steps[-1].terminated[0]) == (7, True, False)


def test_logged_returns_span_lives_and_do_not_survive_a_truncation():
    envs = AtariGames("Breakout-v5", [0], Atari(max_frames=400, fire_reset=False))
    envs.reset()
    counter = EpisodeCounter(1, 1)
    for _ in range(2):
        steps = until_over(envs, 1)
        list(map(counter.add, steps))
        totals = counter.flush()
        assert any(step.terminated[0] for step in steps[:-1]) and steps[-1].truncated[0]
        assert (totals["episodes"], totals["length_sum"]) == (1, 100)
        assert totals["return_sum"] == sum(step.score[0] for step in steps)


def test_a_whole_game_goes_on_through_its_lives():
    envs = AtariGames("Breakout-v5", [0], Atari(episodic_life=True))
    envs.reset()
    assert sum(step.terminated[0] for step in until_over(envs, NOOP)) == 5


def test_neighbouring_seeds_share_no_environment():
    def openings(members):
        return open_environments(members, environment_seeds(members, 4, "training")).reset()

    members = [Member("true", seed, Settings(env="CartPole-v1")) for seed in (1, 2)]
    together = openings(members)
    assert len(np.unique(together, axis=0)) == 8
    np.testing.assert_array_equal(openings(members[1:]), together[4:])
