"""The difference between two arms, with Student's 95% interval.

A bootstrap of two or three seeds would often exclude 0 by chance.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from jaxhint.report.arms import group_by
from jaxhint.report.statistics import Estimate
from jaxhint.sweep.results import Result

Cells = dict[Hashable, dict[int, float]]  # by task and seed


class Difference(NamedTuple):
    estimate: Estimate
    paired: bool

    @property
    def sign(self) -> int:
        """0 unless the interval leaves out 0."""
        low, high = self.estimate.interval or (0, 0)
        return (low > 0) - (high < 0)


def difference(
    members: Sequence[Result], others: Sequence[Result], value: Callable[[Result], float | None]
) -> Difference:
    """Both sides have the same tasks, which weigh the same."""
    own, base = _cells(members, value), _cells(others, value)
    paired = all(own[task].keys() == base[task].keys() for task in own)
    sides = [own, {task: {s: -x for s, x in row.items()} for task, row in base.items()}]
    if paired:
        sides = [{t: {s: x - base[t][s] for s, x in row.items()} for t, row in own.items()}]
    by_task = np.sum([[np.mean(list(side[t].values())) for t in own] for side in sides], 0)
    fewest = min(len(row) for side in sides for row in side.values())
    if across_tasks := fewest == 1 and len(own) > 1:
        samples = [by_task]
    elif any(member.pretrained_by_seed for member in (*members, *others)):
        samples = list(map(_by_seed, sides))
    else:
        samples = [np.array(list(row.values())) / len(own) for s in sides for row in s.values()]
    mean, half = float(by_task.mean()), _half_width(samples)
    interval = None if np.isnan(half) else (mean - half, mean + half)
    return Difference(Estimate(mean, interval, across_tasks), paired)


def _cells(members: Sequence[Result], value: Callable[[Result], float | None]) -> Cells:
    cells: Cells = {}
    for (task, seed), alike in group_by(members, lambda m: (m.task, m.seed)).items():
        cells.setdefault(task, {})[seed] = float(np.array(list(map(value, alike)), float).mean())
    return cells


def _by_seed(cells: Cells) -> np.ndarray:
    """Where a seed's tasks share a pre-training, they are one observation."""
    seeds = dict.fromkeys(seed for row in cells.values() for seed in row)
    return np.array([np.mean([row[s] for row in cells.values() if s in row]) for s in seeds])


def _half_width(samples: Sequence[np.ndarray]) -> float:
    """For the sum of independent samples' means, with Welch's degrees of freedom."""
    from scipy.special import stdtrit

    if (sizes := np.array(list(map(len, samples)))).min() < 2:
        return np.nan
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    if (total := variances.sum()) == 0:
        return 0.0
    return float(stdtrit(total**2 / (variances**2 / (sizes - 1)).sum(), 0.975) * total**0.5)
