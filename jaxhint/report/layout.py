"""A figure's grid of panels. It is laid out in inches: solving for a layout is slow."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jaxhint.report.arms import spelt
from jaxhint.report.panels import Panel
from jaxhint.report.text import clipped, distinct, printable

MAX_PANELS = 48
_LINE, CHARACTER = 0.19, 0.068  # the height and the mean width of text


def grid(
    panels: Sequence[Panel],
    keys: dict[str, Line2D],
    share: Literal["sharex", "sharey"],
    height: float = 0,
    left: float = 0.8,
    most_columns: int = 5,
) -> tuple[Figure, list[tuple[Panel, Axes]]]:
    """Titled axes for each panel, over one legend and a note of whatever is left out.

    The panels of one game or task share the axis of their scores.
    """
    shown = panels[:MAX_PANELS]
    columns = min(most_columns, len(shown) if len(shown) <= 3 else math.isqrt(len(shown) - 1) + 1)
    if len(shown) % most_columns == 0:
        columns = most_columns
    rows = math.ceil(len(shown) / columns)
    width = 2.5 if columns > 1 else 4.6
    height = height or 0.68 * width
    titles = [list(_title(panel, int(width / CHARACTER))) for panel in shown]
    above, below, right = 0.15 + _LINE * max(map(len, titles)), 0.55, 0.2
    cell_width, cell_height = left + width + right, above + height + below

    labels = distinct(list(keys), int(columns * cell_width / CHARACTER) - 12)
    key_width = 0.7 + CHARACTER * max(map(len, labels))
    key_rows = math.ceil(len(labels) / max(1, int(columns * cell_width / key_width)))
    note = _left_out(panels)
    foot = _LINE * (key_rows + bool(note)) + 0.15
    size = np.array([columns * cell_width, rows * cell_height + foot])
    figure = Figure(figsize=(size[0], size[1]))
    placed = []
    first: dict[tuple[str, str], Axes] = {}
    for i, (panel, title) in enumerate(zip(shown, titles, strict=True)):
        corner = i % columns * cell_width + left, size[1] - (i // columns + 1) * cell_height + below
        x, y, across, up = np.ravel([corner, (width, height)] / size)
        axes = figure.add_axes((x, y, across, up))
        if (
            leader := first.setdefault((panel.name, panel.metric or panel.arms[0].metric), axes)
        ) is not axes:
            getattr(axes, share)(leader)
        axes.set_title("\n".join(title), y=1)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        placed.append((panel, axes))
    legend = figure.legend(
        list(keys.values()),
        [""] * len(keys),
        loc="upper center",
        bbox_to_anchor=(0.5, (foot + 0.05) / size[1]),
        ncols=math.ceil(len(labels) / key_rows),
        frameon=False,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given to `legend`, one that starts with "_" might be dropped
    figure.text(0.5, 0.06 / size[1], note, ha="center", fontsize=8, color="#555555")
    return figure, placed


def _title(panel: Panel, characters: int) -> Iterator[str]:
    yield clipped(panel.name, characters)
    yield from textwrap.wrap(printable(" ".join(spelt(panel.shared))), characters, max_lines=3)


def _left_out(panels: Sequence[Panel]) -> str:
    arms = {arm for panel in panels for arm in panel.arms}
    failed, unfinished = (sum(len(a.by_status[s]) for a in arms) for s in ("failed", "unfinished"))
    notes = {
        f"Failed members left out: {failed:,}.": failed,
        f"Unfinished members: {unfinished:,}.": unfinished,
        f"The first {MAX_PANELS} of {len(panels):,} panels.": len(panels) > MAX_PANELS,
    }
    return " ".join(note for note, applies in notes.items() if applies)
