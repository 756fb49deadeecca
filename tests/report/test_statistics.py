import numpy as np
import pytest

from jaxhint.report.statistics import Estimate, estimate, iqm, mean


def test_iqm_is_the_mean_of_the_middle_half():
    values = np.array([1000.0, 3, 1, 5, 2, 4, -1000, 10])
    assert estimate(iqm, values, (8,)).value == pytest.approx(3.5)
    # Of three runs, the outer two lie a quarter inside the middle half.
    assert estimate(iqm, np.array([0.0, 3, 12]), (3,)).value == pytest.approx(4)


def test_tasks_weigh_the_same_however_many_seeds_they_have():
    assert estimate(mean, np.array([0.0, 0, 0, 0, 1, 1]), (4, 2)).value == 0.5


def test_seeds_are_resampled_within_tasks():
    assert estimate(mean, np.array([0.0, 0, 1, 1]), (2, 2)) == Estimate(0.5, (0.5, 0.5))


def test_tasks_are_resampled_when_they_have_one_seed():
    assert estimate(mean, np.array([0.0, 1]), (1, 1)) == Estimate(0.5, (0, 1), across_tasks=True)


def test_one_run_has_no_interval_and_none_has_no_score():
    assert estimate(iqm, np.array([7.0]), (1,)) == Estimate(7, None)
    assert estimate(mean, np.array([]), ()) is None


def test_the_interval_agrees_with_normal_theory():
    values = np.random.default_rng(0).normal(size=(4, 50)) + 100 * np.arange(4)[:, None]
    error = np.sqrt(values.var(axis=1).sum() / 50) / 4
    low, high = estimate(mean, values.ravel(), (50,) * 4).interval
    assert (low + high) / 2 == pytest.approx(values.mean(), abs=0.2 * error)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.07)
