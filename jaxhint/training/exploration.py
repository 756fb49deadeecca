"""Finding a goal: a bonus for rare sights, and bursts of one random action."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint.networks.foreground import coarsen

_CELLS, _GREYS = 21, 16
_LENGTHS = np.arange(1.0, 13) ** -1.7  # the odds of a burst of 1 to 12 decisions


class Sights(NamedTuple):
    """How often each cell of a 21×21 grid over the frame has had each of 16 greys.

    Whole frames would all be rare while an enemy moves. Its sights soon become common, and those
    of the player in an unusual place do not.
    """

    counts: Array  # [cells · greys]
    home: Array  # [cells] the sights of the task's start

    @classmethod
    def starting_at(cls, frame: Array) -> Self:
        return cls(jnp.zeros(_CELLS**2 * _GREYS, jnp.int32), _sights(frame))

    def add(self, frames: Array) -> Self:
        return self._replace(counts=self.counts.at[_sights(frames)].add(1))

    def novelty(self, frames: Array, reach: Array) -> Array:
        """1/√n for each frame [..., S, S], where n counts its rarest sight.

        It is 0 where more than a share `reach` of the cells differ from the start's.
        """
        sights = _sights(frames)
        near = (sights != self.home).mean(-1) <= reach
        return near * jnp.maximum(self.counts[sights].min(-1), 1) ** -0.5


def _sights(frames: Array) -> Array:
    greys = coarsen(frames, _CELLS).reshape(*frames.shape[:-2], -1) // (256 // _GREYS)
    return _GREYS * jnp.arange(_CELLS**2) + greys


class Bursts(NamedTuple):
    """εz-greedy exploration (Dabney, Ostrovski and Barreto, 2021) in E environments."""

    actions: Array  # [E] the latest decisions
    left: Array  # [E] how many more times each is to be repeated

    def choose(self, key: Array, greedy: Array, first: Array, chance: Array, habit: Array) -> Self:
        """Go on with a burst, start one by `chance` with an action from `habit`, or be greedy."""
        start, action, length = jax.random.uniform(key, (3, len(greedy)))
        going_on = (self.left > 0) & ~first
        starting = start < chance
        actions = jnp.where(starting, draw(habit, action), greedy)
        left = jnp.where(starting, draw(jnp.asarray(_LENGTHS), length), 0)
        return self._replace(
            actions=jnp.where(going_on, self.actions, actions),
            left=jnp.where(going_on, self.left - 1, left),
        )


def draw(odds: Array, uniform: Array) -> Array:
    """An index into `odds` for each number in [0, 1). Unlike Gumbel noise, this is one search."""
    edges = jnp.cumsum(odds)
    return jnp.searchsorted(edges, edges[-1] * (1 - uniform))
