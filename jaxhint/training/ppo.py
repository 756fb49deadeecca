"""PPO, recurrent or feed-forward, for a population."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.losses.ppo import gae, ppo_loss
from jaxhint.networks.classifier import WIDTH
from jaxhint.networks.policy import Observations, Policy
from jaxhint.settings import Settings
from jaxhint.training.acting import Actor, evaluate_policy, initial_params
from jaxhint.training.descent import StepSize, Weights, descend, mean_metrics, with_moments
from jaxhint.training.episodes import open_environments
from jaxhint.training.job import Evaluation, Metrics, Tree
from jaxhint.training.member import Member, keys, stack
from jaxhint.training.models import Agent, load_weights
from jaxhint.training.population import over_members, to_devices
from jaxhint.training.rewards import Experience, RewardStage, apply_stages
from jaxhint.training.rollout import Prompt, Rollout, Trajectory
from jaxhint.training.timing import timed


class Coefficients(NamedTuple):
    """The settings that may differ within a population. Each is a traced scalar."""

    gamma: Any
    gae_lambda: Any
    clip: Any
    value_weight: Any
    entropy_weight: Any


class Samples(NamedTuple):
    """A rollout ready for the loss. Each field is [T·E, ...], time-major."""

    first: Array
    carries: Array
    actions: Array
    log_probs: Array
    advantages: Array
    returns: Array
    hints: Array | None = None


class Minibatch(NamedTuple):
    observations: Observations
    rows: Any  # [L, B] B sequences of L consecutive samples
    samples: Samples
    coefficients: Coefficients


def prepare(
    stages: tuple[RewardStage, ...],
    key: Array,
    update: Array,
    coefficients: Coefficients,
    trajectory: Trajectory,
    hints: Array | None,
) -> tuple[tuple[RewardStage, ...], Samples]:
    """Pass the rewards through the stages, and turn them into advantages and returns."""
    t: Any = trajectory
    experience = Experience(t.observations, t.actions, t.first, hints)
    stages, rewards = apply_stages(stages, jax.random.fold_in(key, update), t.rewards, experience)
    discounts = coefficients.gamma, coefficients.gae_lambda
    advantages = gae(rewards, t.values, t.next_values, t.terminated, t.truncated, *discounts)
    # Over the whole rollout: a recurrent minibatch holds too few episodes to compare.
    scaled = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    returns = advantages + t.values
    samples = Samples(t.first, t.carries, t.actions, t.log_probs, scaled, returns, t.hints)
    return stages, jax.tree.map(lambda x: x.reshape(rewards.size, *x.shape[2:]), samples)


def replay_loss(policy: Policy, params: Tree, batch: Minibatch) -> tuple[Array, dict[str, Array]]:
    picked = jax.tree.map(lambda x: x[batch.rows], batch.samples)
    inputs = picked.carries[0], batch.observations, picked.first, picked.hints
    _, logits, values = policy.unroll(params, *inputs)
    return ppo_loss(
        logits,
        values,
        picked.actions,
        picked.log_probs,
        picked.advantages,
        picked.returns,
        clip=batch.coefficients.clip,
        value_weight=batch.coefficients.value_weight,
        entropy_weight=batch.coefficients.entropy_weight,
    )


@jax.jit(static_argnums=0, donate_argnums=1)
def _descend_through(
    policy: Policy, weights: Weights, size: StepSize, batches: Minibatch
) -> tuple[Weights, dict[str, Array]]:
    """A step on each of several minibatches, whose rows and patches have a leading axis."""
    source, *picks = batches.observations

    def step(weights: Weights, own: tuple) -> tuple[Weights, dict[str, Array]]:
        batch = batches._replace(rows=own[0], observations=Observations(source, *own[1:]))
        return descend(replay_loss, policy, weights, size, batch)

    weights, metrics = jax.lax.scan(step, weights, (batches.rows, *picks))
    return weights, {name: x.mean(0) for name, x in metrics.items()}


def sequences(settings: Settings) -> np.ndarray:
    """The rollout's sample indices, cut into the sequences that minibatches hold: [count, L].

    A GRU keeps each environment's steps together, and cuts them along time only as far as the
    minibatches need. Without one, each sample stands alone.
    """
    ppo, length = settings.ppo, sequence_length(settings)
    return np.arange(ppo.rollout * ppo.envs).reshape(ppo.rollout, -1).T.reshape(-1, length)


def sequence_length(settings: Settings) -> int:
    ppo = settings.ppo
    pieces = ppo.minibatches // math.gcd(ppo.envs, ppo.minibatches)
    if ppo.rollout % pieces or ppo.envs * ppo.rollout < 2 * ppo.minibatches:
        raise InputError(
            f"ppo.minibatches: {ppo.envs} envs × {ppo.rollout} steps do not split into"
            f" {ppo.minibatches} equal minibatches of two or more samples"
        )
    return ppo.rollout // pieces if settings.network.gru else 1


class Variation(NamedTuple):
    """How a recipe departs from plain PPO on the true reward."""

    stages: Callable[[Member], tuple[RewardStage, ...]] = lambda member: ()
    initial: Sequence[Agent | None] = ()  # each member's starting weights
    # SSI: the random starts, each member's steps for a hint, and what writes Experience.hints
    starts: tuple[Task, ...] = ()
    segment: Sequence[int] | int = 0
    narrate: Callable[[Trajectory, int], np.ndarray] | None = None
    prompt: Prompt | None = None  # in place of `narrate`, if the policy reads the hints
    views: np.ndarray | None = None  # co-training: see Actor


def _from_settings(record: Any, members: Sequence[Member]) -> Any:
    return stack(members, lambda m: record(*(getattr(m.settings.ppo, f) for f in record._fields)))


class PPOJob:
    def __init__(self, members: Sequence[Member], variation: Variation | None = None) -> None:
        self.members, self.settings, self.steps = members, members[0].settings, 0
        self._variation = variation = variation or Variation()
        self._sequences = sequences(self.settings)
        self._stages = stack(members, variation.stages)
        self._keys = keys(members, "reward stages")
        self._coefficients = to_devices(_from_settings(Coefficients, members))
        self._size = _from_settings(StepSize, members)
        self._example = example = self._open()
        hint = np.zeros(WIDTH, np.float32) if variation.prompt else None
        params = initial_params(self.policy, members, example, hint)
        self.weights = with_moments(load_weights(params, variation.initial))

    def _open(self) -> np.ndarray:
        """Start the environments, and return one observation."""
        variation, count = self._variation, self.settings.ppo.envs
        envs = open_environments(self.members, count, "training", self.steps, variation.starts)
        observation = envs.reset()
        self.policy = Policy(self.settings.network, envs.num_actions)
        actor = Actor(self.policy, keys(self.members, "actions"), count, variation.views)
        self.rollout = Rollout(envs, observation, actor, variation.segment, variation.prompt)
        return observation[0]

    @property
    def finished(self) -> bool:
        return self.steps >= self.settings.steps

    def advance(self) -> Metrics:
        return self.learn(self.collect())

    def collect(self) -> Trajectory:
        return self.rollout.collect(self.weights.params, self.settings.ppo.rollout)

    def step_size(self) -> StepSize:
        left = 1 - self.steps / self.settings.steps if self.settings.ppo.anneal else 1
        return self._size._replace(learning_rate=self._size.learning_rate * np.float32(left))

    @timed("updating")
    def learn(self, trajectory: Trajectory) -> Metrics:
        count, batch = len(self.members), self._sequences.size
        update = self.steps // batch
        samples = self._prepare(trajectory, update)
        frames = trajectory.observations
        observations = self.rollout.actor.see(frames.reshape(count, batch, *frames.shape[3:]))
        order = np.stack([self._minibatches(member, update) for member in self.members], 1)
        size, history = self.step_size(), []
        calls = self.settings.ppo.epochs if observations.suits_loops else len(order)
        for rows in np.split(order, calls):
            picked = observations.pick(rows.reshape(len(rows), count, -1))
            minibatches = Minibatch(picked, rows, samples, self._coefficients)
            self.weights, metrics = _descend_through(self.policy, self.weights, size, minibatches)
            history.append(metrics)
        self.steps += batch
        return self.rollout.tally.flush() | mean_metrics(history)

    @timed("rewards")
    def _prepare(self, trajectory: Trajectory, update: int) -> Samples:
        count, narrate = len(self.members), self._variation.narrate
        hints = narrate(trajectory, update) if narrate else trajectory.hints
        self._stages, samples = over_members(count, prepare)(
            self._stages, self._keys, np.full(count, update), self._coefficients, trajectory, hints
        )
        return jax.block_until_ready(samples)

    def _minibatches(self, member: Member, update: int) -> np.ndarray:
        """Sample indices for every gradient step of an update: [epochs · minibatches, L, B]."""
        ppo, rng = self.settings.ppo, member.rng("minibatches", update)
        shuffled = [
            self._sequences[rng.permutation(len(self._sequences))] for _ in range(ppo.epochs)
        ]
        shape = ppo.epochs * ppo.minibatches, -1, self._sequences.shape[1]
        return np.reshape(shuffled, shape).swapaxes(1, 2).astype(np.int32)

    def evaluate(self) -> Evaluation:
        params, views = self.weights.params, self._variation.views
        return evaluate_policy(self.policy, params, self.members, views)

    def export(self) -> list[Agent]:
        return Agent.split(self.policy, self.weights.params, self.members[0], self._example)

    def state(self) -> Tree:
        return {
            "steps": np.int64(self.steps),
            "weights": self.weights,
            "stages": self._stages,
            "rollout": self.rollout.state(),
        }

    def restore(self, state: Tree) -> None:
        self.steps = int(state["steps"])
        self.weights, self._stages = to_devices(state["weights"]), state["stages"]
        if state["rollout"]["envs"].size:
            self.rollout.restore(state["rollout"])
        else:
            # New seeds, or the resumed run would replay the first run's opening episodes.
            self.close()
            self._open()
        self.rollout.actor.step += self.steps // self.settings.ppo.envs

    def close(self) -> None:
        self.rollout.envs.close()
