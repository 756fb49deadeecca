import copy
import dataclasses
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import jaxhint
from jaxhint.child import ChildDied
from jaxhint.data.suites import load_tasks
from jaxhint.envs.ale import shrink
from jaxhint.envs.goals import Condition, Goal
from jaxhint.envs.pool import PowerOnTasks
from jaxhint.envs.recording import record_start
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.settings import Atari, SavedStart
from jaxhint.envs.tasks import Task
from jaxhint.envs.worker import Worker
from jaxhint.errors import InputError

GAME = "montezuma_revenge"
TASK = Task("leave", GAME, ("go",), Goal((Condition(42, 82, 150),)), None, max_steps=50)
ACTIONS = np.random.default_rng(0).integers(18, size=(60, 3))


@pytest.fixture(scope="module")
def slots():
    low = dataclasses.replace(TASK, goal=None, start=record_start(GAME, [5] * 4).ram)
    return [Slot((TASK,), 1), Slot((TASK, low), 2), Slot((TASK,), 3)]


@pytest.fixture(scope="module")
def envs(slots):
    with closing(SavedStarts(slots, SavedStart(), workers=2)) as envs:
        yield envs


@pytest.fixture(scope="module")
def steps(envs):
    envs.reset()
    return [copy.deepcopy(envs.step(actions)) for actions in ACTIONS]


def test_steps_follow_the_interface(steps):
    first = steps[0]
    assert first.observation.shape == (3, 84, 84)
    assert [field.dtype for field in first] == ["u1", "u1", "f4", "f4", "?", "?", "?", "i4", "u1"]
    for step in steps:
        np.testing.assert_array_equal(step.game_over, step.terminated ^ step.truncated)
        np.testing.assert_array_equal(step.reward, TASK.goal.holds(step.ram) & (step.start == 0))
        assert step.final_observation.shape == (step.game_over.sum(), 84, 84)
        assert (step.observation[step.game_over] != step.final_observation).any(axis=(1, 2)).all()
    assert sum(step.reward.sum() for step in steps) > 0
    assert {step.start[1] for step in steps} == {0, 1}


def test_a_slot_plays_the_same_alone(slots, steps):
    with closing(SavedStarts(slots[2:], SavedStart())) as alone:
        alone.reset()
        for actions, step in zip(ACTIONS, steps, strict=True):
            expected = step._make(field[2:] for field in step)._replace(
                final_observation=step.final_observation[step.game_over[:2].sum() :]
            )
            np.testing.assert_equal(alone.step(actions[2:]), expected)


def test_seeds_differ(envs):
    first, _, third = envs.reset()
    assert (first != third).any()


def test_a_restored_run_equals_an_uninterrupted_one_on_other_workers(slots, envs, steps):
    just_ended = next(time for time, step in enumerate(steps) if step.game_over.any())
    with closing(SavedStarts(slots, SavedStart(), workers=1)) as resumed:
        for pause in (just_ended, 30):
            envs.reset()
            for actions in ACTIONS[: pause + 1]:
                envs.step(actions)
            snapshot = envs.snapshot()
            restored = resumed.restore(snapshot, count=pytest.fail)
            np.testing.assert_array_equal(restored, steps[pause].observation)
            np.testing.assert_array_equal(resumed.screens(), envs.screens())
            assert resumed.snapshot() == snapshot
            for actions, step in zip(ACTIONS[pause + 1 :], steps[pause + 1 :], strict=True):
                np.testing.assert_equal(resumed.step(actions), step)
                np.testing.assert_equal(envs.step(actions), step)


def test_screens_show_the_observations(envs):
    envs.reset()
    for actions in ACTIONS[:20]:
        frames = envs.step(actions).observation.copy()
        for screen, frame in zip(envs.screens(), frames, strict=True):
            grey = np.rint(screen @ [0.299, 0.587, 0.114]).astype(np.uint8)
            np.testing.assert_allclose(shrink(grey), frame, atol=1)


def test_bad_calls_are_refused(envs):
    envs.reset()
    for actions in ([0, 0], [0, 18, 0], [0, -1, 0]):
        with pytest.raises(ValueError, match="expected 3 actions from 0 to 17"):
            envs.step(np.array(actions))
    *others, last = envs.snapshot()
    for damaged in ([], others, [*others, b""], [*others, last[:7]], [*others, last[:-1]]):
        with pytest.raises(ValueError, match="snapshot is damaged"):
            envs.restore(damaged, count=pytest.fail)


