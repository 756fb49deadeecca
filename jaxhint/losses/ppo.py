"""Advantages and the clipped PPO objective."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def gae(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    gamma: ArrayLike,
    lambda_: ArrayLike,
) -> Array:
    """Aₜ = δₜ + γλ·Aₜ₊₁ within an episode, where δₜ = rₜ + γ·V(sₜ₊₁) − V(sₜ).

    All arrays are [T, ...]. The flags say that step t ended its episode. `next_values[t]` is the
    value of the state that step t led to, before any reset: a truncated episode bootstraps from
    it, and a terminated one does not.
    """
    chex.assert_equal_shape((rewards, values, next_values, terminated, truncated))
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values
    decays = jnp.where(terminated | truncated, 0, gamma * lambda_)

    def accumulate(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, decay = step
        return (error + decay * later,) * 2

    return jax.lax.scan(accumulate, jnp.zeros_like(errors[0]), (errors, decays), reverse=True)[1]


def ppo_loss(
    logits: Array,
    values: Array,
    actions: Array,
    old_log_probs: Array,
    advantages: Array,
    returns: Array,
    *,
    clip: ArrayLike,
    value_weight: ArrayLike,
    entropy_weight: ArrayLike,
) -> tuple[Array, dict[str, Array]]:
    """−min(ρÂ, clip(ρ, 1 ± ε)·Â) + c₁·(V − G)² − c₂·entropy, averaged, and its diagnostics.

    `logits` is [..., A] and the other arrays are [...]. Â is the advantage, and ρ is the ratio
    of the action's new probability to its old one.
    """
    chex.assert_equal_shape((logits[..., 0], values, actions, old_log_probs, advantages, returns))
    log_policy = jax.nn.log_softmax(logits)
    log_ratio = jnp.take_along_axis(log_policy, actions[..., None], -1)[..., 0] - old_log_probs
    ratio = jnp.exp(log_ratio)
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - clip, 1 + clip) * advantages)
    value_loss = jnp.mean((values - returns) ** 2)
    entropy = -jnp.mean(jnp.sum(jnp.exp(log_policy) * log_policy, -1))
    loss = -gain.mean() + value_weight * value_loss - entropy_weight * entropy
    return loss, {
        "loss": loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": jnp.mean(ratio - 1 - log_ratio),
        "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > clip),
        "explained_variance": explained_variance(values, returns),
    }


def explained_variance(values: Array, returns: Array) -> Array:
    """1 for values that predict the returns, and 0 for a constant; never less than −1."""
    return jnp.maximum(1 - jnp.var(returns - values) / (jnp.var(returns) + 1e-12), -1)
