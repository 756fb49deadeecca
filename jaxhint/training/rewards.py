"""Reward stages: pure steps between the true reward and the one that a member learns from."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import jax
from jax import Array


class Experience(NamedTuple):
    """T steps of one member's E environments, as reward stages see them."""

    observations: Array  # [T, E, ...] what each action was chosen from
    actions: Array  # [T, E]
    first: Array  # [T, E] whether the step opens an episode
    hints: Array | None = None  # [T, E, D] in SSI, the encoded hint that an opening step brings


class RewardStage(Protocol):
    """A pytree, such as a `flax.struct.dataclass`, whose leaves are its coefficients and state.

    It is written for one member. The trainer stacks, vmaps and checkpoints it, so members with
    different coefficients share one compiled program.
    """

    def __call__(self, key: Array, rewards: Array, experience: Experience) -> tuple[Self, Array]:
        """The stage's next state, and the new rewards [T, E]."""


def apply_stages(
    stages: Sequence[RewardStage], key: Array, rewards: Array, experience: Experience
) -> tuple[tuple[RewardStage, ...], Array]:
    advanced = []
    for position, stage in enumerate(stages):
        stage, rewards = stage(jax.random.fold_in(key, position), rewards, experience)
        advanced.append(stage)
    return tuple(advanced), rewards
