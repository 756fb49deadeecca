import pytest

from jaxhint.methods.tie_breaking import simulate, table


def test_reproduces_the_published_table():
    results = simulate(seed=0, trials=450_000, xi=0.1)
    assert results["baseline"] == pytest.approx((54.6, 5.6, 39.8), abs=0.5)
    assert results["peer, other state"] == pytest.approx((58.0, 0.3, 41.7), abs=0.5)
    assert results["peer, other state"][1] < 0.5
    assert results["peer, random state"][1] < 0.5
    assert [sum(outcome) for outcome in results.values()] == pytest.approx([100] * 3)


def test_without_xi_peers_change_nothing():
    assert len(set(simulate(seed=1, trials=1000, xi=0.0).values())) == 1


def test_the_table_shows_both_figures_and_the_caveat():
    *_, row, caveat = table({"baseline": (50.0, 10.0, 40.0)}).splitlines()
    assert row.split() == ["baseline", "50.0%", "10.0%", "40.0%", "54.6%", "5.6%", "39.8%"]
    assert "protocol is inferred" in caveat
