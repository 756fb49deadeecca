"""What the sweep runner needs from anything that trains."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

Tree = Any  # a pytree of arrays
Metrics = dict[str, np.ndarray]  # name -> [members]


class Evaluation(NamedTuple):
    """Fresh episodes of the final policies, on the true reward."""

    returns: np.ndarray  # [members, episodes]
    lengths: np.ndarray  # [members, episodes]


class Job(Protocol):
    """A population in training. It knows nothing of folders, signals or progress bars."""

    @property
    def steps(self) -> int:
        """Taken so far by each member."""

    @property
    def finished(self) -> bool: ...

    @property
    def devices(self) -> list[str]: ...

    def advance(self) -> Metrics:
        """Train for a moment, and return one row of metrics.

        Jobs that play report `episodes`, `successes`, `return_sum` and `length_sum` over the
        episodes that ended in this call. Every job reports `loss`; a member whose loss is not
        finite is marked as failed.
        """

    def state(self) -> Tree:
        """Everything that a resumed job needs, as a pytree of arrays (no typed PRNG keys)."""

    def restore(self, state: Tree) -> None:
        """Continue a newly built job from `state()`, whose leaves come back as numpy arrays."""

    def export(self) -> Sequence[Any]:
        """One `models.Model` for each member, or none."""

    def close(self) -> None: ...


class AgentJob(Job, Protocol):
    def evaluate(self) -> Evaluation: ...
