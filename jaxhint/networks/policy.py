"""The policy P: a torso, an optional GRU, and linear heads for actions and value."""

from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.envs.base import Observation, is_image
from jaxhint.networks.encoder import Encoder, relu_init
from jaxhint.networks.grid import GridTorso
from jaxhint.networks.settings import Network
from jaxhint.networks.sharding import split_batch
from jaxhint.plugins import call_plugin

_FEW_ROWS = 16
_GRID_PARTS = {"direction", "image", "mission"}


def as_vectors(observations: Observation) -> Array:
    """[B, D], from any observations. Whole numbers may be large, and so go in as logarithms."""

    def vector(part: Array) -> Array:
        x = part.reshape(len(part), -1).astype(jnp.float32)
        return jnp.sign(x) * jnp.log1p(jnp.abs(x)) if jnp.issubdtype(part.dtype, jnp.integer) else x

    return jnp.hstack([vector(part) for part in jax.tree.leaves(observations)])


class GRU(nn.Module):
    """A GRU over time that forgets its carry at the start of each episode."""

    width: int

    @nn.compact
    def __call__(
        self, carry: Array, inputs: Array, first: Array, shift: ArrayLike = 0
    ) -> tuple[Array, Array]:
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
        projected = nn.Dense(3 * self.width, name="input")(inputs) + shift
        return jax.lax.scan(step, carry, (projected, first))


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

    @nn.compact
    def __call__(
        self, carry: Array, observations: Observation, first: Array, hints: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """T·E observations, time-major, to the last carry, logits [T, E, A] and values [T, E].

        `carry` is [E, gru], and `first` [T, E] marks the observations that open an episode.
        Encoded `hints` [T, E, D] shift the dense layer, so a fixed one folds into the weights.
        """
        features = critic = self._torso(observations, hints).reshape(*first.shape, -1)
        if self.network.gru:
            gates = self._from_hints("hint_gates", hints, *first.shape, 3 * self.network.gru)
            carry, features = GRU(self.network.gru)(carry, features, first, gates)
            critic = features
        elif not _are_images(observations):
            # In a small MLP the value's gradients would swamp the policy's.
            critic = self._torso(observations).reshape(*first.shape, -1)
        logits = nn.Dense(self.num_actions, kernel_init=nn.initializers.orthogonal(0.01))(features)
        values = nn.Dense(1, kernel_init=nn.initializers.orthogonal())(critic)
        return carry, logits, values[..., 0]

    @nn.nowrap
    def unroll(
        self, params: Any, carry: Any, observations: Observation, first: Array, hints: Any = None
    ) -> tuple[Array, Array, Array]:
        """`apply`, over all of the member's devices."""
        outputs = self.apply(params, carry, split_batch(observations), first, hints)
        return cast(tuple[Array, Array, Array], outputs)

    @nn.nowrap
    def initial_carry(self, count: int) -> Array:
        return jnp.zeros((count, self.network.gru))

    @nn.nowrap
    def initial_params(self, key: Array, observations: Observation, hints: Any = None) -> Any:
        """Random weights, from a batch of examples."""
        one, hint = jax.tree.map(lambda x: x[:1], (observations, hints))
        return self.init(key, self.initial_carry(1), one, jnp.ones((1, 1), bool), hint)

    @nn.nowrap
    def _torso(self, observations: Observation, hints: Array | None = None) -> Array:
        network = self.network
        if network.plugins:
            return call_plugin(network.torso)(observations)
        if isinstance(observations, dict) and observations.keys() == _GRID_PARTS:
            return GridTorso(network.mlp)(observations)
        if not _are_images(observations):
            x = as_vectors(observations)
            for width in network.mlp:
                x = jnp.tanh(nn.Dense(width, kernel_init=relu_init)(x))
            return x
        if observations.shape[3] < observations.shape[1]:
            observations = jnp.moveaxis(observations, 3, 1)
        if jnp.issubdtype(observations.dtype, jnp.floating):
            observations = 255 * observations  # such images run from 0 to 1
        grid = Encoder(network.channels, network.dtype, network.edges)(observations)
        features = WideDense(network.dense)(grid.reshape(len(grid), -1))
        if hints is not None:
            shift = nn.Dense(network.dense, use_bias=False, name="hint")(hints)
            features *= 1 + self._from_hints("hint_gain", hints, *features.shape)
            features += shift.reshape(features.shape)
        return nn.relu(features).astype(jnp.float32)

    @nn.nowrap
    def _from_hints(self, name: str, hints: Array | None, *shape: int) -> Array | int:
        return 0


class SteeredPolicy(Policy):
    """Hints also scale the dense layer, and shift the GRU's gates."""

    @nn.nowrap
    def _from_hints(self, name: str, hints: Any, *shape: int) -> Array | int:
        layer = nn.Dense(shape[-1], use_bias=False, kernel_init=nn.initializers.zeros, name=name)
        return layer(hints).reshape(shape)


def _are_images(observations: Observation) -> bool:
    return not isinstance(observations, dict) and is_image(observations.shape[1:])
