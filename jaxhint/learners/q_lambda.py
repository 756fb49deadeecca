"""Peng's Q(λ) from replay, with a novelty bonus and bursts of exploration."""

import dataclasses
from typing import Annotated, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from pydantic import Field

from jaxhint.core.job import Tree
from jaxhint.core.learner import ACTIVATION_BYTES, WEIGHT_BYTES, Learner, Update, mlp_weights
from jaxhint.core.member import Member
from jaxhint.core.optimizer import Prediction, Scalars, Weights
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory
from jaxhint.envs.base import Spec
from jaxhint.errors import InputError
from jaxhint.learners.exploration import Bursts, PixelCounts
from jaxhint.learners.replay import ReplayBuffer, Steps
from jaxhint.losses.ppo import explained_variance, gae
from jaxhint.networks.foreground import SIDE, TEMPERATURE, ForegroundQ, coarsen
from jaxhint.networks.settings import Network
from jaxhint.schema import Count, Fraction, Record, Traced, Weight

_MARGIN = 0.01  # in value, by which imitation makes an action e times as likely
_WARM_UP = 40  # decisions of random play before the first update


class ReplayConfig(Record):
    envs: Annotated[Count, Field(le=4096)] = 8
    """Environments for each member. One update follows each decision in all of them."""
    repeat: Annotated[Count, Field(le=60)] = 3
    """Steps for which a decision is held. Each counts towards `steps`."""
    horizon: Traced[Count] = 300
    """Training episodes are cut at this many steps. Evaluation keeps the task's limit."""
    hidden: tuple[Count, ...] = (128, 128)
    """Widths of the hidden layers."""
    capacity: Annotated[Count, Field(le=2**17)] = 2048
    """Decisions kept for each environment."""
    batch: Annotated[Count, Field(le=4096)] = 16
    """Sequences in an update."""
    length: Annotated[Count, Field(le=256)] = 8
    """Decisions in a sequence."""
    learning_rate: Traced[Weight] = 5e-4
    """Adam's step size."""
    gamma: Traced[Fraction] = 0.98
    """Discount for each decision."""
    trace: Traced[Fraction] = 0.8
    """λ of the returns; 0 is one-step Q-learning."""
    bursts: Traced[Fraction] = 0.15
    """Chance that a burst of one random action starts; environments have from 2 to ¼ times this."""
    novelty: Traced[Weight] = 0.05
    """Bonus for a frame with a cell of a grey that it has never had."""
    reach: Traced[Fraction] = 0.25
    """No bonus where more than this share of the frame differs from the start's."""
    successes: Traced[Fraction] = 0.25
    """Share of sequences drawn from successful episodes."""
    imitation: Traced[Weight] = 0.05
    """Weight of the cross-entropy to the actions of successful episodes."""
    hint_share: Traced[Fraction] = 0.6
    """Share of early episodes that the follower opens or, if R guides, of bursts that it picks."""


class State(NamedTuple):
    weights: Weights
    replay: ReplayBuffer
    counts: PixelCounts


