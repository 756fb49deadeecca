"""Means and interquartile means, with bootstrap intervals (Agarwal et al., 2021).

Runs are ordered by stratum: a task with one hint, or a game. Strata weigh the same however many
runs they have. A resample is a row of weights on the runs, so all are scored at once.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000

Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Design(NamedTuple):
    """What runs have in common, and so which of them are independent."""

    sizes: tuple[int, ...]  # the runs in each stratum
    tasks: tuple[Hashable, ...]  # each stratum's task
    pretrainings: tuple[Hashable, ...] = ()  # each run's, where runs share them across strata

    @property
    def across_tasks(self) -> bool:
        """A stratum of one run shows no spread, and would make the interval falsely narrow."""
        return len(self.sizes) > 1 and min(self.sizes) == 1


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # 95%; None for a single run
    across_tasks: bool = False  # the tasks were resampled too


def mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[B, runs], [runs, ...] -> [B, ...]. NaN stands for a value that a run does not have."""
    return (weights @ np.nan_to_num(values)) / (weights @ ~np.isnan(values))


def iqm(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[B, runs], [runs] -> [B]. As in rliable, each end loses a whole number of runs."""
    order, cut = np.argsort(values), len(values) // 4 / len(values)
    quantiles = np.cumsum(weights[:, order], axis=1) / weights.sum(axis=1, keepdims=True)
    return np.diff(quantiles.clip(cut, 1 - cut), prepend=cut) @ values[order] / (1 - 2 * cut)


def bootstrap(statistic: Statistic, values: np.ndarray, design: Design) -> np.ndarray:
    """[3, ...]: the statistic and the ends of its 95% interval, NaN with fewer than two runs."""
    with np.errstate(invalid="ignore"):
        scores = statistic(_weights(design), values)
    # A resample can miss every run that has a value; the sample's own statistic stands in.
    resampled = np.where(np.isnan(scores[1:]), scores[0], scores[1:])
    ends = np.percentile(resampled, [2.5, 97.5], axis=0)
    enough = np.sum(~np.isnan(values), axis=0) > 1
    return np.array([scores[0], *np.where(enough, ends, np.nan)])


def estimate(statistic: Statistic, values: np.ndarray, design: Design) -> Estimate | None:
    if not design.sizes:
        return None
    value, low, high = bootstrap(statistic, values, design).tolist()
    return Estimate(value, None if np.isnan(low) else (low, high), design.across_tasks)


@functools.lru_cache(maxsize=8)  # the arms of a sweep mostly share their design
def _weights(design: Design) -> np.ndarray:
    """[1 + RESAMPLES, runs]: the sample itself, then its resamples."""
    generator, sizes = np.random.default_rng(0), design.sizes

    def draws(units: Sequence[Hashable]) -> np.ndarray:
        """How often each item's unit is drawn. Items of one unit come and go together."""
        number = {unit: i for i, unit in enumerate(dict.fromkeys(units))}
        chances = np.full(len(number), 1 / len(number))
        return generator.multinomial(len(number), chances, RESAMPLES)[:, [number[u] for u in units]]

    if design.pretrainings:
        counts = draws(design.pretrainings)
    else:
        counts = np.hstack([draws(range(size)) for size in sizes])
    if design.across_tasks:
        # A task's hints share its start and goal. Only where there is one task do they stand alone.
        units = design.tasks if len(set(design.tasks)) > 1 else range(len(sizes))
        counts *= np.repeat(draws(units), sizes, axis=1)
    return np.vstack([np.ones(sum(sizes)), counts]) / np.repeat(sizes, sizes)
