"""PeerRL and PeerBC (Wang, Guo, Zhu and Liu, 2021). Masks work as in `agreement`."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.losses.agreement import (
    agreement,
    blank_padding,
    correlated_agreement,
    draw_peers,
    exact_correlated_agreement,
    kept_samples,
    masked_mean,
    peer_term,
)

# Subtracting a cross-entropy would pay without limit for driving a probability to 0. This floor,
# the released code's, caps the peer term at 18.4, and its gradient fades on the way there.
PROBABILITY_FLOOR = 1e-8


def peer_reward(key: Array, rewards: Array, xi: ArrayLike, mask: Array | None = None) -> Array:
    """rᵢ − ξ·rₖ, with k ≠ i drawn afresh for each i: [B] to [B]. Padding is returned unchanged."""
    rewards = jnp.asarray(rewards)
    chex.assert_rank(rewards, 1)
    kept = kept_samples(rewards, mask, at_least=2)
    peers, _ = draw_peers(key, len(kept), None if mask is None else kept)
    return rewards - xi * jnp.where(kept & (kept.sum() >= 2), rewards[peers], 0)


def exact_peer_reward(rewards: Array, xi: ArrayLike, mask: Array | None = None) -> Array:
    """The expectation of `peer_reward`: rᵢ − ξ times the mean of the other rewards."""
    rewards = jnp.asarray(rewards)
    chex.assert_rank(rewards, 1)
    kept = kept_samples(rewards, mask, at_least=2)
    others = (rewards.sum(where=kept) - rewards) / jnp.maximum(kept.sum() - 1, 1)
    return rewards - xi * jnp.where(kept, others, 0)


def peer_bc_loss(
    key: Array, logits: Array, actions: Array, xi: ArrayLike, mask: Array | None = None
) -> Array:
    """The mean over i of −log π(aᵢ | sᵢ) + ξ·log(π(aₖ | sⱼ) + 10⁻⁸), where i, j and k all differ.

    `logits` is [B, A] and `actions` is integer [B].
    """
    own, peer, actions = _cross_entropies(logits, actions, mask)
    return agreement(_pick, own, actions, mask) - xi * peer_term(key, _pick, peer, actions, mask)


def exact_peer_bc_loss(
    logits: Array, actions: Array, xi: ArrayLike, mask: Array | None = None
) -> Array:
    """The expectation of `peer_bc_loss`. Counting the actions makes it O(B·A), not O(B²)."""
    own, peer, actions = _cross_entropies(logits, actions, mask)
    kept = kept_samples(actions, mask, at_least=3)
    taken = jax.nn.one_hot(actions, own.shape[1]) * kept[:, None]
    others_share = (taken.sum(0) - taken) / jnp.maximum(kept.sum() - 1, 1)
    expected = masked_mean((others_share * peer).sum(1), kept & (kept.sum() >= 3))
    return agreement(_pick, own, actions, mask) - xi * expected


def peer_td_loss(
    key: Array,
    values: Array,
    rewards: Array,
    bootstraps: Array,
    xi: ArrayLike,
    mask: Array | None = None,
) -> Array:
    """The mean over i of ½(rᵢ + bᵢ − qᵢ)² − ξ·½(rₖ + bⱼ − qⱼ)², where i, j and k all differ.

    All arrays are [B]. `values` q is Q(s, a), and `bootstraps` b is γ·V(next s), or 0 where the
    episode terminated; no gradient flows into it. The loss has a minimum only for ξ < 1.
    """
    implied = _implied_rewards(values, bootstraps)
    return correlated_agreement(key, _half_square, implied, jnp.asarray(rewards), xi, mask)


def exact_peer_td_loss(
    values: Array, rewards: Array, bootstraps: Array, xi: ArrayLike, mask: Array | None = None
) -> Array:
    """The expectation of `peer_td_loss`."""
    implied = _implied_rewards(values, bootstraps)
    return exact_correlated_agreement(_half_square, implied, jnp.asarray(rewards), xi, mask)


def _cross_entropies(
    logits: Array, actions: Array, mask: Array | None
) -> tuple[Array, Array, Array]:
    """Every action's cross-entropy [B, A], plain and floored, and the actions as an array."""
    logits, actions = jnp.asarray(logits), jnp.asarray(actions)
    chex.assert_rank((logits, actions), (2, 1))
    chex.assert_type(actions, int)
    logits = blank_padding(logits, kept_samples((logits, actions), mask, at_least=3))
    # Half precision cannot hold the floor.
    log_policy = jax.nn.log_softmax(logits.astype(jnp.promote_types(logits.dtype, jnp.float32)))
    return -log_policy, -jnp.log(jnp.exp(log_policy) + PROBABILITY_FLOOR), actions


def _pick(cross_entropies: Array, action: Array) -> Array:
    # Plain indexing would clamp an action that does not exist; this makes the loss NaN.
    return cross_entropies.at[action].get(mode="fill", wrap_negative_indices=False)


def _implied_rewards(values: Array, bootstraps: Array) -> Array:
    values, bootstraps = jnp.asarray(values), jnp.asarray(bootstraps)
    chex.assert_rank((values, bootstraps), 1)
    return values - jax.lax.stop_gradient(bootstraps)


def _half_square(implied: Array, reward: Array) -> Array:
    chex.assert_rank(reward, 0)
    return 0.5 * (reward - implied) ** 2
