"""What can be added to any back end."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxhint.envs.base import Environments, Observation, Step


class Wrapper(Environments):
    def __init__(self, envs: Environments) -> None:
        self._envs = envs

    def reset(self) -> Observation:
        return self._envs.reset()

    def send(self, actions: np.ndarray) -> None:
        self._envs.send(actions)

    def receive(self) -> Step:
        return self._envs.receive()

    def screens(self) -> np.ndarray:
        return self._envs.screens()

    def close(self) -> None:
        self._envs.close()


class Replayed(Wrapper):
    """Cheap environments that cannot save a state get back to it by playing their actions again."""

    def __init__(self, envs: Environments, count: int, num_actions: int) -> None:
        super().__init__(envs)
        self._count, self._dtype, self._played = count, np.min_scalar_type(num_actions), bytearray()
        self._opening: Observation = None

    def reset(self) -> Observation:
        """Only once: a second would draw other first states than the snapshot's actions met."""
        if self._opening is None:
            self._opening = self._envs.reset()
        return self._opening

    def send(self, actions: np.ndarray) -> None:
        self._played += actions.astype(self._dtype).tobytes()
        self._envs.send(actions)

    def snapshot(self) -> list[bytes]:
        played = np.frombuffer(bytes(self._played), self._dtype).reshape(-1, self._count)
        return [column.tobytes() for column in played.T]

    def restore(self, snapshot: Sequence[bytes], count: Callable[[Step], object]) -> Observation:
        observation = self.reset()
        for actions in np.column_stack([np.frombuffer(part, self._dtype) for part in snapshot]):
            count(step := self.step(actions.astype(np.int32)))
            observation = step.observation
        return observation


class Segmented(Wrapper):
    """Ends the learner's episodes at `lengths` [N] steps, while the Atari game goes on.

    Such an end is both terminated, as nothing follows it, and truncated, as no life was lost.
    """

    def __init__(self, envs: Environments, lengths: np.ndarray) -> None:
        super().__init__(envs)
        self._lengths, self._ages = lengths, np.zeros_like(lengths)

    def receive(self) -> Step:
        step = self._envs.receive()
        ended, final = step.terminated | step.truncated, step.observation.copy()
        final[ended] = step.final_observation
        self._ages += 1
        cut = (self._ages == self._lengths) & ~ended
        self._ages[ended | cut] = 0
        return step._replace(
            terminated=step.terminated | cut,
            truncated=step.truncated | cut,
            final_observation=final[ended | cut],
        )
