"""Finding the distinct convolution windows in a batch of frames.

Atari frames are mostly background, so most windows of most layers are repeats. A window is known
by a 64-bit hash of all the pixels that it depends on, kept as two 32-bit halves.
"""

import itertools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

KERNELS = (8, 4, 3)
STRIDES = (4, 2, 1)
GRIDS = (20, 9, 7)  # output sides, for 84×84 frames

_MAX_BUCKET = 512  # rows; larger products are no quicker, and waste more on padding
_CELL = STRIDES[0]  # a first-layer window is 2×2 cells of this side, each row of which is a word
_ODD = np.random.default_rng(0).integers(2**32, size=(5, 2, 64), dtype=np.uint32) | 1


class Windows(NamedTuple):
    """One layer's distinct windows, in buckets of one matrix product each.

    There are buckets enough for the case that all differ, so shapes depend on the batch's size
    alone and nothing can overflow. Only the filled ones are computed.
    """

    places: Array  # [buckets, rows] one flat (frame, y, x) at which each occurs
    filled: Array  # [] buckets in use
    ids: Array  # [B · side²] the row of the window at each place


def distinct_windows(frames: Array) -> list[Windows]:
    """For each layer, from uint8 [B, stack, 84, 84]."""
    count, stack, size, _ = frames.shape
    side = size // _CELL
    words = lax.bitcast_convert_type(lax.optimization_barrier(frames).reshape(-1, 4), jnp.uint32)
    # Fused with its reshaping, that would copy each byte on its own.
    words = lax.optimization_barrier(words).reshape(count, stack, side, _CELL, side)
    rows = [_mix(words[:, s, :, r]) for s, r in itertools.product(range(stack), range(_CELL))]
    hashes, layers = [_combine(rows, odd) for odd in _ODD[0]], []
    for layer, (kernel, stride) in enumerate(
        zip((2, *KERNELS[1:]), (1, *STRIDES[1:]), strict=True)
    ):
        # Without the barrier, XLA would compute a hash again for each window that reads it.
        below, end = (
            lax.optimization_barrier(list(map(_mix, hashes))),
            stride * (GRIDS[layer] - 1) + 1,
        )
        offsets = list(itertools.product(range(kernel), repeat=2))
        hashes = lax.optimization_barrier(
            [
                _combine(
                    [half[:, y : y + end : stride, x : x + end : stride] for y, x in offsets], odd
                )
                for half, odd in zip(below, _ODD[1 + layer], strict=True)
            ]
        )
        layers.append(_distinct(*(half.ravel() for half in hashes)))
    return layers


def _mix(words: Array) -> Array:
    """A sum of products alone would let changes in the high bytes of two words cancel."""
    product = words * _ODD[4, 0, 0]
    return product ^ (product >> 15)


def _combine(parts: list[Array], odd: np.ndarray) -> Array:
    first, *rest = (part * weight for part, weight in zip(parts, odd, strict=False))
    return sum(rest, first)


def _distinct(high: Array, low: Array) -> Windows:
    """Each hash claims a slot of a table. The few that lose theirs to another stay unshared."""
    size, bits = len(high), len(high).bit_length() + 1
    place, slot = jnp.arange(size), (high >> (32 - bits)).astype(jnp.int32)
    winner = take(jnp.zeros(1 << bits, jnp.int32).at[slot].max(place, **_IN_BOUNDS), slot)
    example = jnp.where((take(high, winner) == high) & (take(low, winner) == low), winner, place)
    counted = jnp.cumsum(example == place)
    ids = take(counted, example) - 1
    rows = min(_MAX_BUCKET, 1 << (size // 8).bit_length())
    places = jnp.zeros(math.ceil(size / rows) * rows, jnp.int32).at[ids].set(example, **_IN_BOUNDS)
    return Windows(places.reshape(-1, rows), (counted[-1] + rows - 1) // rows, ids)


_IN_BOUNDS: dict = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, rows: Array) -> Array:
    return table.at[rows].get(**_IN_BOUNDS)


def add_at(table: Array, rows: Array, values: Array) -> Array:
    # Left to flatten them itself, XLA:CPU would copy the values.
    values = lax.optimization_barrier(values.reshape(rows.size, -1))
    return table.at[rows.ravel()].add(values, **_IN_BOUNDS)
