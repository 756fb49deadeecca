import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxhint import losses

KEYS = jax.random.split(jax.random.key(0), 6000)


@pytest.mark.parametrize("mask", [None, np.array([1, 0, 1, 1, 0, 1], bool)])
def test_peers_are_distinct_kept_and_uniform(mask):
    kept = np.arange(4) if mask is None else np.flatnonzero(mask)
    j, k = jax.jit(jax.vmap(lambda key: losses.draw_peers(key, kept[-1] + 1, mask)))(KEYS)
    for i in kept:
        pairs, counts = np.unique(np.stack([j, k], -1)[:, i], axis=0, return_counts=True)
        assert pairs.tolist() == [[a, b] for a in kept for b in kept if len({i, a, b}) == 3]
        np.testing.assert_allclose(counts, 1000, rtol=0.1)


def test_any_evaluation_of_pytrees_sampled_and_exact():
    predictions = {"x": jnp.array([1.0, 2.0, jnp.nan, 3.0])}
    labels, mask = jnp.array([1.0, 0.0, jnp.nan, 2.0]), jnp.array([True, True, False, True])
    arguments = (lambda prediction, label: prediction["x"] * label, predictions, labels, 0.5, mask)
    expected = 7 / 3 - 0.5 * (6 * 3 - 7) / 6
    exact = jax.jit(lambda: losses.exact_correlated_agreement(*arguments))()
    sampled = jax.jit(jax.vmap(lambda key: losses.correlated_agreement(key, *arguments)))(KEYS)
    assert exact == pytest.approx(expected)
    assert sampled.mean() == pytest.approx(expected, abs=0.02)


def test_importing_the_losses_loads_no_emulator():
    script = "import sys, jaxhint.losses; print({'envpool', 'ale_py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
