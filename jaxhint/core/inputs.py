"""Observations as callers hand them to a saved model."""

from typing import Any

import numpy as np

from jaxhint.envs.base import is_image
from jaxhint.errors import InputError


def as_batch(observations: Any, shape: tuple[int, ...], dtype: str = "uint8") -> np.ndarray:
    """[N, *shape], from a batch or from one observation. An image may have its channels last."""
    given = batch = np.asarray(observations)
    layouts = {shape, (*shape[1:], shape[0])} if is_image(shape) else {shape}
    if batch.shape in layouts:
        batch = batch[None]
    if batch.shape[1:] not in layouts or batch.dtype.kind not in "biuf":
        raise InputError(
            f"expected numbers of shape [N, {', '.join(map(str, shape))}],"
            f" not {given.dtype} of shape {list(given.shape)}"
        )
    batch = batch if batch.shape[1:] == shape else np.moveaxis(batch, -1, 1)
    return as_pixels(batch) if dtype == "uint8" and len(shape) > 1 else batch.astype(dtype)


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
