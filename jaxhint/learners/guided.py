"""Q(λ) with a guide as one more action: an option that plays the steps of a decision itself."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.learner import sample
from jaxhint.core.member import Member
from jaxhint.core.models import Agent
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory
from jaxhint.envs.ale import NOOP
from jaxhint.learners.exploration import Bursts
from jaxhint.learners.q_lambda import QLambda, State
from jaxhint.learners.replay import Steps
from jaxhint.networks.guided_q import GuidedQ
from jaxhint.networks.policy import Policy

_LONGEST_LEAD = 400  # decisions
_BURST_SHARE = 0.25  # of bursts are the guide's


class Carry(NamedTuple):
    bursts: Bursts
    memory: Array  # [E, H] the guide's
    lead: Array  # [E] decisions that the guide has yet to make in this episode
    choice: Array  # [E] the decision in force
    age: Array  # [E] its steps so far
    opened: Array  # [E] whether an episode has opened since it was made


class GuidedQLambda(QLambda):
    """The guide must see and answer every step, so a rollout is one decision, held here and not by
    the emulator. It also opens many early episodes, as in jump-start RL."""

    agent: GuidedQ = struct.field(pytree_node=False, default=None)
    guide: Tree = None  # its parameters, which never change

    def guided_by(self, guide: Agent) -> "GuidedQLambda":
        own, actions = self.policy.network, self.policy.num_actions
        network = guide.policy.network.model_copy(update={"torso": own.torso, "mlp": own.mlp})
        agent, prior = GuidedQ(network, actions), np.full(actions, (1 - _BURST_SHARE) / actions)
        return self.replace(
            setup=self.setup._replace(policy=agent.chooser),
            action_prior=np.append(prior, _BURST_SHARE),
            agent=agent,
            guide=guide.params,
        )

    @classmethod
    def repeat(cls, member: Member) -> int:
        return 1

    @property
    def rollout(self) -> int:  # type: ignore[override]
        return self.config.repeat

    def init(self, key: Array, step: TimeStep) -> State:
        memory = self.initial_carry().memory
        advice = self.agent.advise(self.guide, memory, step.observations, step.first[None])[2]
        return super().init(key, step._replace(hints=advice))

    def initial_carry(self) -> Any:
        memory, zeros = self.agent.follower.initial_carry(self.envs), jnp.zeros(self.envs, int)
        return Carry(super().initial_carry(), memory, zeros, zeros, zeros, zeros > 0)

    def act(self, state: State, carry: Any, step: TimeStep, keys: Array) -> Decision:
        inputs = self.guide, carry.memory, step.observations, step.first[None]
        memory, logits, advice = self.agent.advise(*inputs)
        own_keys, guide_keys = jax.vmap(jax.random.split)(keys).T
        carry, follow = carry._replace(opened=carry.opened | step.first), self.agent.num_actions
        # An episode that opens in mid-decision idles until the next.
        held = carry._replace(choice=jnp.where(carry.opened, NOOP, carry.choice))
        seen = step._replace(first=carry.opened, hints=advice)
        carry = jax.lax.cond(
            carry.age[0] == 0, lambda: self._decide(state, carry, seen, own_keys), lambda: held
        )
        actions = jnp.where(carry.choice == follow, sample(guide_keys, logits), carry.choice)
        carry = carry._replace(memory=memory, age=(carry.age + 1) % self.rollout)
        return Decision(actions, carry, (carry.choice, advice))

    def _decide(self, state: State, carry: Carry, step: TimeStep, keys: Array) -> Carry:
        own_keys, lead_keys = jax.vmap(jax.random.split)(keys).T
        own = super().act(state, carry.bursts, step, own_keys)
        chance, length = jax.vmap(lambda key: jax.random.uniform(key, (2,)))(lead_keys).T
        # Leads of all lengths, so that the part of a hint that is right can be built on.
        leads = chance < self.config.hint_share * (1 - step.progress)
        drawn = leads * (4 * (_LONGEST_LEAD / 4) ** jnp.sqrt(length)).astype(int)
        lead = jnp.where(step.first, drawn, carry.lead - 1)
        choice = jnp.where(lead > 0, self.agent.num_actions, own.actions)
        return carry._replace(
            bursts=own.carry, lead=lead, choice=choice, opened=jnp.zeros_like(leads)
        )

    def decision(self, trajectory: Trajectory) -> Steps:
        ended = trajectory.terminated | trajectory.truncated
        within = jnp.cumsum(ended, 0) == ended  # up to the end of the episode that it was made in
        choices, advice = trajectory.extras
        return (
            super()
            .decision(trajectory)
            ._replace(
                actions=choices[0],
                rewards=trajectory.rewards.sum(0, where=within),
                reached=(within & (trajectory.true_rewards > 0)).any(0),
                terminated=(within & trajectory.terminated).any(0),
                truncated=(within & trajectory.truncated).any(0),
                advice=advice[0],
            )
        )

    def policies(self, state: State) -> list[tuple[Policy, Tree]]:
        repeat = np.full(np.shape(self.xi), self.rollout, np.int32)
        parts = {"follower": self.guide, "chooser": self.params(state), "repeat": repeat}
        return [(self.agent, {"params": parts})]
