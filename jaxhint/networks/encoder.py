"""The three-layer CNN of the policy and the hint decoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxhint.networks.patches import GRIDS, KERNELS, STRIDES, Patches

Layers = list[tuple[Array, Array]]
relu_init = nn.initializers.orthogonal(2**0.5)


class Encoder(nn.Module):
    """uint8 frames [N, stack, 84, 84] to features [B, 49, channels].

    Given `patches`, it encodes the B frames that they select, and convolves each distinct window
    once. Without, it convolves all N frames densely. The two agree up to rounding.

    With `edges`, each row of the first kernel sums to 0. Flat backgrounds, which otherwise swamp
    a ball or a player, then give no response.
    """

    channels: tuple[int, int, int]
    dtype: DTypeLike = jnp.float32
    edges: bool = False

    @nn.compact
    def __call__(self, frames: Array, patches: Patches | None = None) -> Array:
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
        return _dense(layers, frames) if patches is None else _shared(layers, frames, patches)


def _dense(layers: Layers, frames: Array) -> Array:
    x = jnp.moveaxis(frames, 1, -1)
    for (kernel, bias), stride in zip(layers, STRIDES, strict=True):
        x, layout = x.astype(kernel.dtype), ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", dimension_numbers=layout)
        x = nn.relu(x + bias)
    return x.reshape(len(x), -1, x.shape[-1])


def _shared(layers: Layers, frames: Array, patches: Patches) -> Array:
    table = frames
    for i, ((kernel, bias), windows) in enumerate(zip(layers, patches[:3], strict=True)):
        # Frames keep their channels first; tables keep them last.
        matrix = (jnp.moveaxis(kernel, 2, 0) if i == 0 else kernel).reshape(-1, len(bias))
        table = _convolve(matrix, bias, table, windows, patches.filled[i])
    return _take(table, jnp.asarray(patches.grid))


def _take(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _read(source: Array, windows: Array, dtype: DTypeLike) -> Array:
    """The inputs of a bucket of windows, one row each, from a layer's table or from frames."""
    if source.ndim == 2:
        return _take(source, windows).reshape(len(windows), -1)
    frame, row, column = jnp.unravel_index(windows, (len(source), GRIDS[0], GRIDS[0]))
    corners = jnp.stack([frame, 0 * frame, row * STRIDES[0], column * STRIDES[0]], axis=1)
    size = (1, source.shape[1], KERNELS[0], KERNELS[0])
    pixels = jax.vmap(lambda corner: lax.dynamic_slice(source, corner, size))(corners)
    return pixels.reshape(len(windows), -1).astype(dtype)


@jax.custom_vjp
def _convolve(kernel: Array, bias: Array, source: Array, windows: Array, filled: Array) -> Array:
    """A table of relu(window · kernel + bias), written for the first `filled` buckets.

    The loop's length is traced, so one compiled program serves any number of distinct windows.
    Such a loop has no reverse mode, hence the hand-written gradient.
    """
    buckets, rows = windows.shape[:2]

    def write(i: Array, table: Array) -> Array:
        outputs = nn.relu(_read(source, windows[i], kernel.dtype) @ kernel + bias)
        return lax.dynamic_update_slice_in_dim(table, outputs, i * rows, 0)

    # Not zeros, which XLA would share with the gradient's, and then have to copy.
    unwritten = jnp.ones((buckets * rows, len(bias)), bias.dtype)
    return lax.fori_loop(0, filled, write, unwritten)


def _forward(*inputs: Array) -> tuple[Array, tuple[Array, ...]]:
    table = _convolve(*inputs)
    return table, (*inputs, table)


def _backward(saved: tuple[Array, ...], d_table: Array) -> tuple[Array | None, ...]:
    kernel, bias, source, windows, filled, table = saved
    table, d_table = (x.reshape(*windows.shape[:2], -1) for x in (table, d_table))

    def accumulate(i: Array, gradients: tuple) -> tuple:
        d_transposed, d_bias, d_source = gradients
        d_rows = jnp.where(table[i] > 0, d_table[i], 0)
        if d_source is not None:
            d_inputs = (d_rows @ kernel.T).reshape(*windows.shape[1:], -1)
            d_source = d_source.at[windows[i]].add(
                d_inputs, mode="promise_in_bounds", wrap_negative_indices=False
            )
        # XLA:CPU would fold the transpose into the product, and then pick a slower kernel.
        d_columns = lax.optimization_barrier(d_rows.T)
        d_transposed += d_columns @ _read(source, windows[i], kernel.dtype)
        return d_transposed, d_bias + d_rows.sum(0), d_source

    zeros = jax.tree.map(jnp.zeros_like, (kernel.T, bias, source if source.ndim == 2 else None))
    d_transposed, d_bias, d_source = lax.fori_loop(0, filled, accumulate, zeros)
    return d_transposed.T, d_bias, d_source, None, None


_convolve.defvjp(_forward, _backward)
