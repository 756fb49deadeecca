"""The interface that every back end implements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxhint.errors import InputError

FRAME_SIZE = 84
SMALLEST_IMAGE = 36  # pixels a side, for the CNN to have one output

Observation = Any  # an array, or a flat dict of arrays


def each(function: Callable[..., Any], *observations: Observation) -> Observation:
    """`jax.tree.map`, for processes that never import JAX."""
    if isinstance(observations[0], dict):
        return {key: function(*(o[key] for o in observations)) for key in observations[0]}
    return function(*observations)


def is_image(shape: Sequence[int]) -> bool:
    """Channels may come first or last."""
    return len(shape) == 3 and sorted(shape)[1] >= SMALLEST_IMAGE


class Spec(NamedTuple):
    """What an environment shows and takes."""

    parts: tuple[tuple[str, tuple[int, ...], str], ...]  # key, shape and dtype; a lone key is ""
    num_actions: int
    frame_stack: int = 0  # in Atari, how many of the latest frames an agent sees
    reward_levels: tuple[float, ...] = ()  # the values that noise may swap a reward for, if known

    @property
    def kind(self) -> Literal["atari", "image", "vector"]:
        (key, shape, _), *_ = self.parts
        return "atari" if self.frame_stack else "image" if not key and is_image(shape) else "vector"

    @property
    def size(self) -> int:
        """Numbers in what an agent sees."""
        return max(self.frame_stack, 1) * sum(math.prod(shape) for _, shape, _ in self.parts)

    def example(self, *leading: int) -> Observation:
        """Zeros, in the form of what an agent sees."""
        leading += (self.frame_stack,) * bool(self.frame_stack)
        return self.assemble(
            [np.zeros((*leading, *shape), dtype) for _, shape, dtype in self.parts]
        )

    def assemble(self, parts: Sequence[Any]) -> Observation:
        keys = [key for key, _, _ in self.parts]
        return parts[0] if keys == [""] else dict(zip(keys, parts, strict=True))

    def to_rows(self, batch: Observation) -> np.ndarray:
        """A batch as one array, for storing: images as they are, and the rest as [B, size]."""
        if self.kind != "vector":
            return batch
        return np.hstack([part.reshape(len(part), -1) for part in self.split(batch)], dtype="f4")

    def from_rows(self, rows: Any) -> Observation:
        """The inverse, for numpy's arrays or JAX's."""
        if self.kind != "vector" and rows.ndim > 2:
            return rows
        parts, start = [], 0
        for _, shape, dtype in self.parts:
            start += (size := math.prod(shape))
            parts.append(rows[:, start - size : start].reshape(-1, *shape).astype(dtype))
        return self.assemble(parts)

    def split(self, observation: Observation) -> list[Any]:
        return [observation[key] if key else observation for key, _, _ in self.parts]


def atari_spec(num_actions: int, frame_stack: int, reward_levels: tuple[float, ...]) -> Spec:
    return Spec((("", (FRAME_SIZE, FRAME_SIZE), "uint8"),), num_actions, frame_stack, reward_levels)


class Step(NamedTuple):
    """What N environments return. An ended episode has already restarted: there is no reset step.

    In Atari an observation here is only the newest frame, uint8 [84, 84]. The next step may
    overwrite the arrays.
    """

    observation: Observation  # [N, ...] what to act on next
    final_observation: Observation  # [K, ...] where each of the K episodes that ended did so
    reward: np.ndarray  # [N] float32: 1 at a task's goal, or a whole game's clipped reward
    score: np.ndarray  # [N] float32: the reward to report, never clipped
    terminated: np.ndarray  # [N] bool: nothing follows, so the value is 0
    truncated: np.ndarray  # [N] bool: cut by the step limit, and not terminated
    game_over: np.ndarray  # [N] bool: the reported episode ended; not so at a mere lost life
    start: np.ndarray | int = 0  # [N] which of its saved starts the step's episode began from
    ram: np.ndarray | None = None  # [N, 128] uint8 in Atari, from before any restart


class NoPictures(InputError):
    """The environment cannot be drawn."""


class Environments:
    """N environments that step together. Each depends on its own seed and actions alone."""

    def reset(self) -> Observation:
        """Start every environment's first episode, and return the observations."""
        raise NotImplementedError

    def send(self, actions: np.ndarray) -> None:
        """Begin a step. It runs while the caller does other work, if the back end can."""
        raise NotImplementedError

    def receive(self) -> Step:
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Step:
        self.send(actions)
        return self.receive()

    def retire(self, finished: np.ndarray) -> None:
        """The steps of these environments, bool [N], will be ignored, and so may be skipped."""

    def screens(self) -> np.ndarray:
        """What a person would see now: uint8 [N, height, width, 3]."""
        raise NotImplementedError

    def snapshot(self) -> list[bytes]:
        """Each environment's state; nothing if this back end cannot save it."""
        return []

    def restore(self, snapshot: Sequence[bytes], count: Callable[[Step], object]) -> Observation:
        """Continue from a snapshot, instead of `reset`. Steps played on the way go to `count`."""
        raise NotImplementedError

    def close(self) -> None:
        pass
