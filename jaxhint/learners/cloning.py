"""Behavioural cloning, plain or with the peer loss. It learns from batches, and never plays."""

from typing import Annotated, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array
from pydantic import Field

from jaxhint.core.job import Tree
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member
from jaxhint.core.optimizer import Prediction, Scalars, Weights
from jaxhint.core.supervised import MAX_GRADIENT_NORM
from jaxhint.core.trajectory import TimeStep
from jaxhint.envs.base import Observation, Spec
from jaxhint.losses import exact_peer_bc_loss, peer_bc_loss
from jaxhint.networks.policy import Policy
from jaxhint.schema import Count, Real, Record, Traced, Weight, Whole


class CloningConfig(Record):
    demonstrations: str | None = None
    """An `.npz` file or a Minari dataset; unset means that a PPO expert is trained and recorded."""
    lossy_frames: bool = False
    """Accept a Minari dataset whose frames were stored as JPEG."""
    expert: str | None = None
    """A saved policy to use as the expert, instead of training one."""
    expert_score: Real | None = None
    """The expert stops training once its recent episodes average this score."""
    expert_steps: Count = 2_000_000
    """The expert stops training here at the latest."""
    episodes: Count = 100
    """Episodes of the expert to record."""
    batch: Annotated[Whole, Field(ge=3, le=65536)] = 128
    """Samples in an update; a peer term needs three."""
    learning_rate: Traced[Weight] = 1e-4
    """Adam's step size."""
    rounds: Count = 10
    """DAgger's rounds of collecting and fitting."""
    peer: Literal["sampled", "exact"] = "sampled"
    """Draw peers at random, or take the peer term's expectation over the batch."""


class Batch(NamedTuple):
    observations: Observation  # [T·E, ...]
    first: Array  # [T, E]
    actions: Array  # [T·E]
    key: Array  # draws the peers


def imitation_loss(
    policy: Policy, params: Tree, batch: Batch, xi: Array, exact: bool = False
) -> tuple[Array, Scalars, Prediction]:
    carry = policy.initial_carry(batch.first.shape[1])
    _, logits, values = policy.unroll(params, carry, batch.observations, batch.first)
    labelled = logits.reshape(-1, policy.num_actions), batch.actions
    loss = exact_peer_bc_loss(*labelled, xi) if exact else peer_bc_loss(batch.key, *labelled, xi)
    return loss, {}, Prediction(params, batch.observations, *labelled[::-1], values.ravel())


class Cloning(Learner):
    Config = CloningConfig
    table = "cloning"
    reads = ("network", "initial_policy", "ppo")  # the last for its expert
    envs = rollout = 1

    @classmethod
    def make_policy(cls, member: Member, spec: Spec) -> Policy:
        # Batches are single steps, which leave a GRU nothing to remember.
        return Policy(member.settings.network.model_copy(update={"gru": 0}), spec.num_actions)

    def init(self, key: Array, step: TimeStep) -> Weights:
        return self.optimizer.init(self.policy.initial_params(key, step.observations))

    def fit(self, state: Weights, batch: Batch, progress: Array) -> tuple[Weights, Scalars]:
        """A step of a learning rate that falls linearly to 0."""
        exact, rate = (
            self.config.peer == "exact",
            self.config.learning_rate * jnp.subtract(1, progress),
        )
        return self.optimizer.step(
            lambda params: imitation_loss(self.policy, params, batch, self.xi, exact),
            state,
            rate,
            MAX_GRADIENT_NORM,
        )

    def memory(self, batch: int | None = None) -> int:
        return super().memory(self.config.batch)
