import csv
from pathlib import Path

import numpy as np
import pytest

from jaxhint.report import results_table, write_report
from jaxhint.report.arms import gather, group_by
from jaxhint.report.statistics import Estimate


@pytest.fixture
def aggregate(make_run):
    """The arm of a run folder with scores [tasks][hints][seeds]."""

    def of(scores, method="sparse"):
        members = [
            {"method": method, "task": str(task), "hint": str(hint), "seed": seed, "final": final}
            for task, hints in enumerate(scores)
            for hint, seeds in enumerate(hints)
            for seed, final in enumerate(seeds)
        ]
        (arm,) = gather([make_run(members, name=f"{method}-{hash(str(scores))}")])
        return arm

    return of


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 1, 7), (3, 1, 2), (5, 2, 3), (2, 2, 2)])
def test_iqm_is_rliables(aggregate, shape):
    scores = np.random.default_rng(0).normal(size=shape)
    cut = int(0.25 * scores.size)  # scipy's `trim_mean`, over all runs
    middle = np.sort(scores, axis=None)[cut : scores.size - cut]
    assert aggregate(scores).iqm.value == pytest.approx(middle.mean())


def test_the_iqm_of_three_games_is_their_mean(make_run):
    members = [{"seed": seed, "final": final} for seed, final in enumerate([-21, 15, 20])]
    page = write_report(make_run(members, env="Pong-v5").folder)
    (row,) = csv.DictReader(page.with_name("aggregates.csv").read_text().splitlines())
    assert float(row["iqm"]) == pytest.approx(14 / 3)


def test_tasks_weigh_the_same_however_many_seeds_they_have(aggregate):
    assert aggregate([[[0, 0, 0, 0]], [[1, 1]]]).mean.value == 0.5


def test_seeds_are_resampled_within_tasks(aggregate):
    assert aggregate([[[0, 0]], [[1, 1]]]).mean == Estimate(0.5, (0.5, 0.5))


def test_with_one_seed_a_tasks_hints_are_resampled_together(aggregate):
    assert aggregate([[[0]] * 9, [[1]] * 9]).mean == Estimate(0.5, (0, 1), across_tasks=True)


def test_the_hints_of_a_lone_task_are_its_independent_runs(aggregate):
    assert aggregate([[[0], [1]]]).mean.interval == (0, 1)


def test_runs_that_share_a_seeds_ssi_are_resampled_together(aggregate):
    luck = [[[0, 1]]] * 16
    assert aggregate(luck, "ssi").mean.interval == (0, 1)
    assert aggregate(luck, "extlang").mean.interval == pytest.approx((0.31, 0.69), abs=0.04)


def test_the_table_says_when_all_runs_share_one_ssi(make_run):
    assert "share one SSI" in results_table([make_run([{"task": "a"}, {"task": "b"}])])


def test_the_headline_is_resampled_by_task(aggregate):
    rows = csv.DictReader((Path(__file__).parents[2] / "docs/results/best.csv").open())
    tasks = group_by((row for row in rows if row["arm"] == "hinted"), lambda row: row["task"])
    scores = np.array([[[float(row["success_rate"])] for row in runs] for runs in tasks.values()])
    means = np.random.default_rng(0).choice(scores.mean((1, 2)), (20_000, 15)).mean(1)
    expected = np.percentile(means, [2.5, 97.5])
    assert aggregate(scores).mean.interval == pytest.approx(expected, abs=0.015)


def test_one_run_has_no_interval_and_none_has_no_score(aggregate):
    assert aggregate([[[7]]]).iqm == Estimate(7, None)
    assert aggregate([[[None]]]).mean is None


def test_the_interval_agrees_with_normal_theory(aggregate):
    values = np.random.default_rng(0).normal(size=(4, 50)) + 100 * np.arange(4)[:, None]
    error = np.sqrt(values.var(axis=1).sum() / 50) / 4
    low, high = aggregate(values[:, None]).mean.interval
    assert (low + high) / 2 == pytest.approx(values.mean(), abs=0.2 * error)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.07)
