"""Q(λ) whose episodes are often opened by another policy, as in jump-start RL."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.learner import sample
from jaxhint.core.trajectory import Decision, TimeStep
from jaxhint.learners.exploration import Bursts
from jaxhint.learners.q_lambda import QLambda, State
from jaxhint.networks.policy import Policy

_LONGEST_LEAD = 400  # decisions


class Carry(NamedTuple):
    bursts: Bursts
    memory: Array  # [E, H] the guide's
    lead: Array  # [E] decisions that the guide has yet to make in this episode


class GuidedQLambda(QLambda):
    """The guide only fills the replay. What is learned, and saved, does not need it."""

    guide: Policy = struct.field(pytree_node=False, default=None)
    guide_params: Tree = None

    def initial_carry(self) -> Any:
        memory = self.guide.initial_carry(self.envs)
        return Carry(super().initial_carry(), memory, jnp.zeros(self.envs, int))

    def act(self, state: State, carry: Any, step: TimeStep, keys: Array) -> Decision:
        inputs = carry.memory, step.observations[:, -1:], step.first[None]
        memory, (logits,), _ = self.guide.unroll(self.guide_params, *inputs)
        own_keys, guide_keys, lead_keys = jax.vmap(lambda key: jax.random.split(key, 3))(keys).T
        own = super().act(state, carry.bursts, step, own_keys)
        chance, length = jax.vmap(lambda key: jax.random.uniform(key, (2,)))(lead_keys).T
        # Leads of all lengths, so that the part of a hint that is right can be built on.
        leads = chance < self.config.hint_share * (1 - step.progress)
        drawn = leads * (4 * (_LONGEST_LEAD / 4) ** jnp.sqrt(length)).astype(int)
        lead = jnp.where(step.first, drawn, carry.lead - 1)
        actions = jnp.where(lead > 0, sample(guide_keys, logits), own.actions)
        return Decision(actions, Carry(own.carry, memory, lead))
