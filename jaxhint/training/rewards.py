"""Reward stages: pure steps between the true reward and the one that a member learns from."""

import itertools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import jax
from flax import struct
from jax import Array

_FIRST_USERS_STREAM = 16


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


class BuiltInStage(struct.PyTreeNode):
    stream: ClassVar[int]  # names its random numbers


def apply_stages(
    stages: Sequence[RewardStage], key: Array, rewards: Array, experience: Experience
) -> tuple[tuple[RewardStage, ...], Array]:
    """Which built-in stages are there depends on the wave, so no stream depends on a position."""
    advanced, users_streams = [], itertools.count(_FIRST_USERS_STREAM)
    for stage in stages:
        stream = stage.stream if isinstance(stage, BuiltInStage) else next(users_streams)
        stage, rewards = stage(jax.random.fold_in(key, stream), rewards, experience)
        advanced.append(stage)
    return tuple(advanced), rewards
