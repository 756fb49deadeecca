"""PPO, recurrent or feed-forward."""

import math
from typing import Annotated, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from jaxhint.core.job import Tree
from jaxhint.core.learner import Learner, Update, sample
from jaxhint.core.member import Member
from jaxhint.core.optimizer import Prediction, Scalars, Weights
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory
from jaxhint.envs.base import Observation, Spec
from jaxhint.errors import InputError
from jaxhint.losses.ppo import gae, ppo_loss
from jaxhint.schema import Count, Fraction, Positive, Record, Traced, Weight


class PPOConfig(Record):
    envs: Annotated[Count, Field(le=4096)] = 8
    """Environments for each member."""
    rollout: Annotated[Count, Field(le=65536)] = 32
    """Steps of each environment between updates."""
    epochs: Count = 4
    """Passes over a rollout."""
    minibatches: Count = 4
    """Gradient steps in a pass."""
    learning_rate: Traced[Weight] = 7e-4
    """Adam's step size."""
    anneal: bool = False
    """Lower the learning rate linearly to 0 at `steps`."""
    gamma: Traced[Fraction] = 0.99
    """Discount, for returns and for the hint reward."""
    gae_lambda: Traced[Fraction] = 0.95
    """GAE's λ; 1 gives bootstrapped returns."""
    clip: Traced[Positive] = 0.2
    """Clipping range of the probability ratio."""
    value_weight: Traced[Weight] = 0.5
    """Weight of the squared value error."""
    entropy_weight: Traced[Weight] = 0.01
    """Weight of the entropy bonus."""
    max_gradient_norm: Traced[Positive] = 0.5
    """Gradients are clipped to this global norm."""


class Samples(NamedTuple):
    """Each field is [T·E, ...], time-major."""

    observations: Observation
    first: Array
    hints: Array | None
    carries: Array  # before the observation
    actions: Array
    log_probs: Array
    advantages: Array
    returns: Array


class Prepared(NamedTuple):
    samples: Samples
    minibatches: Array  # [epochs · minibatches, L, B]: each is B sequences of L samples in a row
    learning_rate: Array


