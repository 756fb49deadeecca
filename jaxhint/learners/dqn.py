"""Double DQN with a plain or dueling head, Boltzmann exploration, and an update at every step."""

import functools
from typing import Annotated, Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from pydantic import Field

from jaxhint.core.job import Tree
from jaxhint.core.learner import ACTIVATION_BYTES, WEIGHT_BYTES, Learner, mlp_weights, sample
from jaxhint.core.member import Member
from jaxhint.core.optimizer import Prediction, Scalars, Weights
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory
from jaxhint.envs.base import Observation, Spec
from jaxhint.errors import InputError
from jaxhint.networks.q_network import GreedyQ
from jaxhint.networks.settings import Network
from jaxhint.schema import Count, Fraction, Natural, Positive, Record, Traced, Weight, Whole


class DQNConfig(Record):
    dueling: Traced[bool] = False
    """Split the head into a value and advantages. Targets are always Double DQN's."""
    hidden: tuple[Count, ...] = (16, 16, 16)
    """Widths of the ReLU layers."""
    learning_rate: Traced[Weight] = 1e-3
    """Adam's step size."""
    gamma: Traced[Fraction] = 0.99
    """Discount."""
    batch: Annotated[Whole, Field(ge=3, le=65536)] = 32
    """Transitions in an update; a peer term needs three."""
    replay: Count = 50_000
    """Transitions kept."""
    warmup: Traced[Natural] = 10
    """Steps before the first update."""
    target_rate: Traced[Fraction] = 0.01
    """Soft update rate of the target network."""
    temperature: Traced[Positive] = 1.0
    """Temperature of Boltzmann exploration."""
    peer: Literal["reward", "second-step"] = "reward"
    """The poster's peer reward, or the released code's second gradient step."""


class Transitions(NamedTuple):
    """Each field is [B, ...]."""

    observations: Observation
    next_observations: Observation  # from before any restart
    actions: Array
    rewards: Array
    terminated: Array  # a step that is only truncated still bootstraps


class State(NamedTuple):
    weights: Weights
    target: Tree
    replay: Array  # [capacity, 2·D + 3]: a ring with a step in each row, so sampling is one gather
    steps: Array  # []


