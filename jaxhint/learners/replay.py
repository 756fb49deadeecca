"""The latest decisions of one member's environments, kept on the device."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxhint.learners.exploration import draw


class Steps(NamedTuple):
    """Each field is [E, ...] for one decision, or [T, E, ...] for several."""

    frames: Array  # what the action was chosen from
    actions: Array
    rewards: Array  # after the reward stages
    reached: Array  # the goal, at this step
    terminated: Array
    truncated: Array
    advice: Array | None = None  # from a guide, which the Q-network sees too


class ReplayBuffer(NamedTuple):
    """A ring of `Steps` that knows which of them led to the goal."""

    steps: Steps  # [capacity, E, ...]
    won: Array  # [capacity, E]
    under_way: Array  # [E] decisions so far in each episode
    added: Array  # []

    @classmethod
    def empty(cls, example: Steps, capacity: int) -> Self:
        steps = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)
        return cls(steps, steps.reached, jnp.zeros(len(example.actions), int), jnp.int32(0))

    def add(self, step: Steps) -> Self:
        row, length = self.added % len(self.won), self.under_way + 1
        grown = self._replace(
            steps=jax.tree.map(lambda ring, x: ring.at[row].set(x), self.steps, step),
            under_way=jnp.where(step.terminated | step.truncated, 0, length),
            added=self.added + 1,
        )
        winning = step.reached & (grown._ages() < length)
        return grown._replace(won=self.won.at[row].set(False) | winning)

    def sample(self, key: Array, count: int, length: int, successes: Array) -> tuple[Steps, Array]:
        """`count` runs of `length` consecutive steps, [length, count, ...], and which were won.

        A share `successes` begin in a successful episode, if any is held.
        """
        ages = self._ages()
        whole = jnp.broadcast_to((length - 1 <= ages) & (ages < self.added), self.won.shape)
        uniform, chosen = jax.random.uniform(key, (2, count))
        good = whole & self.won
        starts = jnp.where(
            (chosen < successes) & good.any(),
            draw(good.ravel(), uniform),
            draw(whole.ravel(), uniform),
        )
        rows, envs = jnp.unravel_index(starts, self.won.shape)
        rows = (rows + jnp.arange(length)[:, None]) % len(self.won)
        return jax.tree.map(lambda ring: ring[rows, envs], (self.steps, self.won))

    def _ages(self) -> Array:
        """[capacity, 1]: 0 for the newest row."""
        return ((self.added - 1 - jnp.arange(len(self.won))) % len(self.won))[:, None]
