import jax.numpy as jnp
import numpy as np
import pytest

from jaxhint.losses import gae, hint_reward, ppo_loss, released_potential

NEVER, MIDDLE = jnp.zeros(3, bool), jnp.array([False, True, False])
REWARDS = jnp.array([1.0, 2.0, 3.0])


def test_a_large_value_after_a_reset_does_not_leak_back():
    values, following = jnp.array([0.0, 1.0, 1000.0]), jnp.array([1.0, 1000.0, 10.0])
    advantages = gae(REWARDS, values, following, MIDDLE, NEVER, 0.5, 0.5)
    np.testing.assert_allclose(advantages, [1.5 + 0.25 * 1, 2 - 1, 3 + 5 - 1000])


def test_a_time_out_bootstraps_from_the_final_observation():
    values, following = jnp.array([0.0, 1.0, 1000.0]), jnp.array([1.0, 8.0, 10.0])
    advantages = gae(REWARDS, values, following, NEVER, MIDDLE, 0.5, 0.5)
    np.testing.assert_allclose(advantages, [1.5 + 0.25 * 5, 2 + 4 - 1, 3 + 5 - 1000])


def test_lambda_one_gives_bootstrapped_returns():
    values, following = jnp.array([7.0, -3.0, 5.0]), jnp.array([-3.0, 5.0, 8.0])
    returns = values + gae(REWARDS, values, following, NEVER, NEVER, 0.5, 1.0)
    np.testing.assert_allclose(returns, [1 + 0.5 * 5.5, 2 + 0.5 * 7, 3 + 0.5 * 8])


def test_the_loss_by_hand():
    # Ratios 2 and 0.5, for advantages 1 and −1: both are clipped.
    loss, metrics = ppo_loss(
        jnp.zeros((2, 2)),
        values=jnp.array([1.0, 0.0]),
        actions=jnp.array([0, 1]),
        old_log_probs=jnp.log(jnp.array([0.25, 1.0])),
        advantages=jnp.array([1.0, -1.0]),
        returns=jnp.array([3.0, 0.0]),
        clip=0.2,
        value_weight=0.5,
        entropy_weight=0.1,
    )
    assert loss == pytest.approx(-(1.2 - 0.8) / 2 + 0.5 * 2 - 0.1 * np.log(2))
    assert metrics["kl"] == pytest.approx(0.25)


def test_hint_rewards_by_hand():
    np.testing.assert_allclose(
        hint_reward(jnp.array([0.25, 1]), jnp.array([1, 0.5]), 0.5), [0.25, -0.75]
    )
    np.testing.assert_allclose(released_potential(jnp.array([0, 0.2, 0.5, 1])), [-1, -0.75, 0, 1])
