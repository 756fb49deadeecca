import jax
import numpy as np
import pytest

from jaxhint import losses
from jaxhint.errors import InputError

KEY = jax.random.key(0)
CONFUSION = np.array([[0.7, 0.3, 0.0], [0.1, 0.6, 0.3], [0.0, 0.0, 1.0]])


def test_symmetric_confusion():
    expected = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    np.testing.assert_allclose(losses.symmetric_confusion(3, 0.2), expected)
    with pytest.raises(InputError, match="at least 2 levels"):
        losses.symmetric_confusion(1, 0.2)


def test_labels_follow_their_rows():
    seen = jax.jit(losses.corrupt)(KEY, np.tile(np.uint8([[0], [1], [2]]), 20_000), CONFUSION)
    shares = np.array([np.bincount(row, minlength=3) for row in np.asarray(seen)]) / 20_000
    assert seen.dtype == np.uint8
    np.testing.assert_allclose(shares, CONFUSION, atol=0.01)
    assert not shares[CONFUSION == 0].any()


def test_surrogate_reward_by_hand():
    confusion = np.array([[0.9, 0.1], [0.3, 0.7]])
    surrogate = jax.jit(losses.surrogate_reward)(np.array([1, -1]), np.array([-1, 1]), confusion)
    np.testing.assert_allclose(surrogate, [2, -4 / 3], rtol=1e-6)


def test_surrogate_reward_is_unbiased():
    levels = np.array([-1.0, 0.0, 1.0])
    noisy = jax.jit(losses.corrupt_rewards)(KEY, np.tile(levels, (40_000, 1)), levels, CONFUSION)
    surrogate = jax.jit(losses.surrogate_reward)(noisy, levels, CONFUSION)
    np.testing.assert_allclose(np.mean(noisy, 0), [-0.7, 0.2, 1], atol=0.01)
    np.testing.assert_allclose(np.mean(surrogate, 0), levels, atol=0.015)
