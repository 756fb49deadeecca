"""Observations as callers hand them to a saved model."""

from typing import Any

import numpy as np

from jaxhint.errors import InputError


def as_batch(observations: Any, shape: tuple[int, ...]) -> np.ndarray:
    """[N, *shape], from a batch or from one observation. Frames may have their stack last."""
    given = batch = np.asarray(observations)
    layouts = {shape, (*shape[1:], shape[0])} if len(shape) == 3 else {shape}
    if batch.shape in layouts:
        batch = batch[None]
    if batch.shape[1:] not in layouts or batch.dtype.kind not in "fiu":
        raise InputError(
            f"expected numbers of shape [N, {', '.join(map(str, shape))}],"
            f" not {given.dtype} of shape {list(given.shape)}"
        )
    if len(shape) == 1:
        return batch
    return as_pixels(batch if batch.shape[1:] == shape else np.moveaxis(batch, -1, 1))


def as_pixels(frames: np.ndarray) -> np.ndarray:
    if frames.dtype == np.uint8 or not frames.size:
        return frames.astype(np.uint8, copy=False)
    low, high = frames.min(), frames.max()
    # Scaled frames would pass for a nearly black screen.
    if not (low >= 0 and (high == 0 or 1 < high <= 255) and (frames == frames.round()).all()):
        raise InputError(
            f"frames should be whole numbers from 0 to 255, as the emulator gives them,"
            f" not {frames.dtype} from {low:.3g} to {high:.3g}"
        )
    return frames.astype(np.uint8)
