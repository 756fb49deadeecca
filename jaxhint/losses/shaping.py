"""Rewards from hints."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def hint_reward(previous_potential: Array, potential: Array, gamma: ArrayLike) -> Array:
    """γ·Φₜ − Φₜ₋₁, where Φₜ is the relevance R(l, a₁..ₜ) of the actions so far to the hint.

    Both potentials have the same shape, which is also the result's.
    """
    previous_potential, potential = jnp.asarray(previous_potential), jnp.asarray(potential)
    chex.assert_equal_shape((previous_potential, potential))
    return gamma * potential - previous_potential


def released_potential(probability: Array) -> Array:
    """(p − q) / max(p, q) with q = 1 − p: the released code's potential, in [−1, 1]."""
    return (2 * probability - 1) / jnp.maximum(probability, 1 - probability)
