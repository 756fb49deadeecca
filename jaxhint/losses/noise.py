"""Discrete noise, and its inverse. `confusion[i, j]` is the chance that level i is seen as j."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.errors import InputError


def symmetric_confusion(num_levels: int, rate: ArrayLike) -> Array:
    """The matrix that, with chance `rate`, swaps a level for one of the others, all alike."""
    if num_levels < 2:
        raise InputError(f"noise needs at least 2 levels, not {num_levels}")
    return jnp.where(jnp.eye(num_levels, dtype=bool), 1.0 - rate, rate / (num_levels - 1))


def corrupt(key: Array, labels: Array, confusion: Array) -> Array:
    """Redraw each integer label [...] from its row of `confusion` [L, L]."""
    labels, confusion = jnp.asarray(labels), jnp.asarray(confusion)
    chex.assert_type(labels, int)
    chex.assert_shape(confusion, (len(confusion),) * 2)
    thresholds = jnp.cumsum(confusion[:, :-1], axis=1)[labels]
    return (jax.random.uniform(key, (*labels.shape, 1)) >= thresholds).sum(-1, dtype=labels.dtype)


def nearest_level(rewards: Array, levels: Array) -> Array:
    """The index into `levels` [L] of each reward [...]."""
    return jnp.abs(jnp.asarray(rewards)[..., None] - jnp.asarray(levels)).argmin(-1)


def corrupt_rewards(key: Array, rewards: Array, levels: Array, confusion: Array) -> Array:
    """`corrupt` for rewards [...] that take the values in `levels` [L]."""
    levels, confusion = jnp.asarray(levels), jnp.asarray(confusion)
    chex.assert_shape(confusion, levels.shape * 2)
    return levels[corrupt(key, nearest_level(rewards, levels), confusion)]


def surrogate_reward(rewards: Array, levels: Array, confusion: Array) -> Array:
    """(C⁻¹·levels)ᵢ for each noisy reward [...] at level i (Wang, Liu and Li, 2020).

    Its expectation is the clean reward. `confusion` C must be invertible.
    """
    levels, confusion = jnp.asarray(levels), jnp.asarray(confusion)
    chex.assert_shape(confusion, levels.shape * 2)
    # Cramer's rule: up to three levels, `det` is plain arithmetic, where `solve` would call LAPACK.
    replaced = jnp.where(jnp.eye(len(levels), dtype=bool)[:, None], levels[:, None], confusion)
    surrogates = jnp.linalg.det(replaced) / jnp.linalg.det(confusion)
    return surrogates[nearest_level(rewards, levels)]
