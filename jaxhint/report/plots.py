"""The figures: curves with their bands, and final scores with their intervals."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from matplotlib.typing import LineStyleType

from jaxhint.files import atomic
from jaxhint.report.arms import Arm, gather
from jaxhint.report.curves import Curve
from jaxhint.report.games import Aggregate
from jaxhint.report.layout import CHARACTER, MAX_PANELS, grid
from jaxhint.report.panels import Panel, by_game
from jaxhint.report.text import clipped, distinct, printable
from jaxhint.sweep.results import RunResults

# Petroff's (2021) ten colours, which stay apart under colour blindness.
_COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
_DASHES: tuple[LineStyleType, ...] = ("-", "--", "-.")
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
    return _curves_figure(panels, lambda _, arm: arm.learning, lambda panel: panel.arms[0].metric)


def accumulated_figure(panels: Sequence[Panel]) -> Figure:
    return _curves_figure(panels, lambda _, arm: arm.accumulated, lambda _: "successful episodes")


def diagnostics_figure(panels: Sequence[Panel]) -> Figure:
    return _curves_figure(
        panels,
        lambda panel, arm: arm.curve_of(str(panel.metric)),
        lambda panel: printable(str(panel.metric).replace("_", " ")),
    )


@matplotlib.rc_context(_STYLE)
def profiles_figure(aggregates: Sequence[Aggregate]) -> Figure:
    runs = np.concatenate([scores for one in aggregates for scores in one.scores.values()])
    thresholds = np.linspace(min(0, runs.min()), min(8, max(1, runs.max())), 201)
    axes = (figure := Figure(figsize=(7, 3.6), layout="constrained")).subplots()
    styles = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    for one, (dashes, colour) in zip(aggregates, styles, strict=False):
        share, low, high = one.profile(thresholds)
        axes.fill_between(thresholds, low, high, color=colour, alpha=0.16, linewidth=0)
        axes.plot(thresholds, share, color=colour, linestyle=dashes)
    axes.set(xlabel="Human-normalised score", ylabel="Share of runs that score more")
    labels = distinct([one.label for one in aggregates], 36)
    figure.legend(axes.lines, labels, loc="outside right upper", frameon=False)
    return figure


@matplotlib.rc_context(_STYLE)
def episode_figure(episode: Mapping[str, np.ndarray]) -> Figure:
    """Screens, over the potential and the hint reward at each step."""
    figure, screens = Figure(figsize=(8, 4.6), layout="constrained"), episode["screens"]
    places = figure.add_gridspec(3, len(screens), height_ratios=(1.4, 1, 1))
    for column, (screen, step) in enumerate(zip(screens, episode["screen_steps"], strict=True)):
        (axes := figure.add_subplot(places[0, column])).imshow(screen)
        axes.set_title(f"step {step}")
        axes.set_axis_off()
    for row, name in enumerate(("potential", "hint_reward"), start=1):
        axes = figure.add_subplot(places[row, :], ylabel=name.replace("_", " ").capitalize())
        axes.plot(np.arange(1, len(episode[name]) + 1), episode[name], color=_COLOURS[0])
    axes.set_xlabel("Step")
    figure.suptitle(clipped(f"{episode['hint']}", 110))
    return figure


@matplotlib.rc_context(_STYLE)
def scores_figure(panels: Sequence[Panel]) -> Figure:
    """Each arm's final mean and IQM, with their intervals."""
    labels = [distinct(list(map(panel.label, panel.arms)), 48) for panel in panels]
    left = 0.3 + CHARACTER * max(len(label) for own in labels for label in own)
    height = 0.2 + 0.3 * max(map(len, labels))
    marks = {"Mean": ("o", _COLOURS[0], -0.16), "IQM": ("D", _COLOURS[2], 0.16)}
    keys = {name: Line2D([], [], marker=m, color=c, ms=4) for name, (m, c, _) in marks.items()}
    figure, placed = grid(panels, keys, "sharex", height, left, most_columns=4)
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
        axes.set_xlabel(f"Final {panel.arms[0].scored_by}")
        if panel.arms[0].has_goal:
            axes.xaxis.set_major_formatter(_percent)
    return figure


def _percent(rate: float, _: float) -> str:
    return f"{100 * rate:.3g}%"


@matplotlib.rc_context(_STYLE)
def _curves_figure(
    panels: Sequence[Panel],
    curve_of: Callable[[Panel, Arm], Curve | None],
    axis: Callable[[Panel], str],
) -> Figure:
    labels = dict.fromkeys(panel.label(arm) for panel in panels[:MAX_PANELS] for arm in panel.arms)
    styles = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    keys = {
        label: Line2D([], [], linestyle=dashes, color=colour)
        for label, (dashes, colour) in zip(labels, styles, strict=False)
    }
    figure, placed = grid(panels, keys, "sharey")
    for panel, axes in placed:
        for arm in panel.arms:
            if curve := curve_of(panel, arm):
                _draw(axes, curve, keys[panel.label(arm)])
        first = panel.arms[0]
        axes.set(xlabel="Steps" if first.plays else "Samples", ylabel=axis(panel).capitalize())
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.update_datalim([(0, 0)], updatey=first.has_goal and first.plays and not panel.metric)
        axes.margins(x=0.01, y=0.03)
        if axis(panel) == "success rate":
            axes.yaxis.set_major_formatter(_percent)
            axes.update_datalim([(0, 0.05)])  # a task that is never solved still has a scale
    return figure


def _draw(axes: Axes, curve: Curve, key: Line2D) -> None:
    colour, whole = key.get_color(), curve.runs == curve.runs[0]
    lone = "o" if np.isfinite(curve.mean).sum() == 1 else ""  # one point makes no line
    axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(curve.steps[whole], curve.mean[whole], color=colour, linestyle=key.get_linestyle())
    if lone or not whole.all():
        rest = slice(0 if lone else whole.sum() - 1, None)
        axes.plot(curve.steps[rest], curve.mean[rest], f":{lone}", color=colour)
