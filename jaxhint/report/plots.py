"""The figures. They are laid out in inches, since solving a layout for many panels is slow."""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from jaxhint.files import atomic
from jaxhint.report.arms import Arm, gather, group_by, spelt
from jaxhint.report.curves import Curve
from jaxhint.report.panels import Panel, by_game
from jaxhint.report.text import printable
from jaxhint.sweep.results import RunResults

MAX_PANELS = 48
# Petroff's (2021) ten colours, which stay apart under colour blindness.
_COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
_DASHES = ("-", "--", "-.")
_LINE, _CHARACTER = 0.19, 0.068  # inches
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def draw_curves(runs: Sequence[RunResults], path: str | Path) -> None:
    """Write the learning curves: the mean over members, in a band of its 95% interval."""
    save(learning_figure(by_game(gather(runs))), Path(path))


@matplotlib.rc_context(_STYLE)
def save(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=min(200, 2000 / figure.get_figwidth()))


def learning_figure(panels: Sequence[Panel]) -> Figure:
    return _curves_figure(panels, lambda arm: arm.learning, _learning_axis)


def accumulated_figure(panels: Sequence[Panel]) -> Figure:
    return _curves_figure(panels, lambda arm: arm.accumulated, lambda _: "Successful episodes")


@matplotlib.rc_context(_STYLE)
def scores_figure(panels: Sequence[Panel]) -> Figure:
    """Each arm's final mean and IQM, with their intervals."""
    labels = [[_clipped(panel.label(arm), 48) for arm in panel.arms] for panel in panels]
    left = 0.3 + _CHARACTER * max(len(label) for own in labels for label in own)
    height = 0.2 + 0.3 * min(60, max(map(len, labels)))
    marks = {"Mean": ("o", _COLOURS[0], -0.16), "IQM": ("D", _COLOURS[2], 0.16)}
    keys = {name: Line2D([], [], marker=m, color=c, ms=4) for name, (m, c, _) in marks.items()}
    figure, placed = _grid(panels, keys, height=height, left=left, most_columns=3)
    for (panel, axes), own in zip(placed, labels, strict=False):
        for row, arm in enumerate(panel.arms):
            for found, (marker, colour, shift) in zip(
                (arm.mean, arm.iqm), marks.values(), strict=True
            ):
                if found:
                    axes.plot(found.value, row + shift, marker, color=colour, ms=4)
                if found and found.interval:
                    axes.plot(found.interval, [row + shift] * 2, color=colour)
        axes.set_yticks(range(len(own)), own)
        axes.set_ylim(len(own) - 0.5, -0.5)
        axes.grid(False, axis="y")
        axes.set_xlabel("Final success rate" if panel.arms[0].on_tasks else "Final return")
        if panel.arms[0].on_tasks:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    for alike in group_by(placed, lambda one: one[0].name).values():
        for _, axes in alike[1:]:
            axes.sharex(alike[0][1])
    return figure


def _learning_axis(arm: Arm) -> str:
    return "Loss" if not arm.plays else "Success rate" if arm.on_tasks else "Return"


@matplotlib.rc_context(_STYLE)
def _curves_figure(
    panels: Sequence[Panel], curve_of: Callable[[Arm], Curve | None], axis: Callable[[Arm], str]
) -> Figure:
    labels = dict.fromkeys(panel.label(arm) for panel in panels[:MAX_PANELS] for arm in panel.arms)
    styles = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    keys = {
        label: Line2D([], [], linestyle=dashes, color=colour)
        for label, (dashes, colour) in zip(labels, styles, strict=False)
    }
    figure, placed = _grid(panels, keys)
    for panel, axes in placed:
        for arm in panel.arms:
            if curve := curve_of(arm):
                _draw(axes, curve, keys[panel.label(arm)])
        first = panel.arms[0]
        axes.set(xlabel="Steps" if first.plays else "Samples", ylabel=axis(first))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.update_datalim([(0, 0)], updatey=first.on_tasks and first.plays)
        if axis(first) == "Success rate":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.update_datalim([(0, 0.05)])  # a task that is never solved still has a scale
    for alike in group_by(placed, lambda one: (one[0].name, one[0].arms[0].plays)).values():
        for _, axes in alike[1:]:
            axes.sharey(alike[0][1])
    return figure


def _draw(axes: Axes, curve: Curve, key: Line2D) -> None:
    colour, whole = key.get_color(), curve.runs == curve.runs[0]
    lone = "o" if np.isfinite(curve.mean).sum() == 1 else ""  # one point makes no line
    axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(curve.steps[whole], curve.mean[whole], color=colour, linestyle=key.get_linestyle())
    if lone or not whole.all():
        rest = slice(0 if lone else whole.sum() - 1, None)
        axes.plot(curve.steps[rest], curve.mean[rest], f":{lone}", color=colour)


def _grid(
    panels: Sequence[Panel],
    keys: dict[str, Line2D],
    height: float = 0,
    left: float = 0.8,
    most_columns: int = 5,
) -> tuple[Figure, list[tuple[Panel, Axes]]]:
    """Titled axes for each panel, over one legend and a note of whatever is left out."""
    shown = panels[:MAX_PANELS]
    columns = min(most_columns, len(shown) if len(shown) <= 3 else math.isqrt(len(shown) - 1) + 1)
    if len(shown) % most_columns == 0:
        columns = most_columns
    rows = math.ceil(len(shown) / columns)
    width = 2.5 if columns > 1 else 4.6
    height = height or 0.68 * width
    titles = [list(_title(panel, int(width / _CHARACTER))) for panel in shown]
    above, below, right = 0.15 + _LINE * max(map(len, titles)), 0.55, 0.2
    cell_width, cell_height = left + width + right, above + height + below

    labels = [_clipped(label, int(columns * cell_width / _CHARACTER) - 12) for label in keys]
    key_width = 0.7 + _CHARACTER * max(map(len, labels))
    key_rows = math.ceil(len(labels) / max(1, int(columns * cell_width / key_width)))
    note = _left_out(panels)
    foot = _LINE * (key_rows + bool(note)) + 0.15
    size = np.array([columns * cell_width, rows * cell_height + foot])
    figure = Figure(figsize=tuple(size))
    placed = []
    for i, (panel, title) in enumerate(zip(shown, titles, strict=True)):
        corner = i % columns * cell_width + left, size[1] - (i // columns + 1) * cell_height + below
        axes = figure.add_axes(tuple(np.ravel([corner, (width, height)] / size)))
        axes.set_title("\n".join(title), y=1)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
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
    yield _clipped(panel.name, characters)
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


def _clipped(text: str, characters: int) -> str:
    text = printable(text)
    return text if len(text) <= characters else text[: characters - 1] + "…"
