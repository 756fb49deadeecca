"""Opening a population's environments, and counting their episodes."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxhint.core.job import Metrics
from jaxhint.core.member import Member
from jaxhint.envs.ale import ACTION_NAMES
from jaxhint.envs.base import Environments, Spec, Step, atari_spec
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.gymnasium_envs import GymnasiumEnvs, gymnasium_spec
from jaxhint.envs.missions import MissionControls, has_missions
from jaxhint.envs.pool import (
    AtariGames,
    OtherGames,
    PowerOnTasks,
    actions_of,
    atari_games,
    envpool_spec,
)
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.settings import Atari
from jaxhint.envs.tasks import Task
from jaxhint.places import located
from jaxhint.plugins import is_plugin, resolve

TOTALS = ("episodes", "successes", "return_sum", "length_sum")


def spec_of(member: Member) -> Spec:
    env, atari = member.settings.env, member.settings.atari
    if env is None:
        return atari_spec(len(ACTION_NAMES), atari.frame_stack, reward_levels=(0.0, 1.0))
    return _spec(env, atari, resolve(env) if is_plugin(env) else None)


def atari_game(member: Member) -> str | None:
    """ALE's name for what it plays, if that is an Atari game."""
    return member.task.game if member.task else atari_games().get(member.game)


def ale_actions(member: Member) -> tuple[int, ...]:
    """ALE's number for each of its actions."""
    if member.task or not (game := atari_game(member)):
        return tuple(range(len(ACTION_NAMES)))
    return actions_of(game, member.settings.atari)


@functools.lru_cache(maxsize=256)
def _spec(env: str, atari: Atari, function: object) -> Spec:
    if function is None:
        return envpool_spec(env, atari)
    with located(env):
        return gymnasium_spec(env)


def open_environments(
    members: Sequence[Member], seeds: np.ndarray, starts: tuple[Task, ...] = (), repeat: int = 1
) -> Environments:
    """One pool, with an environment for each of `seeds` [members, E]. The task decides its kind.

    `starts` replaces the members' own tasks.
    """
    settings, flat = members[0].settings, seeds.ravel().tolist()
    if settings.env is None:
        tasks = [task for member in members for task in [_as_judged(member)] * seeds.shape[1]]
        if tasks[0].start is None:
            return PowerOnTasks(tasks, flat, settings.atari)
        slots = [Slot(starts or (task,), seed) for task, seed in zip(tasks, flat, strict=True)]
        return SavedStarts(slots, settings.saved_start, repeat=repeat)
    if is_plugin(settings.env):
        return GymnasiumEnvs(settings.env, flat)
    if spec_of(members[0]).kind == "atari":
        return AtariGames(settings.env, flat, settings.atari)
    envs = OtherGames(settings.env, flat)
    if not has_missions(spec_of(members[0])):
        return envs
    return MissionControls(envs, np.repeat([m.settings.hint_from for m in members], seeds.shape[1]))


def environment_seeds(
    members: Sequence[Member], count: int, purpose: str, step: int = 0
) -> np.ndarray:
    """[members, count], from the random stream that `purpose` and `step` name."""
    return np.stack([member.rng(purpose, step).integers(2**31, size=count) for member in members])


def _as_judged(member: Member) -> Task:
    task = member.task
    assert task is not None
    if task.game != MONTEZUMA or task.goal is None or member.settings.goal_on_room_change:
        return task
    return dataclasses.replace(task, goal=task.goal.outside_room_changes())


class EpisodeCounter:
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
