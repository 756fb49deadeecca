"""Members' rows of metrics as curves on common steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxhint.report import statistics
from jaxhint.sweep.results import Result

WINDOWS = 32  # with more, those of a short run hold too few episodes to read

# A member, and the edges [T + 1] of windows of steps -> a value [T] for each window.
Measure = Callable[[Result, np.ndarray], np.ndarray]
SPEED = "steps_per_second"
_TOTALS = ("step", "episodes", "successes", "return_sum", "length_sum")


@dataclass(frozen=True, eq=False)
class Curve:
    steps: np.ndarray  # [T], the end of each window
    mean: np.ndarray  # [T]
    low: np.ndarray  # [T], NaN where there is no interval
    high: np.ndarray  # [T]
    runs: np.ndarray  # [T], members that have come this far


def average(measure: Measure, members: Sequence[Result], design: statistics.Design) -> Curve:
    """The mean over members, at each step over those that have reached it."""
    furthest = max(members, key=lambda member: member.steps)
    edges = np.linspace(0, furthest.steps, min(WINDOWS, len(furthest.curve["step"])) + 1)
    reached = edges[1:] <= np.array([[member.steps] for member in members])
    values = np.where(reached, [measure(member, edges) for member in members], np.nan)
    mean, low, high = statistics.bootstrap(statistics.mean, values, design)
    return Curve(edges[1:], mean, low, high, reached.sum(axis=0))


def learning(member: Result, edges: np.ndarray) -> np.ndarray:
    """Success rate or return over the episodes that end in each window; in cloning, the loss."""
    if "episodes" in member.curve:
        counts = member.curve["episodes"]
        sums = member.curve["successes" if member.has_goal else "return_sum"]
    else:
        counts = np.diff(member.curve["step"], prepend=0)
        sums = counts * member.curve["loss"]
    sums, counts = (np.diff(_total(member, rows, edges)) for rows in (sums, counts))
    # A window without episodes repeats the last. Leaving it out would favour short episodes.
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(counts)), 0))
    return (sums / np.where(counts > 0, counts, np.nan))[latest]


def logged(member: Result) -> list[str]:
    """What can be asked of `diagnostic`."""
    names = [name for name in member.curve if name not in _TOTALS]
    return names + [SPEED] * (len(member.times) > 1 and member.times[-2] > 0)


def diagnostic(metric: str, member: Result, edges: np.ndarray) -> np.ndarray:
    """The mean of a logged value in each window."""
    counts = np.diff(steps := member.curve["step"], prepend=0)
    if metric == SPEED:  # a row that spans a pause takes long, and so hardly counts
        seconds = np.diff(member.times).clip(1e-6)
        values = np.interp(steps, steps[1:], counts[1:] / seconds)
    else:
        values = member.curve[metric]
    sums, counts = (np.diff(_total(member, rows, edges)) for rows in (values * counts, counts))
    return sums / np.where(counts > 0, counts, np.nan)


def accumulated(member: Result, edges: np.ndarray) -> np.ndarray:
    """Successful episodes so far."""
    return _total(member, member.curve["successes"], edges[1:])


def _total(member: Result, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return np.interp(steps, np.append(0, member.curve["step"]), np.append(0, np.cumsum(rows)))
