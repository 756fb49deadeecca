import dataclasses

import pytest

from jaxhint.report.arms import gather
from jaxhint.report.baseline import matches
from jaxhint.report.published import published
from jaxhint.report.tables import published_tables
from jaxhint.settings import as_flat
from jaxhint.sweep.config import load_study


def preset(name, **overrides):
    return as_flat(load_study(name, overrides).variants[0])


def benchmark(make_run, methods, name="learn45-paper"):
    members = [
        {"method": method, "task": str(task), "hint": hint, "successes": successes}
        for method, successes in methods.items()
        for task in range(1, 16)
        for hint in "abc"
    ]
    settings = {**preset(name), "data": "learn", "ssi.hints": "published"}
    return gather([make_run(members, source="published", **settings)])


def changed(arm, **fields):
    return arm.only([dataclasses.replace(member, **fields) for member in arm.members])


def test_the_whole_benchmark_stands_beside_the_paper(make_run):
    arms = benchmark(make_run, {"extlang": 4, "ssi": 5})
    figures, differences = published_tables(arms, matches(arms, None))
    assert [row[:4] for row in figures.rows if row[0] == "ssi"] == [
        ["ssi", "final success rate", "50.0% [50.0, 50.0]*", "26.95%"],
        ["ssi", "training successes", "20.0", "3,465.6"],
        ["ssi", "steps to match extlang", "400,000", "420,000"],
    ]
    assert differences.rows == [["extlang", "45 runs (225)"], ["ssi", "45 runs (225)"]]


def test_other_tuning_is_named_and_another_protocol_gets_no_figures(make_run):
    (arm,) = benchmark(make_run, {"ssi": 1}, "learn45")
    settings = arm.members[0].settings
    assert "ppo.envs=8 (1)" in published(arm).differences
    assert published(changed(arm, settings=settings | {"ssi.noise": 0.3})).score == 0.2452
    for change in {"steps": 100_000}, {"ssi.steps": 8192}, {"ssi.noise": 0.2}, {"noise": 0.1}:
        assert published(changed(arm, settings=settings | change)) is None
    assert published(changed(arm, source="bundled")) is None
    assert published(arm.only(arm.members[1:])) is None
    under_way = dataclasses.replace(arm.members[0], seed=1, returns=None)
    assert published(arm.only([*arm.members, under_way])) is None


@pytest.mark.parametrize(
    ("change", "score"),
    [({}, 18.8), ({"xi": 1.0}, 16.7), ({"xi": 0.3}, None), ({"steps": 100_000}, None)],
)
def test_peer_bc_has_figures_only_at_full_length(make_run, change, score):
    (arm,) = gather([make_run([{"method": "peer-bc"}], **preset("peer-bc", **change))])
    paper = published(arm)
    assert (paper and (paper.score, paper.differences)) == (score and (score, []))
