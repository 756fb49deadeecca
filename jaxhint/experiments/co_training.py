"""Peer co-training: two PPO agents with different views of a game imitate each other."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np

from jaxhint.errors import InputError
from jaxhint.experiments.common import admit_policy, check_ppo
from jaxhint.experiments.recipe import Method, Recipe, Workspace
from jaxhint.losses import xi_schedule
from jaxhint.settings import CoTraining
from jaxhint.training.cloning import Lesson, sampled_loss
from jaxhint.training.descent import descend
from jaxhint.training.episodes import TOTALS, spaces
from jaxhint.training.job import Evaluation, Metrics, Tree
from jaxhint.training.member import Member, keys, stack
from jaxhint.training.ppo import PPOJob, Variation

_TWIN_SEED = 2**31  # above every seed that a user can give


def views(observation: np.ndarray) -> np.ndarray:
    """Two masks: the even and the odd pixel columns, or all but coordinate 0 and all but 1."""
    position = np.arange(observation.shape[-1])
    masks = [position % 2 == v if observation.ndim == 3 else position != v for v in (0, 1)]
    return np.stack([np.broadcast_to(mask, observation.shape) for mask in masks]).astype(
        observation.dtype
    )


def _xi(agent: Member, progress: float) -> float:
    peer = agent.method == "peer-co-training"
    return agent.settings.xi * _weight(agent.settings.co_training, progress) if peer else 0.0


@functools.lru_cache(maxsize=256)
def _weight(own: CoTraining, progress: float) -> float:
    return float(xi_schedule(own.schedule, 1.0, progress, *own.window))


class CoTrainingJob:
    """A member is a pair of agents, and reports the episodes of both. `steps` is each agent's."""

    def __init__(self, members: Sequence[Member], imitate: bool) -> None:
        self._imitate = imitate
        agents = [
            dataclasses.replace(m, seed=m.seed + twin) for m in members for twin in (0, _TWIN_SEED)
        ]
        masks = np.concatenate([views(spaces(members[0])[0])] * len(members))
        self._ppo = PPOJob(agents, Variation(views=masks[:, None]))

    @property
    def steps(self) -> int:
        return self._ppo.steps

    @property
    def finished(self) -> bool:
        return self._ppo.finished

    def advance(self) -> Metrics:
        ppo, count = self._ppo, len(self._ppo.members)
        size, progress = ppo.step_size(), ppo.steps / ppo.settings.steps
        trajectory = ppo.collect()
        metrics = ppo.learn(trajectory)
        if self._imitate:
            other = np.arange(count) ^ 1
            frames = trajectory.observations[other]
            lesson = Lesson(
                ppo.rollout.actor.see(frames.reshape(count, -1, *frames.shape[3:])).all(),
                trajectory.first[other],
                trajectory.actions[other].reshape(count, -1),
                stack(ppo.members, lambda agent: _xi(agent, progress)),
                keys(ppo.members, f"peers {ppo.steps}"),
            )
            # As in the released code, imitation shares PPO's optimiser.
            ppo.weights, _ = descend(sampled_loss, ppo.policy, ppo.weights, size, lesson)
        return {
            name: (x[::2] + x[1::2]) / (1 if name in TOTALS else 2) for name, x in metrics.items()
        }

    def state(self) -> Tree:
        return self._ppo.state()

    def restore(self, state: Tree) -> None:
        self._ppo.restore(state)

    def evaluate(self) -> Evaluation:
        return jax.tree.map(lambda x: x.reshape(len(x) // 2, -1), self._ppo.evaluate())

    def close(self) -> None:
        self._ppo.close()


def _build(members: Sequence[Member], _: Workspace) -> CoTrainingJob:
    return CoTrainingJob(members, imitate=True)


def _build_apart(members: Sequence[Member], _: Workspace) -> CoTrainingJob:
    return CoTrainingJob(members, imitate=False)


def _check(member: Member) -> None:
    check_ppo(member)
    start, end = member.settings.co_training.window
    if start >= end:
        raise InputError(f"co_training.window: should start before it ends, not [{start}, {end}]")


METHODS: Recipe = {
    "single-view": Method(("network", "ppo"), _build_apart, _check, admit_policy),
    "co-training": Method(("network", "ppo"), _build, _check, admit_policy),
    "peer-co-training": Method(
        ("network", "ppo", "xi", "co_training"), _build, _check, admit_policy
    ),
}
