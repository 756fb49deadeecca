"""Finding a goal: a bonus for rare pixels, and bursts of one random action."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint.networks.foreground import coarsen

_CELLS, _GREYS = 21, 16
_LENGTHS = np.arange(1.0, 13) ** -1.7  # the odds of a burst of 1 to 12 decisions


class PixelCounts(NamedTuple):
    """How often each cell of a 21×21 grid over the frame has had each of 16 greys.

    Whole frames would all be rare while an enemy moves. The cells that it covers soon become
    common, and those of the player in an unusual place do not.
    """

    counts: Array  # [cells · greys]
    at_start: Array  # [cells] the entries of the task's first frame

    @classmethod
    def starting_at(cls, frame: Array) -> Self:
        return cls(jnp.zeros(_CELLS**2 * _GREYS, jnp.int32), _entries(frame))

    def add(self, frames: Array) -> Self:
        return self._replace(counts=self.counts.at[_entries(frames)].add(1))

    def novelty(self, frames: Array, reach: Array) -> Array:
        """1/√n for each frame [..., S, S], where n is the least of its cells' counts.

        It is 0 where more than a share `reach` of the cells differ from the start's.
        """
        entries = _entries(frames)
        near = (entries != self.at_start).mean(-1) <= reach
        return near * jnp.maximum(self.counts[entries].min(-1), 1) ** -0.5


def _entries(frames: Array) -> Array:
    greys = coarsen(frames, _CELLS).reshape(*frames.shape[:-2], -1) // (256 // _GREYS)
    return _GREYS * jnp.arange(_CELLS**2) + greys


class Bursts(NamedTuple):
    """εz-greedy exploration (Dabney, Ostrovski and Barreto, 2021) in E environments."""

    actions: Array  # [E] the latest decisions
    left: Array  # [E] how many more times each is to be repeated
    eagerness: Array  # [E] a factor on the chance that one starts

    def choose(self, keys: Array, greedy: Array, first: Array, chance: Array, prior: Any) -> Self:
        """Go on with a burst, start one by `chance` with an action from `prior`, or be greedy."""
        start, action, length = jax.vmap(lambda key: jax.random.uniform(key, (3,)))(keys).T
        going_on = (self.left > 0) & ~first
        starting = start < chance * self.eagerness
        actions = jnp.where(starting, draw(prior, action), greedy)
        left = jnp.where(starting, draw(jnp.asarray(_LENGTHS), length), 0)
        return self._replace(
            actions=jnp.where(going_on, self.actions, actions),
            left=jnp.where(going_on, self.left - 1, left),
        )


def draw(odds: Array, uniform: Array) -> Array:
    """An index into `odds` for each number in [0, 1). Unlike Gumbel noise, this is one search."""
    edges = jnp.cumsum(odds)
    return jnp.searchsorted(edges, edges[-1] * (1 - uniform))
