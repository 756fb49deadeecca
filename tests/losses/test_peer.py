import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxhint import losses
from jaxhint.errors import InputError

KEY = jax.random.key(0)
LOGITS = np.log(np.float32([[0.5, 0.5], [0.25, 0.75], [0.8, 0.2]]))
ACTIONS = np.array([0, 1, 0])
CROSS_ENTROPY = -np.log(0.5 * 0.75 * 0.8) / 3

sampled_bc, exact_bc = jax.jit(losses.peer_bc_loss), jax.jit(losses.exact_peer_bc_loss)
both_bc_losses = pytest.mark.parametrize(
    "loss", [lambda *arguments: sampled_bc(KEY, *arguments), exact_bc], ids=["sampled", "exact"]
)


def mean_over_draws(function, *arguments):
    draws = jax.jit(jax.vmap(lambda key: function(key, *arguments)))
    return np.mean(draws(jax.random.split(KEY, 8000)), axis=0)


def test_peer_reward_by_hand():
    reward = jax.jit(losses.peer_reward)
    np.testing.assert_array_equal(reward(KEY, np.array([1.0, -1.0]), 0.5), [1.5, -1.5])
    np.testing.assert_array_equal(reward(KEY, np.array([1.0, -1.0]), 0.0), [1, -1])
    padded = np.array([1.0, 99.0, 4.0])
    np.testing.assert_array_equal(reward(KEY, padded, 0.5, padded < 9), [-1, 99, 3.5])
    np.testing.assert_array_equal(reward(KEY, padded, 0.5, padded < 2), padded)


def test_sampled_and_exact_peer_rewards_agree():
    arguments = (np.array([1.0, 9.0, 0.0, 2.0]), 0.5, np.array([True, False, True, True]))
    expected = [0.5, 9, -0.75, 1.75]
    np.testing.assert_allclose(jax.jit(losses.exact_peer_reward)(*arguments), expected)
    np.testing.assert_allclose(mean_over_draws(losses.peer_reward, *arguments), expected, atol=0.02)


@pytest.mark.parametrize("xi", [0.3, 1.0])
def test_expected_peer_reward_is_the_clean_one_scaled_plus_a_constant(xi):
    e_minus, e_plus, levels = 0.1, 0.3, np.array([-1.0, 1.0])
    confusion = np.array([[1 - e_minus, e_minus], [e_plus, 1 - e_plus]])
    clean = np.repeat(levels, [30_000, 70_000])
    noisy = jax.jit(losses.corrupt_rewards)(KEY, clean, levels, confusion)
    peer = np.asarray(jax.jit(losses.peer_reward)(jax.random.key(1), noisy, xi))
    offset = (1 - xi) * (e_minus - e_plus)  # cancels at ξ = 1
    expected = (1 - e_plus - e_minus) * (levels - xi * clean.mean()) + offset
    np.testing.assert_allclose([peer[clean == r].mean() for r in levels], expected, atol=0.02)


@both_bc_losses
def test_bc_without_peers_is_cross_entropy(loss):
    assert loss(LOGITS, ACTIONS, 0.0) == pytest.approx(CROSS_ENTROPY)


def test_sampled_and_exact_bc_losses_agree():
    expected = CROSS_ENTROPY + 0.5 * np.log([0.5, 0.5, 0.25, 0.25, 0.8, 0.2]).mean()
    assert exact_bc(LOGITS, ACTIONS, 0.5) == pytest.approx(expected, abs=1e-6)
    assert mean_over_draws(sampled_bc, LOGITS, ACTIONS, 0.5) == pytest.approx(expected, abs=0.005)


@both_bc_losses
def test_padding_reaches_neither_the_loss_nor_its_gradient(loss):
    value_and_grad = jax.jit(jax.value_and_grad(loss))
    actions, mask = np.array([0, 1, 0, -7]), np.arange(4) < 3
    clean = value_and_grad(np.vstack([LOGITS, [0, 0]]), actions.clip(0), 0.5, mask)
    padded = np.vstack([LOGITS, [np.nan, np.inf]])
    jax.tree.map(np.testing.assert_array_equal, value_and_grad(padded, actions, 0.5, mask), clean)
    two_kept, _ = value_and_grad(padded, actions, 0.5, np.arange(4) < 2)
    assert two_kept == pytest.approx(-np.log(0.5 * 0.75) / 2)
    none_kept, gradient = value_and_grad(padded, actions, 0.5, np.zeros(4, bool))
    assert none_kept == 0 and not gradient.any()


@both_bc_losses
@pytest.mark.parametrize("low", [-1e4, -1e30, -np.inf])
def test_extreme_logits_meet_the_floor(loss, low):
    logits = np.where(np.eye(3, dtype=bool), 1e4, low)
    value, gradient = jax.value_and_grad(loss)(logits, np.arange(3), 1.0)
    assert value == pytest.approx(np.log(1e-8))
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


def test_a_confidently_wrong_action_keeps_its_gradient():
    logits = np.tile(np.float16([6e4, -6e4]), (3, 1))
    value, gradient = jax.value_and_grad(exact_bc)(logits, np.ones(3, int), 1.0)
    assert value == pytest.approx(12e4 + np.log(1e-8))
    np.testing.assert_allclose(gradient, [[1 / 3, -1 / 3]] * 3, atol=1e-3)


def test_td_loss_by_hand():
    values, rewards, bootstraps = np.array([[2.0, 1.0, 0.0], [1.0, -1.0, 1.0], [1.0, 1.0, -2.0]])
    plain, peer = (0 + 1 + 1) / 6, (4 + 0 + 1 + 1 + 1 + 9) / 12
    arguments = (values, rewards, bootstraps, 0.5)
    exact = jax.jit(jax.value_and_grad(losses.exact_peer_td_loss, (0, 2)))
    value, (value_gradient, bootstrap_gradient) = exact(*arguments)
    assert value == pytest.approx(plain - 0.5 * peer)
    np.testing.assert_allclose(value_gradient, [-1 / 6, 1 / 2, 0], atol=1e-6)
    assert not bootstrap_gradient.any()
    assert mean_over_draws(losses.peer_td_loss, *arguments) == pytest.approx(-1 / 3, abs=0.02)
    assert jax.jit(losses.peer_td_loss)(KEY, *arguments[:3], 0.0) == pytest.approx(plain)


def test_a_batch_too_small_for_a_peer_is_refused():
    with pytest.raises(InputError, match="at least 2, not 1"):
        losses.peer_reward(KEY, np.ones(1), 0.2)
    with pytest.raises(InputError, match="at least 3, not 2"):
        sampled_bc(KEY, LOGITS[:2], ACTIONS[:2], 0.2)
    with pytest.raises(InputError, match="at least 3, not 2"):
        losses.exact_peer_td_loss(*np.ones((3, 2)), 0.2)


def test_peer_bc_recovers_a_policy_that_plain_bc_gets_wrong():
    # The right action is the state's number, but 60% of the 1s are recorded as 0.
    states = np.arange(2000) % 2
    actions = jax.jit(losses.corrupt)(KEY, states, np.array([[0.95, 0.05], [0.6, 0.4]]))

    def clone(xi):
        def descend(table, key):
            gradient = jax.grad(lambda t: losses.peer_bc_loss(key, t[states], actions, xi))(table)
            return table - gradient, None

        return jax.lax.scan(descend, jnp.zeros((2, 2)), jax.random.split(KEY, 100))[0].argmax(1)

    assert jax.jit(jax.vmap(clone))(np.array([0.0, 0.7])).tolist() == [[0, 0], [0, 1]]
