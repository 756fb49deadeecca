"""The interface that both emulator back ends implement."""

from typing import NamedTuple, Protocol

import numpy as np

FRAME_SIZE = 84


class Step(NamedTuple):
    """What N environments return. An ended episode has already restarted: there is no reset step.

    The arrays belong to the caller; later steps do not overwrite them.
    """

    observation: np.ndarray  # [N, ...] what to act on next; frames are uint8 [stack, 84, 84]
    final_observation: np.ndarray  # [N, ...] the same, but from before any restart
    reward: np.ndarray  # [N] float32: 1 at a task's goal, or a whole game's clipped reward
    score: np.ndarray  # [N] float32: the reward to report, never clipped
    terminated: np.ndarray  # [N] bool: nothing follows, so the value is 0
    truncated: np.ndarray  # [N] bool: cut by the step limit, and not terminated
    game_over: np.ndarray  # [N] bool: the reported episode ended; not so at a mere lost life
    start: np.ndarray  # [N] int32: which of its saved starts the step's episode began from
    ram: np.ndarray  # [N, 128] uint8, from before any restart; [N, 0] outside Atari


class Environments(Protocol):
    """N environments that step together. Each depends on its own seed and actions alone."""

    @property
    def num_actions(self) -> int: ...

    def reset(self) -> np.ndarray:
        """Start every environment's first episode, and return the observations."""

    def step(self, actions: np.ndarray) -> Step: ...

    def screens(self) -> np.ndarray:
        """What a person would see now: uint8 [N, height, width, 3]."""

    def snapshot(self) -> np.ndarray:
        """The whole state as a uint8 vector; empty if this back end cannot save it."""

    def restore(self, snapshot: np.ndarray) -> np.ndarray:
        """Continue from a non-empty snapshot, instead of `reset`; return the observations."""

    def close(self) -> None: ...
