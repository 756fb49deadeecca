"""Collecting experience: the emulators step on the host, and the policies on the device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxhint.envs.base import Environments
from jaxhint.networks.classifier import WIDTH
from jaxhint.training.acting import Actor
from jaxhint.training.episodes import Tally
from jaxhint.training.job import Tree
from jaxhint.training.population import to_devices
from jaxhint.training.timing import timed

# Observations and `first` flags [members, E, ...], and the step, to the encoded opening hints.
Prompt = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


class Trajectory(NamedTuple):
    """Each field is [members, T, E, ...]. Every step is a real one: resets take no step."""

    observations: np.ndarray  # what the action was chosen from
    first: np.ndarray  # whether that observation opens an episode
    carries: np.ndarray  # the GRU's carry before that observation
    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    next_values: np.ndarray  # of the state that the action led to, before any reset
    rewards: np.ndarray  # true rewards
    terminated: np.ndarray
    truncated: np.ndarray
    starts: np.ndarray  # which saved start the episode began from
    hints: np.ndarray | None = None  # the encoded hint that the policy read, if it reads any


class Rollout:
    """A pool of environments in mid-play.

    A `segment` [members] above 0 ends the learner's episodes at that length; the game goes on.
    With a `prompt`, each episode opens with a hint, which the policy reads throughout.
    """

    def __init__(
        self,
        envs: Environments,
        observation: np.ndarray,
        actor: Actor,
        segment: ArrayLike = 0,
        prompt: Prompt | None = None,
    ) -> None:
        self.envs, self.actor, self.tally = envs, actor, Tally(*actor.shape)
        self._observation = observation
        self._age = np.zeros(len(observation), np.int32)
        self._segment = np.repeat(np.broadcast_to(segment, actor.shape[0]), actor.shape[1])
        self._prompt = prompt
        if prompt:
            actor.hints = np.zeros((*actor.shape, WIDTH), np.float32)

    @timed("acting")
    def collect(self, params: Tree, length: int) -> Trajectory:
        actor, rows, cut_values, heard = self.actor, [], {}, []
        for t in range(length):
            first, carry = self._age == 0, actor.carry
            if self._prompt:
                heard.append(self._hear(self._prompt, first))
            decision = actor.act(params, self._observation, first)
            chosen = np.asarray(decision.actions).ravel()
            with timed("emulation"):
                step = self.envs.step(chosen)
            self.tally.add(step)
            self._age += 1
            terminated = step.terminated | (self._age == self._segment)
            if step.truncated.any():
                going_on = np.zeros_like(first)
                cut_values[t] = actor.consider(params, step.final_observation, going_on).values
            host = self._observation, first, step.reward, terminated, step.truncated, step.start
            rows.append((host, (carry, *decision[1:])))
            self._age[terminated | step.truncated] = 0
            self._observation = step.observation
        last_values = actor.consider(params, self._observation, self._age == 0).values

        pooled, batched = zip(*rows, strict=True)
        batched = jax.device_get(batched)
        carries, actions, log_probs, values = (np.stack(x, 1) for x in zip(*batched, strict=True))
        observations, first, rewards, terminated, truncated, starts = (
            self._by_member(x) for x in zip(*pooled, strict=True)
        )
        next_values = np.concatenate([values[:, 1:], np.asarray(last_values)[:, None]], axis=1)
        for t, cut in cut_values.items():
            next_values[:, t] = np.where(truncated[:, t], cut, next_values[:, t])
        return Trajectory(
            observations, first, carries, actions, log_probs, values, next_values,
            rewards, terminated, truncated, starts, np.stack(heard, 1) if heard else None,
        )  # fmt: skip

    def _hear(self, prompt: Prompt, first: np.ndarray) -> np.ndarray:
        actor = self.actor
        assert actor.hints is not None
        seen = self._observation.reshape(*actor.shape, *self._observation.shape[1:])
        opening = first.reshape(actor.shape)
        written = prompt(seen, opening, int(actor.step[0]))
        actor.hints = np.where(opening[..., None], written, actor.hints)
        return actor.hints

    def _by_member(self, steps: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([x.reshape(*self.actor.shape, *x.shape[1:]) for x in steps], axis=1)

    def state(self) -> Tree:
        return {
            "envs": self.envs.snapshot(),
            "age": self._age,
            "carry": self.actor.carry,
            "hints": self.actor.hints,
            "running": self.tally.running,
        }

    def restore(self, state: Tree) -> None:
        """Only for a back end that saves its state; on any other, the episodes start afresh."""
        self._observation = self.envs.restore(state["envs"])
        self._age, self.tally.running = state["age"].copy(), state["running"].copy()
        self.actor.carry, self.actor.hints = to_devices(state["carry"]), state["hints"]
