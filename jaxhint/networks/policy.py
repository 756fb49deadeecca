"""The policy P: a torso, an optional GRU, and linear heads for actions and value."""

from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxhint.networks.encoder import Encoder, relu_init
from jaxhint.networks.patches import Patches
from jaxhint.plugins import call_plugin
from jaxhint.settings import Network

_FEW_ROWS = 16


class Observations(NamedTuple):
    """A batch of B observations: all of `source`, or those that `rows` picks from it."""

    source: Any  # [N, ...]
    rows: Any = None  # [B]
    patches: Patches | None = None  # the same B, where windows are shared

    def gather(self) -> Array:
        return self.source if self.rows is None else self.source[self.rows]

    def encode(self, encoder: Encoder) -> Array:
        return encoder(self.gather() if self.patches is None else self.source, self.patches)


class GRU(nn.Module):
    """A GRU over time that forgets its carry at the start of each episode."""

    width: int

    @nn.compact
    def __call__(self, carry: Array, inputs: Array, first: Array) -> tuple[Array, Array]:
        """carry [E, H], inputs [T, E, D] and first [T, E] to the last carry and [T, E, H]."""
        recurrent = self.param(
            "recurrent", nn.initializers.orthogonal(), (self.width, 3 * self.width)
        )

        def step(carry: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            projected, first = step
            carry = jnp.where(first[:, None], 0, carry)
            x_reset, x_keep, x_new = jnp.split(projected, 3, -1)
            h_reset, h_keep, h_new = jnp.split(carry @ recurrent, 3, -1)
            keep = nn.sigmoid(x_keep + h_keep)
            new = jnp.tanh(x_new + nn.sigmoid(x_reset + h_reset) * h_new)
            return (keep * carry + (1 - keep) * new,) * 2

        # The inputs of all steps go through one product; only the recurrence is scanned.
        return jax.lax.scan(step, carry, (nn.Dense(3 * self.width, name="input")(inputs), first))


class WideDense(nn.Module):
    """The layer that holds most of the weights, stored with one output a row."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", relu_init, (self.width, x.shape[1])).astype(x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        if len(x) > _FEW_ROWS:
            return x @ kernel.T + bias
        # XLA:CPU repacks a product's right side at every call, so that should be the small one.
        keep = jax.lax.optimization_barrier
        return keep(kernel @ keep(x.T)).T + bias


class Policy(nn.Module):
    network: Network
    num_actions: int

    @property
    def convolves(self) -> bool:
        """Whether frames go through `Encoder`, which can share patches."""
        return self.network.torso == "auto"

    @nn.compact
    def __call__(
        self, carry: Array, observations: Observations, first: Array, hints: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """T × E observations, time-major, to the last carry, logits [T, E, A] and values [T, E].

        `carry` is [E, gru], and `first` [T, E] marks the observations that open an episode.
        Encoded `hints` [T, E, D] shift the dense layer, so a fixed one folds into its bias.
        """
        features = critic = self._torso(observations, hints).reshape(*first.shape, -1)
        if self.network.gru:
            carry, features = GRU(self.network.gru)(carry, features, first)
            critic = features
        elif observations.source.ndim == 2:
            # In a small MLP the value's gradients would swamp the policy's.
            critic = self._torso(observations).reshape(*first.shape, -1)
        logits = nn.Dense(self.num_actions, kernel_init=nn.initializers.orthogonal(0.01))(features)
        values = nn.Dense(1, kernel_init=nn.initializers.orthogonal())(critic)
        return carry, logits, values[..., 0]

    @nn.nowrap
    def unroll(self, params: Any, *inputs: Any) -> tuple[Array, Array, Array]:
        """`apply`, with its result's type."""
        return cast(tuple[Array, Array, Array], self.apply(params, *inputs))

    @nn.nowrap
    def _torso(self, observations: Observations, hints: Array | None = None) -> Array:
        if self.network.torso != "auto":
            return call_plugin(self.network.torso)(observations.gather())
        if observations.source.ndim == 2:
            x = observations.gather()
            for width in self.network.mlp:
                x = jnp.tanh(nn.Dense(width, kernel_init=relu_init)(x))
            return x
        network = self.network
        grid = observations.encode(Encoder(network.channels, network.dtype, network.edges))
        features = WideDense(network.dense)(grid.reshape(len(grid), -1))
        if hints is not None:
            shift = nn.Dense(network.dense, use_bias=False, name="hint")(hints)
            features += shift.reshape(features.shape)
        return nn.relu(features).astype(jnp.float32)
