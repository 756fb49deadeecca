"""One step of Adam, for PPO and for supervised fitting alike."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxhint.training.job import Metrics, Tree
from jaxhint.training.population import over_members

_B1, _B2, _EPSILON = 0.9, 0.999, 1e-5
_ADAM = optax.scale_by_adam(_B1, _B2, _EPSILON)

# (network, params, batch) to the loss and its metrics
Loss = Callable[[Any, Tree, Any], tuple[Array, dict[str, Array]]]


class Weights(NamedTuple):
    params: Tree
    moments: Any  # optax.ScaleByAdamState


class StepSize(NamedTuple):
    """Each is [members], and traced, so that schedules and sweeps never recompile."""

    learning_rate: Any
    max_gradient_norm: Any


def with_moments(params: Tree) -> Weights:
    return Weights(params, over_members(len(jax.tree.leaves(params)[0]), _ADAM.init)(params))


@jax.jit(static_argnums=(0, 1), donate_argnums=2)
def descend(
    loss: Loss, network: nn.Module, weights: Weights, size: StepSize, batch: Any
) -> tuple[Weights, dict[str, Array]]:
    """Every member's step on its own batch. The memory of `weights` is reused."""
    differentiate = over_members(len(size.learning_rate), _gradients, loss, network)
    gradients, norm, metrics = differentiate(weights.params, batch)
    # Without the barriers, XLA:CPU copies both moments and computes them twice.
    gradients = jax.lax.optimization_barrier(gradients)
    scale = jnp.where(norm > size.max_gradient_norm, size.max_gradient_norm / norm, 1)
    clipped = jax.vmap(optax.tree.scale)(scale, gradients)
    moments = jax.lax.optimization_barrier(jax.vmap(_ADAM.update)(clipped, weights.moments)[1])
    return Weights(jax.vmap(_move)(weights.params, moments, size.learning_rate), moments), metrics


def mean_metrics(history: Sequence[dict[str, Array]]) -> Metrics:
    """Each member's means over several steps, fetched from the device at once."""
    rows = jax.device_get(history)
    return {name: np.mean([row[name] for row in rows], 0) for name in rows[0]}


def _gradients(
    loss: Loss, network: nn.Module, params: Tree, batch: Any
) -> tuple[Tree, Array, dict[str, Array]]:
    gradients, metrics = jax.grad(loss, argnums=1, has_aux=True)(network, params, batch)
    norm = optax.tree.norm(gradients)
    # The loss marks a member as failed, and after the last step no later loss would show this.
    metrics = {name: jnp.where(jnp.isfinite(norm), x, jnp.nan) for name, x in metrics.items()}
    return gradients, norm, metrics


def _move(params: Tree, moments: Any, learning_rate: Array) -> Tree:
    """Adam's update, with its bias corrections folded into two scalars."""
    rate = learning_rate / (1 - _B1**moments.count)
    unbias = jax.lax.rsqrt(1 - _B2**moments.count)
    return jax.tree.map(
        lambda p, mu, nu: p - rate * mu / (jnp.sqrt(nu) * unbias + _EPSILON),
        params,
        moments.mu,
        moments.nu,
    )