@pytest.mark.parametrize(
    ("task", "protocol", "message"),
    [
        ({"max_steps": 38}, {}, "max_steps is 38, but up to 38 idle steps"),
        ({"game": "pang"}, {}, "did you mean 'pong'"),
        ({}, {"frame_skip": (4, 2)}, "frame_skip: the range is reversed"),
    ],
)
def test_bad_settings_are_refused(task, protocol, message):
    with pytest.raises(InputError, match=message):
        SavedStarts([Slot((dataclasses.replace(TASK, **task),), 0)], SavedStart(**protocol))


def test_an_interrupted_wait_does_not_confuse_later_replies(envs, monkeypatch):
    def interrupt(worker):
        raise KeyboardInterrupt

    envs.reset()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Worker, "receive", interrupt)
        envs.step(ACTIONS[0])
    assert envs.screens().shape == (3, 210, 160, 3)


def test_a_workers_complaint_and_its_death_reach_the_caller():
    won = dataclasses.replace(TASK, goal=Goal((Condition(3, 1, 1),)))
    with closing(SavedStarts([Slot((won,), 0)], SavedStart())) as envs:
        with pytest.raises(InputError, match="'leave' is over as soon as it starts"):
            envs.reset()
        envs._workers[0].process.kill()
        with pytest.raises(ChildDied, match=r"emulator worker \d+ died \(Killed"):
            envs.reset()
    with pytest.raises(ValueError, match="closed"):
        envs.reset()


UNGUARDED_SCRIPT = """
import os, signal, sys
sys.path[:0] = {search_path!r}
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.tasks import Task
from jaxhint.envs.settings import SavedStart

envs = SavedStarts([Slot((Task("a", "pong", ("go",), None, None),), 0)], SavedStart())
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
    os.killpg(os.getpid(), number)
envs.reset()
print(len(*envs.snapshot()), flush=True)
signal.pause()
"""


def test_workers_outlast_signals_to_the_group_but_not_their_parent(tmp_path):
    # The base interpreter finds the packages only through sys.path, and must not import JAX.
    (tmp_path / "jax.py").write_text("raise SystemExit('JAX was imported')")
    search_path = [str(tmp_path), str(Path(jaxhint.__file__).parents[1]), *sys.path]
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT.format(search_path=search_path))
    with subprocess.Popen(
        [os.path.realpath(sys.executable), script], stdout=subprocess.PIPE, start_new_session=True
    ) as parent:
        try:
            assert int(parent.stdout.readline()) > 0
            (worker,) = psutil.Process(parent.pid).children()
            if hasattr(os, "memfd_create"):
                assert "/memfd:jaxhint (deleted)" in Path(f"/proc/{worker.pid}/maps").read_text()
        finally:
            parent.send_signal(signal.SIGKILL)
        # The worker shares the pipe, so this returns only once it has exited too.
        assert parent.communicate(timeout=60)[0] == b""


def test_both_back_ends_give_the_same_ram_in_the_first_room():
    task = dataclasses.replace(TASK, goal=None, max_steps=1000)
    protocol = SavedStart(frame_skip=(4, 4), sticky_actions=0, idle_steps=(0, 0))
    with (
        closing(SavedStarts([Slot((task,), 0)], protocol)) as saved,
        closing(PowerOnTasks([task], [0], Atari(noop_max=1))) as pool,
    ):
        saved.reset(), pool.reset()
        for action in [5] * 12 + ACTIONS.ravel().tolist():
            ours, theirs = saved.step(np.array([action])), pool.step(np.array([action], np.int32))
            np.testing.assert_array_equal(ours.ram, theirs.ram)
            assert ours.terminated == theirs.terminated
            if ours.terminated:
                break
        assert ours.terminated


def test_a_random_policy_matches_the_reference_on_two_published_starts(learn_data):
    """Another implementation gave 0% in 14 steps on task 3, and 1% in 24 steps on task 14."""
    slots = [Slot((task,), 0) for task in load_tasks(["3", "14"], learn_data)]
    with closing(SavedStarts(slots, SavedStart())) as envs:
        envs.reset()
        steps = map(envs.step, np.random.default_rng(0).integers(18, size=(2000, 2)))
        successes, episodes = sum(np.array([step.reward, step.game_over]) for step in steps)
    assert 2000 / episodes == pytest.approx([14, 24], rel=0.25)
    assert successes / episodes == pytest.approx([0, 0.01], abs=0.035)
