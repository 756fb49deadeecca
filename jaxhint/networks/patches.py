"""Finding the distinct convolution windows in a batch of frames, on the host.

Atari frames are mostly background, so most windows of most layers are repeats. A first-layer
window is known by its pixels; a later one by the rows that it reads from the layer before.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

KERNELS = (8, 4, 3)
STRIDES = (4, 2, 1)
GRIDS = (20, 9, 7)  # output sides, for 84×84 frames

_MAX_BUCKET = 512  # rows; larger products are no quicker, and waste more on padding
_MAX_TABLE_BITS = 22
_CELL = STRIDES[0]
_MULTIPLIERS: np.ndarray = (
    np.random.default_rng(0).integers(2**64, size=(4, 256), dtype=np.uint64) | 1
)
# For the second and third layers: the positions below that each window reads.
_READS = [
    sliding_window_view(np.arange(below**2).reshape(below, below), (size, size))[
        ::stride, ::stride
    ].reshape(-1, size**2)
    for below, size, stride in zip(GRIDS, KERNELS[1:], STRIDES[1:], strict=False)
]


class Patches(NamedTuple):
    """The distinct windows of B frames, in buckets of one matrix product each.

    There are buckets enough for the case that all windows differ, so shapes depend on B alone
    and nothing can overflow. Only the filled ones are computed.
    """

    corners: np.ndarray  # [buckets, rows] first-layer windows, as flat (frame, y, x) positions
    second: np.ndarray  # [buckets, rows, 16] the first-layer rows in each second-layer window
    third: np.ndarray  # [buckets, rows, 9] the second-layer rows in each third-layer window
    grid: np.ndarray  # [B, 49] each frame's third-layer rows
    filled: np.ndarray  # [3] buckets in use in each layer


class PatchIndex:
    """Ids for every window of a set of frames, from which minibatches are then cut cheaply."""

    def __init__(self, frames: np.ndarray) -> None:
        """`frames` is uint8 [N, stack, 84, 84]."""
        ids, self._corners = _distinct(_hash_pixels(frames))
        self._windows = []
        for reads in _READS:
            windows = ids.reshape(len(frames), -1).take(reads, axis=1).reshape(-1, reads.shape[1])
            weights = _MULTIPLIERS[1, : reads.shape[1]]
            hashes = np.einsum("nk,k->n", windows.view(np.uint32), weights, dtype=np.uint64)
            ids, examples = _distinct(hashes)
            self._windows.append(windows.take(examples, axis=0))
        self._grid = ids.reshape(len(frames), -1)

    def select(self, frames: np.ndarray | None = None) -> Patches:
        """The windows of the frames with these indices, renumbered from 0; by default, of all."""
        second, third = self._windows
        corners, grid = self._corners, self._grid
        if frames is not None:
            grid, used = _renumber(grid[frames], len(third))
            third, used = _renumber(third.take(used, axis=0), len(second))
            second, used = _renumber(second.take(used, axis=0), len(corners))
            corners = corners[used]
        tables = corners, second, third
        buckets, filled = zip(
            *(_bucket(t, len(grid) * side**2) for t, side in zip(tables, GRIDS, strict=True)),
            strict=True,
        )
        return Patches(buckets[0], buckets[1], buckets[2], grid, np.array(filled, np.int32))


def _hash_pixels(frames: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each 8×8 window, built from its four 4×4 cells: uint64 [N, 20, 20]."""
    count, stack, size, _ = frames.shape
    side = size // _CELL
    words: np.ndarray = (
        np.ascontiguousarray(frames).view(np.uint32).reshape(count, stack, side, _CELL, side)
    )
    weights = _MULTIPLIERS[0, : stack * _CELL].reshape(stack, _CELL)
    cells = np.einsum("nsirj,sr->nij", words, weights, dtype=np.uint64)
    # A linear hash alone would let changes in the high bytes of two words cancel too easily.
    cells ^= cells >> np.uint64(32)
    a, b = _MULTIPLIERS[2, :2]
    pairs = cells[:, :, :-1] * a + cells[:, :, 1:]
    return pairs[:, :-1] * b + pairs[:, 1:]


def _distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dense ids for equal hashes, and one flat position that holds each id.

    Each hash claims a slot of a table, and those that lose theirs to another try again. That
    takes linear time, several times less than the sort in `np.unique`.
    """
    flat = hashes.ravel()
    bits = min(flat.size.bit_length() + 3, _MAX_TABLE_BITS)
    table, shift = np.empty(1 << bits, np.int32), np.uint64(64 - bits)
    example = np.empty(flat.size, np.intp)
    waiting, keys, slots = np.arange(flat.size), flat, flat
    while waiting.size:
        slots = slots * _MULTIPLIERS[3, 0]
        slot = (slots >> shift).view(np.int64)
        table[slot] = waiting
        example[waiting] = winners = table.take(slot)
        lost = (flat.take(winners) != keys).nonzero()[0]
        waiting, keys, slots = waiting[lost], keys[lost], slots[lost]
    return _renumber(example, flat.size)


def _renumber(ids: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """`ids` mapped in order onto 0, 1, 2..., and the old id of each new one."""
    present = np.zeros(bound, bool)
    present[ids] = True
    used = present.nonzero()[0]
    new = np.empty(bound, np.int32)
    new[used] = np.arange(len(used))
    return new.take(ids), used


def _bucket(table: np.ndarray, capacity: int) -> tuple[np.ndarray, int]:
    """`table` at the front of enough buckets for `capacity` rows, and how many it fills."""
    rows = min(_MAX_BUCKET, 1 << (capacity // 8).bit_length())
    padded = np.zeros((math.ceil(capacity / rows) * rows, *table.shape[1:]), np.int32)
    padded[: len(table)] = table
    return padded.reshape(-1, rows, *table.shape[1:]), math.ceil(len(table) / rows)
