"""What a learner acts on, and what it and the reward stages learn from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.envs.base import Observation


class TimeStep(NamedTuple):
    """Now, in some or all of one member's environments."""

    observations: Observation  # [E, ...]; in Atari, uint8 [E, stack, 84, 84]
    first: Array  # [E] whether the observation opens an episode
    hints: Array | None  # [E, D] encoded, for a policy that reads them
    progress: Array  # [] the share of `steps` that has been played


class Decision(NamedTuple):
    actions: Array  # [E]
    carry: Tree = ()  # [E, ...] given back at the next step, such as a GRU's state
    extras: Tree = ()  # [E, ...] kept in the trajectory, such as values


def where_rows(chosen: Array, new: Tree, old: Tree) -> Tree:
    """`jnp.where`, for a condition on the leading axes of pytrees."""

    def select(a: Array, b: Array) -> Array:
        return jnp.where(chosen.reshape(*chosen.shape, *[1] * (a.ndim - chosen.ndim)), a, b)

    return jax.tree.map(select, new, old)


def push_frame(stacks: Array, frames: Array) -> Array:
    """[..., stack, 84, 84] with `frames` [..., 84, 84] as their newest."""
    return jnp.concatenate([stacks[..., 1:, :, :], frames[..., None, :, :]], -3)


class Trajectory(struct.PyTreeNode):
    """T steps of one member's E environments. Every step is a real one: resets take none."""

    observations: Observation  # [T, E, ...] what each action was chosen from
    first: Array  # [T, E] whether that observation opens an episode
    actions: Array  # [T, E]
    rewards: Array  # [T, E] for a learner, after the reward stages
    true_rewards: Array  # [T, E] before them
    terminated: Array  # [T, E] nothing follows the step, so the value after it is 0
    truncated: Array  # [T, E] the step limit ended the episode, whose value goes on
    ram: Array | None  # [T, E, 128] in Atari, after the step and before any restart
    hints: Array | None  # [T, E, D] in SSI, the encoded hint that an opening step brings
    extras: Tree  # [T, E, ...] from `act`
    carry: Tree  # [E, ...] after the last step
    latest: Observation  # [E, ...] what the next action will be chosen from
    endings: Observation | None  # [T, E, ...] the last frame or observation, where an episode ended
    progress: Array  # [] the share of `steps` that had been played before these
    stacked: bool = struct.field(pytree_node=False, default=False)

    @property
    def next_observations(self) -> Observation:
        """[T, E, ...]: what each step led to. Where an episode ended, its final observation."""
        return jax.vmap(self.next_observations_at)(jnp.arange(len(self.first)))

    def next_observations_at(self, t: Array) -> Observation:
        """[E, ...]: the same for step `t` alone."""
        last = len(self.first) - 1
        now, final = jax.tree.map(lambda x: x[t], (self.observations, self.endings))
        later = jax.tree.map(lambda x: x[jnp.minimum(t + 1, last)], self.observations)
        following = where_rows(jnp.asarray(t == last), self.latest, later)
        ended = self.terminated[t] | self.truncated[t]
        return where_rows(ended, push_frame(now, final) if self.stacked else final, following)
