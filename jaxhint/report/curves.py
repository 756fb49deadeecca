"""Members' rows of metrics as curves on common steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxhint.report import statistics
from jaxhint.sweep.results import Result

WINDOWS = 32  # with more, those of a short run hold too few episodes to read

# A member, and the edges [T + 1] of windows of steps -> a value [T] for each window.
Measure = Callable[[Result, np.ndarray], np.ndarray]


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


def accumulated(member: Result, edges: np.ndarray) -> np.ndarray:
    """Successful episodes so far."""
    return _total(member, member.curve["successes"], edges[1:])


def _total(member: Result, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return np.interp(steps, np.append(0, member.curve["step"]), np.append(0, np.cumsum(rows)))
