"""The three-layer CNN of the policy and the hint decoder."""

import contextlib
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxhint.networks import sharding
from jaxhint.networks.patches import GRIDS, KERNELS, STRIDES, add_at, distinct_windows, take

Layers = list[tuple[Array, Array]]
relu_init = nn.initializers.orthogonal(2**0.5)

_ATARI = (84, 84)


class Encoder(nn.Module):
    """Images [B, channels, height, width], from 0 to 255, to features [B, positions, channels].

    With `edges`, each row of the first kernel sums to 0. Flat backgrounds, which otherwise swamp
    a ball or a player, then give no response.
    """

    channels: tuple[int, int, int]
    dtype: DTypeLike = jnp.float32
    edges: bool = False

    @nn.compact
    def __call__(self, frames: Array) -> Array:
        layers, inputs = [], frames.shape[1]
        for i, (size, outputs) in enumerate(zip(KERNELS, self.channels, strict=True)):
            # Its own name keeps such weights from being loaded as plain ones.
            name = "edge_kernel" if self.edges and i == 0 else f"kernel_{i}"
            kernel = self.param(name, relu_init, (size, size, inputs, outputs))
            bias = self.param(f"bias_{i}", nn.initializers.zeros, (outputs,))
            if i == 0:  # changing the kernel is cheaper than changing every pixel
                kernel = (4 * (kernel - kernel.mean(1)[:, None]) if self.edges else kernel) / 255
            layers.append((kernel.astype(self.dtype), bias.astype(self.dtype)))
            inputs = outputs
        # An accelerator convolves sooner than it could gather, as a CPU does a lone frame.
        atari = frames.shape[2:] == _ATARI and frames.dtype == jnp.uint8 and frames.shape[1] <= 16
        shared = atari and len(frames) > 1 and sharding.on_cpu() and not sharding.is_split()
        return (_shared if shared else _dense)(layers, jnp.asarray(frames))


def _dense(layers: Layers, frames: Array) -> Array:
    x = jnp.moveaxis(frames, 1, -1)
    for (kernel, bias), stride in zip(layers, STRIDES, strict=True):
        x, layout = x.astype(kernel.dtype), ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", dimension_numbers=layout)
        x = nn.relu(x + bias)
    return x.reshape(len(x), -1, x.shape[-1])


def _shared(layers: Layers, frames: Array) -> Array:
    """The same as `_dense` up to rounding, with each distinct window convolved once."""
    table, ids = frames, None
    for layer, windows in enumerate(distinct_windows(frames)):
        (kernel, bias), filled = layers[layer], windows.filled
        # Loops of different lengths under vmap would copy their whole table at every turn.
        with contextlib.suppress(NameError):
            filled = lax.pmax(filled, sharding.VMAP_AXIS)
        # Frames keep their channels first; tables keep them last.
        matrix = (kernel if layer else jnp.moveaxis(kernel, 2, 0)).reshape(-1, len(bias))
        table, ids = _convolve(layer, matrix, bias, table, ids, windows.places, filled), windows.ids
    assert ids is not None
    return take(table, ids).reshape(len(frames), GRIDS[-1] ** 2, -1)


def _rows_below(layer: int, ids: Array, places: Array) -> Array:
    """[rows, kernel²]: the rows of the table below that the windows at `places` read."""
    side, below, stride = GRIDS[layer], GRIDS[layer - 1], STRIDES[layer]
    frame, y, x = places // side**2, places // side % side, places % side
    offsets = np.add.outer(below * np.arange(KERNELS[layer]), np.arange(KERNELS[layer])).ravel()
    return take(ids, (frame * below**2 + stride * (y * below + x))[:, None] + offsets)


def _read(layer: int, source: Array, ids: Array, places: Array, dtype: DTypeLike) -> Array:
    """The inputs of a bucket of windows, one row each, from frames or from the table below."""
    if layer:
        return take(source, _rows_below(layer, ids, places)).reshape(len(places), -1)
    frame, row, column = jnp.unravel_index(places, (len(source), GRIDS[0], GRIDS[0]))
    corners = jnp.stack([frame, 0 * frame, row * STRIDES[0], column * STRIDES[0]], axis=1)
    size = (1, source.shape[1], KERNELS[0], KERNELS[0])
    pixels = jax.vmap(lambda corner: lax.dynamic_slice(source, corner, size))(corners)
    return pixels.reshape(len(places), -1).astype(dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(
    layer: int, kernel: Array, bias: Array, source: Array, ids: Array, places: Array, filled: Array
) -> Array:
    """A table of relu(window · kernel + bias), written for the first `filled` buckets.

    The loop's length is traced, so one compiled program serves any number of distinct windows.
    Such a loop has no reverse mode, hence the hand-written gradient.
    """
    buckets, rows = places.shape

    def write(i: Array, table: Array) -> Array:
        outputs = nn.relu(_read(layer, source, ids, places[i], kernel.dtype) @ kernel + bias)
        return lax.dynamic_update_slice_in_dim(table, outputs, i * rows, 0)

    # Not zeros, which XLA would share with the gradient's, and then have to copy.
    unwritten = jnp.ones((buckets * rows, len(bias)), bias.dtype)
    return lax.fori_loop(0, filled, write, unwritten)


def _forward(layer: int, *inputs: Array) -> tuple[Array, tuple[Array, ...]]:
    table = _convolve(layer, *inputs)
    return table, (*inputs, table)


def _backward(layer: int, saved: tuple[Array, ...], d_table: Array) -> tuple[Array | None, ...]:
    kernel, bias, source, ids, places, filled, table = saved
    table, d_table = (x.reshape(*places.shape, -1) for x in (table, d_table))

    def accumulate(i: Array, gradients: tuple) -> tuple:
        d_transposed, d_bias, d_source = gradients
        d_rows = jnp.where(table[i] > 0, d_table[i], 0)
        if layer:
            below = _rows_below(layer, ids, places[i])
            d_source = add_at(d_source, below, d_rows @ kernel.T)
        # XLA:CPU would fold the transpose into the product, and then pick a slower kernel.
        d_columns = lax.optimization_barrier(d_rows.T)
        d_transposed += d_columns @ _read(layer, source, ids, places[i], kernel.dtype)
        return d_transposed, d_bias + d_rows.sum(0), d_source

    zeros = jax.tree.map(jnp.zeros_like, (kernel.T, bias, source if layer else None))
    d_transposed, d_bias, d_source = lax.fori_loop(0, filled, accumulate, zeros)
    return d_transposed.T, d_bias, d_source, None, None, None


_convolve.defvjp(_forward, _backward)
