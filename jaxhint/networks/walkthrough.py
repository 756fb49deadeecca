"""The follower with a list of hints, whose place in the list is part of its memory."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxhint.envs.ale import NOOP
from jaxhint.networks.classifier import WIDTH
from jaxhint.networks.foreground import coarsen
from jaxhint.networks.policy import Policy, SteeredPolicy

MOST_HINTS = 96
SURE, PATIENCE = 0.7, 300  # that a hint is done; steps for one
_RESPAWN, _LANDING = 24, 4  # steps that it stands still after a lost life, and after a hint
_LIVES_ROWS, _ROOM_ROWS = slice(6, 8), slice(5, None)  # of the frame, and of the coarse one
_SIDE = 21
_CHANGE, _NEW_ROOM = 12, 0.1  # greys by which a cell changes, and the share of cells that do


class _Memory(NamedTuple):
    """Of one environment."""

    gru: Array
    hint: Array  # [] its place in the list
    steps: Array  # [] spent on it; negative while it stands still
    lives: Array  # [] the brightness of their icons
    view: Array  # [rows, _SIDE] the last frame


class Walkthrough(Policy):
    """It moves on when it judges a hint done, and to the next room's when the picture changes.

    When a life's icon goes, or a room's hints run out, it starts that room's hints again.
    """

    @nn.nowrap
    def _blank(self) -> _Memory:
        view = jnp.zeros((_SIDE, _SIDE))[_ROOM_ROWS]
        zero = jnp.zeros(())
        return _Memory(jnp.zeros(self.network.gru), zero, zero, zero, view)

    @nn.nowrap
    def initial_carry(self, count: int) -> Array:
        return jnp.zeros((count, len(ravel_pytree(self._blank())[0])))

    @nn.compact
    def __call__(
        self, carry: Array, observations: Array, first: Array, hints: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """One step at a time: `first` is [1, E]."""
        encoded = self.param("hints", nn.initializers.zeros, (MOST_HINTS, WIDTH))
        # For each hint, the places of the first hint of its room and of the next room.
        opening, next_room = self.param("rooms", nn.initializers.zeros, (2, MOST_HINTS))
        old = jax.vmap(ravel_pytree(self._blank())[1])(jnp.where(first.T, 0, carry))
        frames, at = observations[:, -1], old.hint.astype(int)
        lives = frames[:, _LIVES_ROWS].astype(float).sum((1, 2))
        view = coarsen(frames, _SIDE)[:, _ROOM_ROWS].astype(float)
        died = lives < old.lives - 200
        changed = (abs(view - old.view) > _CHANGE).mean((1, 2)) > _NEW_ROOM
        # A change of room may span two frames.
        entered = changed & ((old.hint != opening[at]) | (old.steps > 2))
        sure = nn.sigmoid(nn.Dense(1, name="done")(old.gru)[:, 0]) > SURE
        last = old.hint + 1 == next_room[at]
        tired = old.steps >= PATIENCE
        onwards = ~last & (tired | sure & (old.steps > 0))
        cases = [died | last & tired, entered, onwards]
        known = opening[next_room[at].astype(int)] == next_room[at]  # the list goes on
        following = jnp.where(known, next_room[at], old.hint)
        hint = jnp.select(cases, [opening[at], following, old.hint + 1], old.hint)
        steps = jnp.select([died, *cases], [-_RESPAWN, 0, 0, -_LANDING], old.steps + 1)
        follower = SteeredPolicy(self.network, self.num_actions, name="follower")
        gru, logits, values = follower(
            old.gru, observations, steps[None] <= 0, encoded[hint.astype(int)]
        )
        waits = jnp.where(jnp.arange(self.num_actions) == NOOP, 0, -1e3)
        memory = jax.vmap(lambda *m: ravel_pytree(_Memory(*m))[0])(gru, hint, steps, lives, view)
        return memory, jnp.where(steps[:, None] < 0, waits, logits), values
