"""A population of policies choosing actions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint.networks.policy import Observations, Policy
from jaxhint.training.episodes import Act, evaluate
from jaxhint.training.job import Evaluation, Tree
from jaxhint.training.member import Member, keys, stack
from jaxhint.training.population import ObservationSet, over_members, to_devices


class Decision(NamedTuple):
    carry: Array  # [E, gru] after this step
    actions: Array  # [E]
    log_probs: Array  # [E]
    values: Array  # [E]


def _decide(
    policy: Policy,
    params: Tree,
    key: Array,
    step: Array,
    carry: Array,
    observations: Observations,
    first: Array,
    hints: Array | None,
) -> Decision:
    carry, logits, values = policy.unroll(params, carry, observations, first[None], hints)
    actions = jax.random.categorical(jax.random.fold_in(key, step), logits[0])
    log_probs = jnp.take_along_axis(jax.nn.log_softmax(logits[0]), actions[:, None], 1)[:, 0]
    return Decision(carry, actions, log_probs, values[0])


@jax.jit(static_argnums=0)
def initialise(policy: Policy, key: Array, observation: Array, hint: Array | None) -> Tree:
    carry, first = jnp.zeros((1, policy.network.gru)), jnp.ones((1, 1), bool)
    return policy.init(key, carry, Observations(observation[None]), first, hint)


def initial_params(
    policy: Policy,
    members: Sequence[Member],
    observation: np.ndarray,
    hint: np.ndarray | None = None,
) -> Tree:
    """Random weights for each member. `observation` and `hint` are examples."""
    # One at a time: a batched QR waits on XLA:CPU's own threads, so two at once can deadlock.
    return to_devices(
        stack(members, lambda m: initialise(policy, keys([m], "weights")[0], observation, hint))
    )


class Actor:
    """Samples actions for `count` environments of each member, and keeps their GRU carries.

    `views` [members, 1, ...] is a mask over what each member sees, for co-training.
    """

    def __init__(
        self, policy: Policy, keys: np.ndarray, count: int, views: np.ndarray | None = None
    ) -> None:
        self._decide = over_members(len(keys), _decide, policy)
        self._keys = to_devices(keys)
        self._convolved = policy.convolves
        self._views = views
        self.shape = len(keys), count
        self.carry = to_devices(np.zeros((*self.shape, policy.network.gru), np.float32))
        self.step = np.zeros(len(keys), np.uint32)
        self.hints: np.ndarray | None = None  # [members, count, D], for a policy that reads them

    def see(self, observations: np.ndarray) -> ObservationSet:
        """Observations [members, N, ...] as the members see them."""
        seen = observations if self._views is None else observations * self._views
        return ObservationSet(seen, self._convolved)

    def consider(self, params: Tree, observations: np.ndarray, first: np.ndarray) -> Decision:
        """What the members would do with the pool's observations. Nothing changes."""
        seen = self.see(observations.reshape(*self.shape, *observations.shape[1:])).all()
        first = first.reshape(self.shape)
        return self._decide(params, self._keys, self.step, self.carry, seen, first, self.hints)

    def act(self, params: Tree, observations: np.ndarray, first: np.ndarray) -> Decision:
        decision = self.consider(params, observations, first)
        self.carry, self.step = decision.carry, self.step + 1
        return decision

    def bound_to(self, params: Tree) -> Act:
        return lambda *seen: np.asarray(self.act(params, *seen).actions).ravel()


def evaluate_policy(
    policy: Policy,
    params: Tree,
    members: Sequence[Member],
    views: np.ndarray | None = None,
    **options: Any,
) -> Evaluation:
    """`episodes.evaluate`, with sampled actions."""
    streams = keys(members, "evaluation actions")
    return evaluate(
        members, lambda count: Actor(policy, streams, count, views).bound_to(params), **options
    )
