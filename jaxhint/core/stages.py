"""Reward stages: pure steps between the true reward and the one that a member learns from."""

from typing import NamedTuple, Protocol, Self

import jax
from jax import Array

from jaxhint.core.optimizer import Scalars
from jaxhint.core.trajectory import Trajectory

_FIRST_STREAMS = (0, 8, 16)


class RewardStage(Protocol):
    """A pytree, such as a `flax.struct.dataclass`, whose leaves are its coefficients and state.

    It is written for one member. The collector stacks, vmaps and checkpoints it, so members with
    different coefficients share one compiled program.
    """

    def __call__(
        self, key: Array, rewards: Array, experience: Trajectory
    ) -> tuple[Self, Array] | tuple[Self, Array, Scalars]:
        """The stage's next state, the new rewards [T, E], and any values to log."""


class Stages(NamedTuple):
    """Which groups are there depends on the wave, so each has random streams of its own."""

    noise: tuple[RewardStage, ...] = ()
    shaping: tuple[RewardStage, ...] = ()
    users: tuple[RewardStage, ...] = ()

    def apply(self, key: Array, experience: Trajectory) -> tuple["Stages", Array, Scalars]:
        groups, rewards, logged = [], experience.true_rewards, dict[str, Array]()
        for first_stream, stages in zip(_FIRST_STREAMS, self, strict=True):
            advanced = []
            for stream, stage in enumerate(stages, start=first_stream):
                # Without the barrier, XLA compiles this hash again into each that follows it.
                own = jax.lax.optimization_barrier(jax.random.fold_in(key, stream))
                stage, rewards, *values = stage(own, rewards, experience)
                advanced.append(stage)
                logged.update(*values)
            groups.append(tuple(advanced))
        return Stages(*groups), rewards, {name: jax.numpy.mean(x) for name, x in logged.items()}