class QLambda(Learner):
    Config = ReplayConfig
    table = "replay"
    reads = ("network.torso",)
    updates_per_row = 32
    needs_endings = False
    rollout = 1

    action_prior: Array | None = None  # [18] the chance of each action in a burst
    # The goal pays 1 and ends the episode, so more could only be a runaway estimate.
    value_range: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def create(cls, member: Member, spec: Spec, xi: float = 0.0) -> Self:
        config, idle = member.settings.replay, member.settings.saved_start.idle_steps[1]
        if member.task is None or member.task.start is None:
            raise InputError("experiment=replay needs `tasks` that each have a `start`")
        if config.horizon <= idle:
            raise InputError(f"replay.horizon: up to {idle} idle steps count towards it; give more")
        if config.capacity <= config.length:
            raise InputError(f"replay.capacity: should be more than replay.length, {config.length}")
        uniform = np.full(spec.num_actions, 1 / spec.num_actions)
        learner = super().create(member, spec, xi).replace(action_prior=uniform)
        # A user's reward stage may pay anything.
        return (
            learner.replace(value_range=(-np.inf, np.inf))
            if member.settings.reward_stages
            else learner
        )

    @classmethod
    def make_policy(cls, member: Member, spec: Spec) -> ForegroundQ:
        network = Network(
            torso=member.settings.network.torso, mlp=member.settings.replay.hidden, gru=0
        )
        return ForegroundQ(network, spec.num_actions)

    @classmethod
    def repeat(cls, member: Member) -> int:
        return member.settings.replay.repeat

    @classmethod
    def in_training(cls, member: Member) -> Member:
        assert member.task is not None
        limit = min(member.task.max_steps, member.settings.replay.horizon)
        return dataclasses.replace(member, task=dataclasses.replace(member.task, max_steps=limit))

    def init(self, key: Array, step: TimeStep) -> State:
        frames, flags, advice = coarsen(step.observations, SIDE), step.first, step.hints
        example = Steps(frames, flags.astype(int), flags.astype(float), flags, flags, flags, advice)
        return State(
            weights=self.optimizer.init(self.policy.initial_params(key, frames, advice)),
            replay=ReplayBuffer.empty(example, self.config.capacity),
            counts=PixelCounts.starting_at(frames[0, -1]),
        )

    def initial_carry(self) -> Bursts:
        # Some environments mostly explore, and others mostly follow the policy to its frontier.
        idle = jnp.zeros(self.envs, int)
        return Bursts(
            actions=idle, left=idle, eagerness=jnp.asarray(np.geomspace(2, 0.25, self.envs))
        )

    def params(self, state: State) -> Tree:
        return state.weights.params

    def act(self, state: State, carry: Bursts, step: TimeStep, keys: Array) -> Decision:
        logits, _ = self._logits_and_values(state.weights.params, step.observations, step.hints)
        # Late in training, bursts fall to a tenth.
        chance = self.config.bursts * jnp.minimum(1, 0.1 + 1.5 * (1 - step.progress))
        chance = jnp.where(self._is_warm(state), chance, jnp.inf)
        bursts = carry.choose(keys, logits.argmax(-1), step.first, chance, self.action_prior)
        return Decision(bursts.actions, bursts)

    def parts(self) -> list[tuple[Update, int]]:
        return [(self._store, 1), (self._descend, 1)]

    def decision(self, trajectory: Trajectory) -> Steps:
        """The one that a rollout holds."""
        steps = Steps(
            frames=coarsen(trajectory.observations[:1], SIDE),
            actions=trajectory.actions,
            rewards=trajectory.rewards,
            reached=trajectory.true_rewards > 0,
            terminated=trajectory.terminated,
            truncated=trajectory.truncated,
        )
        return jax.tree.map(lambda x: x[0], steps)

    def _store(
        self, state: State, prepared: tuple[Trajectory, Array], _: Array
    ) -> tuple[State, Scalars]:
        trajectory, _ = prepared
        counts = state.counts.add(coarsen(trajectory.latest[:, -1], SIDE))
        return State(state.weights, state.replay.add(self.decision(trajectory)), counts), {}

    def _descend(
        self, state: State, prepared: tuple[Trajectory, Array], _: Array
    ) -> tuple[State, Scalars]:
        (trajectory, key), config = prepared, self.config
        left = 1 - trajectory.progress  # the bonus fades throughout; steps fall to a tenth late on
        steps, won = state.replay.sample(key, config.batch, config.length + 1, config.successes)
        # Paid at today's counts, so that an old step's bonus never goes stale.
        bonus = ~steps.terminated[:-1] * state.counts.novelty(steps.frames[1:, :, -1], config.reach)
        rewards = steps.rewards[:-1] + config.novelty * left * bonus
        rate = self._is_warm(state) * config.learning_rate * jnp.minimum(1, 0.1 + 2 * left)
        # Clipped to nothing, a gradient from unwritten rows stays out of the optimiser's state too.
        whole = state.replay.added > config.length
        weights, metrics = self.optimizer.step(
            lambda params: self.loss(params, steps, rewards, won),
            state.weights,
            rate,
            jnp.where(whole, jnp.inf, 0),
        )
        return state._replace(weights=weights), {
            k: jnp.where(whole, x, 0) for k, x in metrics.items()
        }

    def loss(
        self, params: Tree, steps: Steps, rewards: Array, won: Array
    ) -> tuple[Array, Scalars, Prediction]:
        """The squared error to the λ-return, which is GAE over max Q. No target network is needed.

        `steps` is [L + 1, B, ...], and its last serves only to bootstrap.
        """
        config, ends = self.config, (steps.terminated[:-1], steps.truncated[:-1])
        logits, values = self._logits_and_values(params, steps.frames, steps.advice)
        best = jnp.clip(jax.lax.stop_gradient(values), *self.value_range)
        # The frame after a time-out is not kept; the one before it stands in.
        later = jnp.where(ends[1], best[:-1], best[1:])
        returns = best[:-1] + gae(rewards, best[:-1], later, *ends, config.gamma, config.trace)
        taken = jnp.take_along_axis(logits[:-1], steps.actions[:-1, ..., None], -1)[..., 0]
        # In logits, since gradients in values would be as small as Adam's ε.
        error = jnp.mean((taken - returns / TEMPERATURE) ** 2)
        batch = steps.frames, steps.actions, logits * TEMPERATURE, values
        predicted = Prediction(params, *(x.reshape(values.size, *x.shape[2:]) for x in batch))
        explained = explained_variance(taken * TEMPERATURE, returns)
        metrics = {"value": best.mean(), "explained_variance": explained}
        soft = logits[:-1] * TEMPERATURE / _MARGIN
        surprise = optax.softmax_cross_entropy(
            soft, jax.nn.one_hot(steps.actions[:-1], soft.shape[-1])
        )
        error += config.imitation * _MARGIN / TEMPERATURE**2 * jnp.mean(won[:-1] * surprise)
        return error, {"loss": error * TEMPERATURE**2, **metrics}, predicted

    def _is_warm(self, state: State) -> Array:
        return state.replay.added >= max(_WARM_UP, self.config.length + 1)

    def _logits_and_values(
        self, params: Tree, frames: Array, advice: Array | None
    ) -> tuple[Array, Array]:
        """For frames [..., stack, S, S]."""
        flat, first = frames.reshape(-1, *frames.shape[-3:]), jnp.zeros(frames.shape[:-3], bool)
        advice = None if advice is None else advice.reshape(len(flat), -1)
        return self.policy.unroll(params, None, flat, first, advice)[1:]

    def memory(self, batch: int | None = None) -> int:
        config, pixels = self.config, self.setup.spec.frame_stack * SIDE**2
        ring = 4 * config.capacity * config.envs * pixels  # with the copies that saving it makes
        activations = config.batch * (config.length + 1) * (pixels + sum(config.hidden))
        return (
            ring
            + ACTIVATION_BYTES * activations
            + WEIGHT_BYTES * mlp_weights(pixels, config.hidden)
        )
