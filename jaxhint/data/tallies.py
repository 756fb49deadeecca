"""What R sees of a run of actions: their frequencies in each of its parts.

A tally holds, for each action, the sums of t⁰, t¹ and t² over the times t at which it was taken.
It grows by one addition a step, and still tells the early actions from the late.
"""

from typing import Any

import numpy as np

from jaxhint.envs.ale import ACTION_NAMES

ACTIONS = len(ACTION_NAMES)
PARTS = {"frequencies": 1, "ordered": 3}
# Row k gives the weight of part k at a share u of the way: (1 − u)², 2u(1 − u) and u², times 3.
_BERNSTEIN = {1: np.ones((1, 1), "f4"), 3: 3 * np.float32([[1, -2, 1], [0, 2, -2], [0, 0, 1]])}


def extended(tally: Any, action: Any) -> Any:
    """A tally [..., parts · 18] with one more action [...], for numpy's arrays or JAX's."""
    time, powers = tally[..., :ACTIONS].sum(-1) + 0.5, np.arange(tally.shape[-1]) // ACTIONS
    taken = action[..., None] == np.arange(tally.shape[-1]) % ACTIONS
    return tally + taken * time[..., None] ** powers


def tally_spans(clips: np.ndarray, start: Any, end: Any, parts: int) -> np.ndarray:
    """[N, parts · 18], for the actions from `start` [N] up to `end` [N] of clips [N, T]."""
    times = np.arange(clips.shape[1]) - np.reshape(start, (-1, 1))
    rows, columns = np.nonzero((times >= 0) & (times < np.reshape(end - start, (-1, 1))))
    cells, times = rows * ACTIONS + clips[rows, columns], times[rows, columns] + 0.5
    sums = [np.bincount(cells, times**k, len(clips) * ACTIONS) for k in range(parts)]
    return np.hstack([part.reshape(-1, ACTIONS) for part in sums], dtype=np.float32)


def frequencies(tally: Any) -> Any:
    """[..., parts · 18]: each part's frequencies, from a tally that is not empty."""
    moments = tally.reshape(*tally.shape[:-1], -1, ACTIONS)
    parts, length = moments.shape[-2], moments[..., :1, :].sum(-1, keepdims=True)
    scaled = moments / length ** np.arange(1, parts + 1, dtype="f4")[:, None]
    shares = (_BERNSTEIN[parts][:, :, None] * scaled[..., None, :, :]).sum(-2).clip(min=0)
    return (shares / shares.sum(-1, keepdims=True)).reshape(tally.shape)