class PPO(Learner):
    Config = PPOConfig
    table = "ppo"

    @classmethod
    def create(cls, member: Member, spec: Spec, xi: float = 0.0) -> Self:
        learner = super().create(member, spec, xi)
        learner.sequence_length()
        return learner

    def init(self, key: Array, step: TimeStep) -> Weights:
        return self.optimizer.init(self.policy.initial_params(key, step.observations, step.hints))

    def act(self, state: Weights, carry: Array, step: TimeStep, keys: Array) -> Decision:
        inputs = carry, step.observations, step.first[None], step.hints
        advanced, (logits,), (values,) = self.policy.unroll(state.params, *inputs)
        actions = sample(keys, logits)
        log_probs = jnp.take_along_axis(jax.nn.log_softmax(logits), actions[:, None], 1)[:, 0]
        return Decision(
            actions, advanced, {"carries": carry, "log_probs": log_probs, "values": values}
        )

    def prepare(self, state: Weights, trajectory: Trajectory, key: Array) -> Prepared:
        config, extras = self.config, trajectory.extras
        values, next_values = extras["values"], self._next_values(state.params, trajectory)
        ends = trajectory.terminated, trajectory.truncated
        advantages = gae(
            trajectory.rewards, values, next_values, *ends, config.gamma, config.gae_lambda
        )
        samples = Samples(
            observations=trajectory.observations,
            first=trajectory.first,
            hints=self._hints_read(state.params, trajectory),
            carries=extras["carries"],
            actions=trajectory.actions,
            log_probs=extras["log_probs"],
            # Over the whole rollout: a recurrent minibatch holds too few episodes to compare.
            advantages=(advantages - advantages.mean()) / (advantages.std() + 1e-8),
            returns=advantages + values,
        )
        sequences = jnp.asarray(self.sequences())
        orders = jnp.argsort(jax.random.bits(key, (config.epochs, len(sequences))))
        return Prepared(
            samples=jax.tree.map(lambda x: x.reshape(values.size, *x.shape[2:]), samples),
            minibatches=sequences[orders.reshape(config.epochs * config.minibatches, -1)].swapaxes(
                1, 2
            ),
            learning_rate=config.learning_rate * (1 - config.anneal * trajectory.progress),
        )

    def parts(self) -> list[tuple[Update, int]]:
        return [(self.descend, self.config.epochs * self.config.minibatches)]

    def descend(self, state: Weights, prepared: Prepared, number: Array) -> tuple[Weights, Scalars]:
        """A gradient step on one minibatch."""
        config, rows = self.config, prepared.minibatches[number]
        observations = jax.tree.map(lambda x: x[rows.ravel()], prepared.samples.observations)
        batch = jax.tree.map(lambda x: x[rows], prepared.samples._replace(observations=None))

        def loss(params: Tree) -> tuple[Array, Scalars, Prediction]:
            inputs = batch.carries[0], observations, batch.first, batch.hints
            _, logits, values = self.policy.unroll(params, *inputs)
            total, metrics = ppo_loss(
                logits,
                values,
                batch.actions,
                batch.log_probs,
                batch.advantages,
                batch.returns,
                clip=config.clip,
                value_weight=config.value_weight,
                entropy_weight=config.entropy_weight,
            )
            flat = batch.actions.ravel(), logits.reshape(rows.size, -1), values.ravel()
            return total, metrics, Prediction(params, observations, *flat)

        return self.optimizer.step(loss, state, prepared.learning_rate, config.max_gradient_norm)

    def _hints_read(self, params: Tree, trajectory: Trajectory) -> Array | None:
        return trajectory.hints if "hint" in params["params"] else None

    def _next_values(self, params: Tree, trajectory: Trajectory) -> Array:
        """[T, E]: the value of what each step led to, before any restart.

        The next step's own value serves, except after the last step and at a time limit.
        """
        extras, hints = trajectory.extras, self._hints_read(params, trajectory)
        carries = jnp.concatenate([extras["carries"][1:], trajectory.carry[None]])
        going_on = jnp.zeros_like(trajectory.first[:1])

        def evaluate(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            missing, values = loop
            t = missing.argmax()
            inputs = carries[t], trajectory.next_observations_at(t), going_on
            (fresh,) = self.policy.unroll(params, *inputs, None if hints is None else hints[t])[2]
            return missing.at[t].set(False), values.at[t].set(fresh)

        missing = trajectory.truncated.any(1).at[-1].set(True)
        known = jnp.roll(extras["values"], -1, 0)
        return jax.lax.while_loop(lambda loop: loop[0].any(), evaluate, (missing, known))[1]

    def sequence_length(self) -> int:
        """A GRU keeps each environment's steps together, and cuts them along time only as far as
        the minibatches need. Without one, each sample stands alone."""
        config = self.config
        pieces = config.minibatches // math.gcd(config.envs, config.minibatches)
        if config.rollout % pieces or config.envs * config.rollout < 2 * config.minibatches:
            raise InputError(
                f"ppo.minibatches: {config.envs} envs × {config.rollout} steps do not split into"
                f" {config.minibatches} equal minibatches of two or more samples"
            )
        return config.rollout // pieces if self.policy.network.gru else 1

    def sequences(self) -> np.ndarray:
        """The samples' indices, cut into the sequences that minibatches hold: [count, L]."""
        indices = np.arange(self.rollout * self.config.envs, dtype=np.int32)
        return indices.reshape(self.rollout, -1).T.reshape(-1, self.sequence_length())

    def memory(self, batch: int | None = None) -> int:
        config = self.config
        return super().memory(batch or config.envs * config.rollout // config.minibatches)