class DQN(Learner):
    """Reward stages see each step as it is played. Peers come later, from the batch."""

    Config = DQNConfig
    table = "dqn"
    reads = ("network.torso",)
    updates_per_row = 200
    envs = rollout = 1

    @classmethod
    def config_of(cls, member: Member) -> DQNConfig:
        config = member.settings.dqn
        return config.model_copy(update={"replay": min(config.replay, member.settings.steps)})

    @classmethod
    def create(cls, member: Member, spec: Spec, xi: float = 0.0) -> Self:
        if spec.kind == "atari":
            raise InputError(
                "DQN plays games with vector observations; use experiment=ppo for Atari"
            )
        learner = super().create(member, spec, xi)
        optimizer = learner.optimizer._replace(epsilon=1e-8)
        return learner.replace(setup=learner.setup._replace(optimizer=optimizer))

    @classmethod
    def make_policy(cls, member: Member, spec: Spec) -> GreedyQ:
        network = Network(
            torso=member.settings.network.torso, mlp=member.settings.dqn.hidden, gru=0
        )
        return GreedyQ(network, spec.num_actions)

    def init(self, key: Array, step: TimeStep) -> State:
        params = self.policy.initial_params(key, step.observations)
        replay = jnp.zeros((self.config.replay, 2 * self.setup.spec.size + 3))
        return State(self.optimizer.init(params), params, replay, jnp.zeros((), int))

    def params(self, state: State) -> Tree:
        return state.weights.params

    def act(self, state: State, carry: Array, step: TimeStep, keys: Array) -> Decision:
        values = self._values(state.weights.params, step.observations).T
        return Decision(sample(keys, values / self.config.temperature), carry)

    def update(self, state: State, trajectory: Trajectory, key: Array) -> tuple[State, Scalars]:
        config, t = self.config, trajectory
        step = Transitions(t.observations, t.next_observations, t.actions, t.rewards, t.terminated)
        row = jnp.hstack([x.ravel().astype(jnp.float32) for x in jax.tree.leaves(step)])
        replay = state.replay.at[state.steps % config.replay].set(row)
        stored = jnp.minimum(state.steps + 1, config.replay).astype(jnp.uint32)
        # Without the barrier, XLA:CPU would draw each index again for every number in its row.
        rows = jax.lax.optimization_barrier(jax.random.bits(key, (config.batch,)) % stored)
        batch = self._unpack(replay[rows])
        learned = self.learn(state.weights, state.target, batch)
        idle = state.weights, state.target, jax.tree.map(jnp.zeros_like, learned[2])
        weights, target, metrics = optax.tree.where(state.steps >= config.warmup, learned, idle)
        return State(weights, target, replay, state.steps + 1), metrics

    def learn(
        self, weights: Weights, target: Tree, batch: Transitions
    ) -> tuple[Weights, Tree, Scalars]:
        config = self.config
        best = self._values(weights.params, batch.next_observations).argmax(0)
        next_values = _of_actions(self._values(target, batch.next_observations), best)
        bootstraps = jnp.where(batch.terminated, 0, config.gamma * next_values)

        def td_loss(rewards: Array, scale: Any, params: Tree) -> tuple[Array, Scalars, Prediction]:
            values = self._values(params, batch.observations)
            error = optax.l2_loss(_of_actions(values, batch.actions), rewards + bootstraps)
            predicted = Prediction(
                params, batch.observations, batch.actions, values.T, values.max(0)
            )
            return scale * error.mean(), {"value": predicted.values.mean()}, predicted

        def descend(weights: Weights, target: Tree, *goal: Any) -> tuple[Weights, Tree, Scalars]:
            loss = functools.partial(td_loss, *goal)
            weights, metrics = self.optimizer.step(loss, weights, config.learning_rate)
            return (
                weights,
                optax.incremental_update(weights.params, target, config.target_rate),
                metrics,
            )

        # The batch is in random order, so each sample's neighbour is a random peer.
        peer_rewards = jnp.roll(batch.rewards, 1)
        if config.peer == "reward":
            return descend(weights, target, batch.rewards - self.xi * peer_rewards, 1)
        weights, target, metrics = descend(weights, target, batch.rewards, 1)
        # As in the released code, it shares Adam's moments and moves the target network again.
        stepped = descend(weights, target, peer_rewards, -self.xi)[:2]
        weights, target = optax.tree.where(self.xi > 0, stepped, (weights, target))
        return weights, target, metrics

    def _values(self, params: Tree, observations: Observation) -> Array:
        """[A, B]."""
        return self.policy.apply(params, observations, self.config.dueling, method="values")  # type: ignore[return-value]

    def _unpack(self, rows: Array) -> Transitions:
        both = map(self.setup.spec.from_rows, jnp.split(rows[:, :-3], 2, 1))
        return Transitions(
            next(both), next(both), rows[:, -3].astype(int), rows[:, -2], rows[:, -1] > 0
        )

    def resumed(self, saved: State) -> State:
        """A run to fewer `steps` has a shorter ring, which has not yet wrapped."""
        rows = self.config.replay - saved.replay.shape[1]
        return saved._replace(replay=np.pad(saved.replay, ((0, 0), (0, rows), (0, 0))))  # type: ignore[arg-type]

    def memory(self, batch: int | None = None) -> int:
        config, size = self.config, self.setup.spec.size
        activations = ACTIVATION_BYTES * config.batch * (size + sum(config.hidden))
        replay = 16 * config.replay * (2 * size + 3)  # with the copies that saving it makes
        return 2 * WEIGHT_BYTES * mlp_weights(size, config.hidden) + activations + replay


def _of_actions(values: Array, actions: Array) -> Array:
    """[A, B] and [B] to [B]. Indexing would put a slow scatter in the gradient."""
    return jax.lax.select_n(actions, *values)
