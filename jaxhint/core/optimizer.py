"""One step of gradient descent, for every learner and for supervised fitting."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxhint.core.job import Tree
from jaxhint.plugins import call_plugin, is_plugin

_B1, _B2 = 0.9, 0.999

Scalars = dict[str, Array]


class Weights(NamedTuple):
    params: Tree
    optimizer: optax.OptState


class Prediction(NamedTuple):
    """What a learner's network made of a batch of B samples, as an auxiliary loss sees it."""

    params: Tree
    observations: Any  # [B, ...]
    actions: Array  # [B] those that were taken
    logits: Array  # [B, A]; a Q-learner's action values
    values: Array  # [B]


def adam(learning_rate: ArrayLike, epsilon: float = 1e-5) -> optax.GradientTransformation:
    """`optax.adam`, arranged so that XLA:CPU updates each moment once, and in place."""
    moments = optax.scale_by_adam(_B1, _B2)

    def update(gradients: Tree, state: Any, params: Tree = None) -> tuple[Tree, Any]:
        state = jax.lax.optimization_barrier(moments.update(gradients, state)[1])
        rate, unbias = learning_rate / (1 - _B1**state.count), jax.lax.rsqrt(1 - _B2**state.count)
        steps = jax.tree.map(lambda m, v: -rate * m / (jnp.sqrt(v) * unbias + epsilon), *state[1:])
        return steps, state

    return optax.GradientTransformation(moments.init, update)


class Optimizer(NamedTuple):
    """The user's optimiser and auxiliary losses, by name, or plain Adam."""

    name: str = "adam"
    auxiliary_losses: tuple[str, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    epsilon: float = 1e-5

    def _transformation(self, learning_rate: ArrayLike) -> optax.GradientTransformation:
        if is_plugin(self.name):
            return call_plugin(self.name, learning_rate, options=self.options)
        return adam(learning_rate, self.epsilon)

    def init(self, params: Tree) -> Weights:
        return Weights(params, self._transformation(jnp.zeros(())).init(params))

    def step(
        self,
        loss: Callable[[Tree], tuple[Array, Scalars, Prediction | None]],
        weights: Weights,
        learning_rate: ArrayLike,
        max_gradient_norm: ArrayLike | None = None,
    ) -> tuple[Weights, Scalars]:
        """Descend `loss(params)`, which also returns metrics and what the network predicted."""

        def total(params: Tree) -> tuple[Array, Scalars]:
            value, metrics, prediction = loss(params)
            terms = {
                name.partition(":")[2]: call_plugin(name, prediction, options=self.options)
                for name in self.auxiliary_losses
            }
            return value + sum(terms.values()), {"loss": value, **metrics, **terms}

        gradients, metrics = jax.grad(total, has_aux=True)(weights.params)
        # Without the barrier, XLA:CPU computes a gradient again for each of its uses.
        gradients = jax.lax.optimization_barrier(gradients)
        # Unclipped networks are small, and for them one reduction beats one for each leaf.
        norm = optax.tree.norm(
            ravel_pytree(gradients)[0] if max_gradient_norm is None else gradients
        )
        # The loss marks a member as failed, and after the last step no later loss would show this.
        metrics["loss"] = jnp.where(jnp.isfinite(norm), metrics["loss"], jnp.nan)
        metrics |= {"gradient_norm": norm, "learning_rate": jnp.float32(learning_rate)}
        if max_gradient_norm is not None:
            scale = jnp.where(norm > max_gradient_norm, max_gradient_norm / norm, 1)
            gradients = optax.tree.scale(scale, gradients)
        steps, state = self._transformation(learning_rate).update(gradients, *weights[::-1])
        return Weights(optax.apply_updates(weights.params, steps), state), metrics
