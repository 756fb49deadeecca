"""Means and interquartile means, with stratified bootstrap intervals (Agarwal et al., 2021).

Runs are ordered by stratum, and `sizes` counts the runs in each. Strata weigh the same however
many runs they have. A resample is a row of weights on the runs, so all are scored at once.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000

Sizes = tuple[int, ...]
Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # 95%; None for a single run
    across_tasks: bool = False  # the strata were resampled too


def mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[B, runs], [runs, ...] -> [B, ...]. NaN stands for a value that a run does not have."""
    with np.errstate(invalid="ignore"):
        return (weights @ np.nan_to_num(values)) / (weights @ ~np.isnan(values))


def iqm(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[B, runs], [runs] -> [B]: the mean of the middle half of the weight."""
    order = np.argsort(values)
    quantiles = np.cumsum(weights[:, order], axis=1) / weights.sum(axis=1, keepdims=True)
    return 2 * np.diff(quantiles.clip(0.25, 0.75), prepend=0.25) @ values[order]


def bootstrap(statistic: Statistic, values: np.ndarray, sizes: Sizes) -> np.ndarray:
    """[3, ...]: the statistic and the ends of its 95% interval, NaN with fewer than two runs."""
    scores = statistic(_weights(sizes), values)
    # A resample can miss every run that has a value; the sample's own statistic stands in.
    resampled = np.where(np.isnan(scores[1:]), scores[0], scores[1:])
    ends = np.percentile(resampled, [2.5, 97.5], axis=0)
    enough = np.sum(~np.isnan(values), axis=0) > 1
    return np.array([scores[0], *np.where(enough, ends, np.nan)])


def estimate(statistic: Statistic, values: np.ndarray, sizes: Sizes) -> Estimate | None:
    if not sizes:
        return None
    value, low, high = bootstrap(statistic, values, sizes).tolist()
    return Estimate(value, None if np.isnan(low) else (low, high), _across_tasks(sizes))


def _across_tasks(sizes: Sizes) -> bool:
    """A stratum of one run shows no spread, and would make the interval falsely narrow."""
    return len(sizes) > 1 and min(sizes) == 1


@functools.lru_cache(maxsize=8)  # the arms of a sweep mostly share their sizes
def _weights(sizes: Sizes) -> np.ndarray:
    """[1 + RESAMPLES, runs]: the sample itself, then its resamples."""
    generator = np.random.default_rng(0)

    def draws(count: int) -> np.ndarray:
        return generator.multinomial(count, np.full(count, 1 / count), RESAMPLES)

    counts = np.hstack([draws(size) for size in sizes])
    if _across_tasks(sizes):
        counts *= np.repeat(draws(len(sizes)), sizes, axis=1)
    return np.vstack([np.ones(sum(sizes)), counts]) / np.repeat(sizes, sizes)
