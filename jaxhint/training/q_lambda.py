"""Peng's Q(λ) from replay, for a population on tasks."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint import settings
from jaxhint.losses.ppo import gae
from jaxhint.networks.foreground import SIDE, TEMPERATURE, ForegroundQ, coarsen
from jaxhint.networks.policy import Observations
from jaxhint.training.acting import evaluate_policy
from jaxhint.training.descent import StepSize, Weights, descend, mean_metrics, with_moments
from jaxhint.training.episodes import Tally, open_environments
from jaxhint.training.exploration import Bursts, Sights
from jaxhint.training.job import Evaluation, Metrics, Tree
from jaxhint.training.member import Member, keys, stack
from jaxhint.training.models import Agent
from jaxhint.training.population import over_members, to_devices
from jaxhint.training.replay import Replay, Steps

_WARM_UP = 40  # decisions of random play before the first update
_BLOCK = 32  # decisions in a row of metrics


class Coefficients(NamedTuple):
    """What may differ within a population."""

    learning_rate: Any
    gamma: Any
    trace: Any
    bursts: Any
    novelty: Any
    reach: Any
    successes: Any
    habit: Any  # [18] the chance of each action in a burst

    def scheduled(self, warm: Array, left: Array) -> "Coefficients":
        """The bonus fades throughout training; bursts and steps shrink to a tenth late in it."""
        return self._replace(
            learning_rate=warm * self.learning_rate * jnp.minimum(1, 0.1 + 2 * left),
            bursts=jnp.where(warm, self.bursts * jnp.minimum(1, 0.1 + 1.5 * left), jnp.inf),
            novelty=self.novelty * left,
        )


class Memory(NamedTuple):
    replay: Replay
    sights: Sights
    frames: Array  # [E, stack, SIDE, SIDE] what the latest actions were chosen from


class Outcome(NamedTuple):
    """What the latest actions led to. Each field is [E, ...]."""

    observations: Any
    reached: Any
    terminated: Any
    truncated: Any


class Batch(NamedTuple):
    steps: Steps  # [L + 1, B, ...]; the last serves only to bootstrap
    rewards: Array  # [L, B]
    own: Coefficients


def q_lambda_loss(
    network: ForegroundQ, params: Tree, batch: Batch
) -> tuple[Array, dict[str, Array]]:
    """The squared error to the λ-return, which is GAE over max Q. No target network is needed."""
    steps, own = jax.tree.map(lambda x: x[:-1], batch.steps), batch.own
    logits, best = _judge(network, params, batch.steps.frames)
    # The goal pays 1 and ends the episode, so more could only be a runaway estimate.
    best = jnp.clip(jax.lax.stop_gradient(best), 0, 1)
    # The frame after a time-out is not kept; the one before it stands in.
    later = jnp.where(steps.truncated, best[:-1], best[1:])
    ends = steps.terminated, steps.truncated
    returns = best[:-1] + gae(batch.rewards, best[:-1], later, *ends, own.gamma, own.trace)
    taken = jnp.take_along_axis(logits[:-1], steps.actions[..., None], -1)[..., 0]
    # In logits, since gradients in values would be as small as Adam's ε.
    loss = jnp.mean((taken - returns / TEMPERATURE) ** 2)
    return loss, {"loss": loss * TEMPERATURE**2, "value": best.mean()}


def _judge(network: ForegroundQ, params: Tree, frames: Array) -> tuple[Array, Array]:
    """Logits and greatest values for frames [..., stack, S, S]."""
    seen = Observations(frames.reshape(-1, *frames.shape[-3:]))
    return network.unroll(params, None, seen, jnp.zeros(frames.shape[:-3], bool))[1:]


def _begin(
    network: ForegroundQ, capacity: int, key: Array, observations: Array
) -> tuple[Tree, Memory, Bursts]:
    frames, idle = coarsen(observations, SIDE), jnp.zeros(len(observations), int)
    params = network.init(key, None, Observations(frames), idle > 0)
    replay = Replay.empty(Steps(frames, idle, *[idle > 0] * 3), capacity)
    return params, Memory(replay, Sights.starting_at(frames[0, -1]), frames), Bursts(idle, idle)


def _remember(memory: Memory, actions: Array, outcome: Outcome) -> Memory:
    """A call of its own: XLA:CPU copies the whole ring in a program that also samples it."""
    frames = coarsen(outcome.observations, SIDE)
    replay = memory.replay.add(Steps(memory.frames, actions, *outcome[1:]))
    return Memory(replay, memory.sights.add(frames[:, -1]), frames)


def _recall(count: int, length: int, memory: Memory, key: Array, own: Coefficients) -> Batch:
    steps = memory.replay.sample(key, count, length + 1, own.successes)
    # Paid at today's counts, so that an old step's bonus never goes stale.
    bonus = ~steps.terminated[:-1] * memory.sights.novelty(steps.frames[1:, :, -1], own.reach)
    return Batch(steps, steps.reached[:-1] + own.novelty * bonus, own)


def _decide(
    network: ForegroundQ,
    params: Tree,
    bursts: Bursts,
    memory: Memory,
    key: Array,
    own: Coefficients,
) -> Bursts:
    greedy = _judge(network, params, memory.frames)[0].argmax(-1)
    # Some environments mostly explore, and others mostly follow the policy to its frontier.
    chance = own.bursts * np.geomspace(2, 0.25, len(greedy))
    return bursts.choose(key, greedy, memory.replay.under_way == 0, chance, own.habit)


@jax.jit(static_argnums=(0, 1), donate_argnums=2)
def _learn_and_decide(
    network: ForegroundQ,
    sizes: tuple[int, int],
    weights: Weights,
    bursts: Bursts,
    memory: Memory,
    streams: Array,
    own: Coefficients,
    left: Array,
) -> tuple[Weights, Bursts, dict[str, Array]]:
    """Every member takes one gradient step, and chooses its next actions."""
    count, decisions = len(streams), memory.replay.added
    warm = decisions >= max(_WARM_UP, sizes[1] + 1)  # until then, no sequence is whole
    own = own.scheduled(warm, left)
    drawn = jax.vmap(lambda *x: jax.random.split(jax.random.fold_in(*x)))(streams, decisions)
    batch = over_members(count, _recall, *sizes)(memory, drawn[:, 0], own)
    # Clipped to nothing, a gradient from unwritten rows stays out of Adam's moments too.
    whole = decisions > sizes[1]
    size = StepSize(own.learning_rate, jnp.where(whole, jnp.inf, 0))
    weights, metrics = descend(q_lambda_loss, network, weights, size, batch)
    metrics = {name: jnp.where(whole, value, 0) for name, value in metrics.items()}
    decide = over_members(count, _decide, network)
    return weights, decide(weights.params, bursts, memory, drawn[:, 1], own), metrics


def _with_horizon(member: Member) -> Member:
    assert member.task is not None
    limit = min(member.task.max_steps, member.settings.replay.horizon)
    return dataclasses.replace(member, task=dataclasses.replace(member.task, max_steps=limit))


class QLambdaJob:
    """`habit` gives a member's chances for the actions of its bursts."""

    def __init__(self, members: Sequence[Member], habit: Callable[[Member], np.ndarray]) -> None:
        def coefficients(member: Member) -> Coefficients:
            own = member.settings.replay
            return Coefficients._make(
                habit(member) if name == "habit" else getattr(own, name)
                for name in Coefficients._fields
            )

        self._members, self.steps, self._last_step = members, 0, members[0].settings.steps
        self._shared = shared = members[0].settings.replay
        self._own, self._keys = to_devices((stack(members, coefficients), keys(members, "replay")))
        self._envs = open_environments(list(map(_with_horizon, members)), shared.envs, "training")
        self._tally = Tally(len(members), shared.envs, shared.repeat)
        network = settings.Network(mlp=shared.hidden, gru=0)
        self._network = ForegroundQ(network, self._envs.num_actions)
        begin = over_members(len(members), _begin, self._network, shared.capacity)
        observations = self._envs.reset()
        params, self._memory, self._bursts = begin(
            keys(members, "weights"), self._by_member(observations)
        )
        self._example = observations[0]
        self._weights = with_moments(params)

    def _by_member(self, pooled: np.ndarray) -> np.ndarray:
        return pooled.reshape(len(self._members), -1, *pooled.shape[1:])

    @property
    def finished(self) -> bool:
        return self.steps >= self._last_step

    def advance(self) -> Metrics:
        history: list[Any] = []
        while len(history) < _BLOCK and not self.finished:
            self._play()
            history.append(self._learn())
            self.steps += self._shared.envs * self._shared.repeat
        return self._tally.flush() | mean_metrics(history)

    def _play(self) -> None:
        actions = self._bursts.actions
        step = self._envs.step(np.asarray(actions).ravel())
        self._tally.add(step)
        led_to = step.observation, step.reward > 0, step.terminated, step.truncated
        remember = over_members(len(self._members), _remember, donate=True)
        self._memory = remember(self._memory, actions, Outcome(*map(self._by_member, led_to)))

    def _learn(self) -> dict[str, Array]:
        sizes = self._shared.batch, self._shared.length
        left = np.float32(1 - self.steps / self._last_step)
        state = self._weights, self._bursts, self._memory
        self._weights, self._bursts, metrics = _learn_and_decide(
            self._network, sizes, *state, self._keys, self._own, left
        )
        return metrics

    def evaluate(self) -> Evaluation:
        return evaluate_policy(self._network, self._weights.params, self._members)

    def export(self) -> list[Agent]:
        return Agent.split(self._network, self._weights.params, self._members[0], self._example)

    def state(self) -> Tree:
        return {
            "steps": np.int64(self.steps),
            "learner": (self._weights, self._bursts, self._memory),
            "envs": self._envs.snapshot(),
            "running": self._tally.running,
        }

    def restore(self, state: Tree) -> None:
        self.steps = int(state["steps"])
        self._weights, self._bursts, self._memory = to_devices(state["learner"])
        self._envs.restore(state["envs"])
        self._tally.running = state["running"].copy()

    def close(self) -> None:
        self._envs.close()
