"""A GIF of an episode, with a caption."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from jaxhint.files import atomic

MAX_FRAMES = 900  # a minute
_FRAME_MS, _LAST_FRAME_MS = 70, 1200
_WIDTH, _LINE, _COLUMNS = 320, 16, 42


class Film:
    def __init__(self, hint: str = "", label: str = "") -> None:
        self._frames: list[Image.Image] = []
        self.caption(hint, label)

    def caption(self, hint: str, label: str) -> None:
        """For the frames from now on."""
        lines = [*textwrap.wrap(hint, _COLUMNS), *textwrap.wrap(label, _COLUMNS)]
        self._caption = Image.new("RGB", (_WIDTH, _LINE * len(lines) + 12))
        font = ImageFont.truetype(font_manager.findfont("DejaVu Sans Mono"), 12)
        pen = ImageDraw.Draw(self._caption)
        pen.fontmode = "1"  # smoothing would spend the GIF's few colours
        for row, line in enumerate(lines):
            colour = "white" if row < len(textwrap.wrap(hint, _COLUMNS)) else "gray"
            pen.text((8, 6 + _LINE * row), line, colour, font)

    def __len__(self) -> int:
        return len(self._frames)

    def add(self, screen: np.ndarray) -> bool:
        """Append a colour screen; return whether there is room for another."""
        height = _WIDTH * screen.shape[0] // screen.shape[1]
        frame = Image.new("RGB", (_WIDTH, height + self._caption.height))
        frame.paste(Image.fromarray(screen).resize((_WIDTH, height), Image.Resampling.NEAREST))
        frame.paste(self._caption, (0, height))
        self._frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE))
        return len(self) < MAX_FRAMES

    def save(self, path: Path) -> None:
        durations = [_FRAME_MS] * (len(self) - 1) + [_LAST_FRAME_MS]
        height = max(frame.height for frame in self._frames)  # captions differ
        first, *later = (
            frame if frame.height == height else frame.convert("RGB").crop((0, 0, _WIDTH, height))
            for frame in self._frames
        )
        with atomic(path) as scratch:
            first.save(
                scratch,
                "GIF",
                append_images=later,
                duration=durations if len(self) > 1 else _LAST_FRAME_MS,
                loop=0,
                optimize=False,
            )
