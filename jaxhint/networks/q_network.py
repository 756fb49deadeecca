"""DQN's action values for vector observations.

The layers are so small that, vmapped over members, their speed on a CPU depends on layout and on
the number of kernels launched. Hence one sample a column, and a single array a layer.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.envs.base import Observation
from jaxhint.networks.policy import Policy, as_vectors
from jaxhint.plugins import call_plugin

_TEMPERATURE = 1e-8


@jax.custom_vjp
def _affine(weights: Array, x: Array) -> Array:
    """W·x + b, where b is the last column of `weights`."""
    return _affine_forward(weights, x)[0]


def _affine_forward(weights: Array, x: Array) -> tuple[Array, tuple[Array, Array]]:
    padded = jnp.pad(x, ((0, 1), (0, 0)), constant_values=1)
    return weights @ padded, (weights, padded)


def _affine_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    weights, padded = saved
    # Left alone, XLA:CPU folds the transpose into the product, which then runs three times slower.
    transposed = jax.lax.optimization_barrier(weights[:, :-1].T)
    return gradient @ padded.T, transposed @ gradient


_affine.defvjp(_affine_forward, _affine_backward)


def _glorot_without_bias(key: Array, outputs: int, inputs: int) -> Array:
    return jnp.pad(nn.initializers.glorot_uniform()(key, (outputs, inputs)), ((0, 0), (0, 1)))


class QNetwork(nn.Module):
    hidden: tuple[int, ...]
    num_actions: int

    @nn.compact
    def __call__(self, observations: Array, dueling: ArrayLike) -> Array:
        """Observations [D, B] to values [A, B].

        `dueling` may be traced: the state's value is always computed, and a plain head ignores it.
        """
        x = observations
        for depth, width in enumerate((*self.hidden, 1 + self.num_actions)):
            weights = self.param(f"layer_{depth}", _glorot_without_bias, width, len(x))
            x = _affine(weights, nn.relu(x) if depth else x)
        value, advantages = x[0], x[1:]
        return advantages + jnp.where(dueling, value - sum(advantages) / self.num_actions, 0)


class GreedyQ(Policy):
    """DQN's network. As a policy, its logits are so far apart that sampling them is greedy."""

    @nn.compact
    def values(self, observations: Observation, dueling: ArrayLike) -> Array:
        """[A, B]."""
        torso = call_plugin(self.network.torso) if self.network.plugins else as_vectors
        return QNetwork(self.network.mlp, self.num_actions, name="q")(
            torso(observations).T, dueling
        )

    def __call__(
        self, carry: Array, observations: Observation, first: Array, hints: Array | None = None
    ) -> tuple[Array, Array, Array]:
        # A dueling head adds the same to every action, which changes no choice.
        q = self.values(observations, False).T.reshape(*first.shape, -1)
        return carry, (q - q.max(-1, keepdims=True)) / _TEMPERATURE, q.max(-1)
