"""Action values from what has changed on the screen, for tasks that keep to a few rooms."""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxhint.envs.base import FRAME_SIZE
from jaxhint.networks.policy import Policy
from jaxhint.plugins import call_plugin

SIDE = FRAME_SIZE // 2
# Logits are values over this, so sampling is greedy but for near ties, which could loop for ever.
TEMPERATURE = 0.002
_CONTRAST, _MAX_INPUT = 30, 5
_VALUE_SCALE = 0.1  # keeps a step of Adam small beside the gaps between actions


def coarsen(frames: Array, side: int) -> Array:
    """uint8 [..., S, S] to [..., side, side], by the mean of each block."""
    block = frames.shape[-1] // side
    corners = itertools.product(range(block), repeat=2)
    sums = sum(frames[..., i::block, j::block].astype(jnp.uint16) for i, j in corners)
    return jnp.asarray(sums // block**2, jnp.uint8)


class ForegroundQ(Policy):
    """A dueling MLP on frames less a background, the observation that it was initialised with.

    With no convolution, each place has its own weights, and is learned almost as in a table.
    Frames may be whole, or already coarsened to `SIDE`. `hints` [T·E, D] are further inputs.
    """

    @nn.compact
    def __call__(
        self, carry: Array, observations: Array, first: Array, hints: Array | None = None
    ) -> tuple[Array, Array, Array]:
        frames = coarsen(observations, SIDE)
        if self.network.plugins:
            x = call_plugin(self.network.torso)(frames)
        else:
            pixels = frames.reshape(first.size, -1).astype(jnp.float32)
            background = jax.lax.stop_gradient(self.param("background", lambda _: pixels[0]))
            x = jnp.clip((pixels - background) / _CONTRAST, -_MAX_INPUT, _MAX_INPUT)
        if hints is not None:
            x = jnp.hstack([x, hints])
        for width in self.network.mlp:
            x = nn.relu(nn.LayerNorm()(nn.Dense(width)(x)))
        heads = nn.Dense(1 + self.num_actions, kernel_init=nn.initializers.zeros)(x)
        value, advantages = jnp.split(heads.reshape(*first.shape, -1), [1], -1)
        q = _VALUE_SCALE * (value + advantages - advantages.mean(-1, keepdims=True))
        return carry, q / TEMPERATURE, q.max(-1)
