"""Where H looked as it wrote each word."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxhint.files import atomic

_COLUMNS = 5
# Grid cell i reads pixels 8i to 8i + 36, and is drawn 8 pixels wide around their centre.
_EXTENT = (14, 70, 70, 14)


def draw_attention(
    frame: np.ndarray, words: Sequence[str], attention: np.ndarray, path: Path
) -> None:
    """`frame` is [84, 84], and `attention` [words or more, 7, 7]."""
    columns = min(len(words), _COLUMNS)
    rows = math.ceil(len(words) / columns)
    figure = Figure(figsize=(2.2 * columns, 2.4 * rows), layout="constrained")
    for i, (word, weights) in enumerate(zip(words, attention, strict=False), start=1):
        axes = figure.add_subplot(rows, columns, i)
        glow = np.zeros((*weights.shape, 4))
        glow[..., :3], glow[..., 3] = (1, 0.6, 0), 0.8 * weights / weights.max()
        axes.imshow(frame, cmap="gray", extent=(0, 84, 84, 0))
        axes.imshow(glow, extent=_EXTENT)
        axes.set(xlim=(0, 84), ylim=(84, 0), xticks=[], yticks=[])
        axes.set_title(word, parse_math=False)
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
