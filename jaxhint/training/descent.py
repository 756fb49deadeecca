"""One step of Adam, for PPO and for supervised fitting alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import optax
from jax import Array, grad

from jaxhint.training.job import Tree

_ADAM = optax.scale_by_adam(eps=1e-5)

# (network, params, batch) to the loss and its metrics
Loss = Callable[[Any, Tree, Any], tuple[Array, dict[str, Array]]]


class Weights(NamedTuple):
    params: Tree
    moments: optax.OptState


class StepSize(NamedTuple):
    learning_rate: Any  # [] traced, so that schedules and sweeps never recompile
    max_gradient_norm: Any  # []


def with_moments(params: Tree) -> Weights:
    return Weights(params, _ADAM.init(params))


def descend(
    loss: Loss, network: nn.Module, weights: Weights, size: StepSize, batch: Any
) -> tuple[Weights, dict[str, Array]]:
    gradients, metrics = grad(loss, argnums=1, has_aux=True)(network, weights.params, batch)
    clip = optax.clip_by_global_norm(size.max_gradient_norm)
    gradients, _ = clip.update(gradients, optax.EmptyState())
    direction, moments = _ADAM.update(gradients, weights.moments)
    params = optax.tree.add_scale(weights.params, -size.learning_rate, direction)
    return Weights(params, moments), metrics
