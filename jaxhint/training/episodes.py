"""Opening a population's environments, counting its episodes, and evaluating it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from jaxhint.envs.base import Environments, Step
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.tasks import Task
from jaxhint.settings import Settings
from jaxhint.signals import check_stop
from jaxhint.training.job import Evaluation, Metrics
from jaxhint.training.member import Member

# Observations [N, ...] and episode-start flags [N] to actions [N]; environments are member-major.
Act = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Shown each step: the pool, what was acted on, the outcome, and which environments still count.
Watch = Callable[[Environments, np.ndarray, Step, np.ndarray], None]

_OF_THE_ENVIRONMENT = ("env", "atari", "saved_start", "goal_on_room_change")
EVALUATION_ENVS = 8
TOTALS = ("episodes", "successes", "return_sum", "length_sum")


def open_environments(
    members: Sequence[Member],
    count: int,
    purpose: str,
    step: int = 0,
    starts: tuple[Task, ...] = (),
) -> Environments:
    """One pool with `count` environments for each member. The task decides the back end.

    `purpose` and `step` name the random stream. `starts` replaces the members' own tasks.
    """
    settings, task = members[0].settings, members[0].task
    seeds = [s for m in members for s in m.rng(purpose, step).integers(2**31, size=count).tolist()]
    tasks = [task for member in members if member.task for task in [_as_judged(member)] * count]
    # Imported here so that a run loads only the emulator that it uses.
    if task and task.start is not None:
        from jaxhint.envs.saved_starts import SavedStarts, Slot

        slots = [Slot(starts or (task,), seed) for task, seed in zip(tasks, seeds, strict=True)]
        stack = settings.atari.frame_stack
        return SavedStarts(slots, settings.saved_start, stack, repeat=settings.repeat)

    from jaxhint.envs.pool import AtariGames, ClassicControl, PowerOnTasks

    if task:
        return PowerOnTasks(tasks, seeds, settings.atari)
    assert settings.env is not None
    if members[0].sees_frames:
        return AtariGames(settings.env, seeds, settings.atari)
    return ClassicControl(settings.env, seeds)


def _as_judged(member: Member) -> Task:
    task = member.task
    assert task is not None
    if task.game != MONTEZUMA or task.goal is None or member.settings.goal_on_room_change:
        return task
    return dataclasses.replace(task, goal=task.goal.outside_room_changes())


def spaces(member: Member) -> tuple[np.ndarray, int]:
    """An example of the member's observations, and its number of actions."""
    kept = {name: getattr(member.settings, name) for name in _OF_THE_ENVIRONMENT}
    return _spaces(Member("", 0, Settings(**kept), member.task))


@functools.lru_cache(maxsize=256)
def _spaces(member: Member) -> tuple[np.ndarray, int]:
    with closing(open_environments([member], 1, "spaces")) as envs:
        return envs.reset()[0], envs.num_actions


class Tally:
    """True returns and lengths of the episodes under way, and totals of those that ended."""

    def __init__(self, members: int, count: int, repeat: int = 1) -> None:
        self._members, self._repeat = members, repeat
        self.running = np.zeros((2, members * count))  # return, length
        self._totals = np.zeros((4, members * count))

    def add(self, step: Step) -> np.ndarray:
        """Count a step. Returns the return and length so far of each episode: [2, N]."""
        so_far = self.running
        so_far[0] += step.score
        so_far[1] += self._repeat
        if step.game_over.any():
            self._totals += step.game_over * np.array([so_far[1] > 0, so_far[0] > 0, *so_far])
            self.running = so_far * ~step.game_over
        return so_far

    def flush(self) -> Metrics:
        """Each member's totals since the last flush."""
        totals = self._totals.reshape(4, self._members, -1).sum(axis=2)
        self._totals[:] = 0
        return dict(zip(TOTALS, totals, strict=True))


def evaluate(
    members: Sequence[Member],
    make_act: Callable[[int], Act],
    episodes: int | None = None,
    purpose: str = "evaluation",
    watch: Watch | None = None,
) -> Evaluation:
    """Play fresh episodes, `eval_episodes` by default. `make_act` is given the envs per member.

    Each environment plays a fixed share, since the first episodes to end would be the shortest.
    """
    episodes = episodes or members[0].settings.eval_episodes
    count = min(episodes, EVALUATION_ENVS)
    share = np.tile(np.bincount(np.arange(episodes) % count), len(members))
    played = np.zeros_like(share)
    results = np.zeros((2, len(share), share.max()))
    act, tally = make_act(count), Tally(len(members), count, members[0].settings.repeat)
    with closing(open_environments(members, count, purpose)) as envs:
        observation, first = envs.reset(), np.ones(len(share), bool)
        while (playing := played < share).any():
            check_stop()
            step = envs.step(act(observation, first))
            if watch:
                watch(envs, observation, step, playing)
            so_far = tally.add(step)
            ended = np.flatnonzero(step.game_over & playing)
            results[:, ended, played[ended]] = so_far[:, ended]
            played[ended] += 1
            observation, first = step.observation, step.terminated | step.truncated
    kept = results[:, np.arange(share.max()) < share[:, None]]
    return Evaluation(*kept.reshape(2, len(members), episodes))
