"""The torso for BabyAI and MiniGrid, whose image is a grid of symbols."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxhint.networks.encoder import relu_init

_SYMBOLS = 11, 6, 3  # a cell's kinds of object, colours and states
_EMPTY = [1, 11, 17]  # the symbols of an empty cell, among them all
_CHANNELS, _READING = 8, 64


class GridTorso(nn.Module):
    """A 1×1 convolution whose kernel the mission writes, and then dense layers.

    So "red ball" need be grounded only once, and not again for each cell.
    """

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, observations: dict[str, Array]) -> Array:
        image, count = observations["image"], len(observations["image"])
        words = observations["mission"].reshape(count, -1).astype(jnp.float32)
        mission = nn.relu(nn.Dense(_READING, kernel_init=nn.initializers.normal(0.4))(words))
        symbols = image.reshape(count, -1, len(_SYMBOLS))
        cells = jnp.concatenate(
            [jax.nn.one_hot(symbols[..., i], n) for i, n in enumerate(_SYMBOLS)], -1
        )
        shape = cells.shape[-1], _CHANNELS
        written = nn.DenseGeneral(shape, kernel_init=nn.initializers.normal(0.03))(mission)
        kernel = self.param("kernel", nn.initializers.normal(0.5), shape) + written
        grid = nn.relu(cells @ kernel)
        # Most cells are empty, and would drown the few that hold something.
        grid -= nn.relu(kernel[:, _EMPTY].sum(1, keepdims=True))
        x = jnp.hstack([grid.reshape(count, -1), mission / 2, observations["direction"]])
        for width in self.widths:
            x = nn.relu(nn.LayerNorm()(nn.Dense(width, kernel_init=relu_init)(x)))
        return x
