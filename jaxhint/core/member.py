"""A member is one independent run. Its randomness depends on its seed, task and hint alone."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxhint.envs.tasks import Task

if TYPE_CHECKING:  # it gathers the tables of every layer, and so lies above them
    from jaxhint.settings import Settings


@dataclass(frozen=True)
class Member:
    method: str
    seed: int
    settings: "Settings"
    task: Task | None = None
    hint: str | None = None
    other_hint: str | None = None  # another task's, if `hint_from` asks for one

    @property
    def given_hint(self) -> str | None:
        return {"own": self.hint, "other": self.other_hint, "none": None}[self.settings.hint_from]

    @property
    def game(self) -> str:
        return self.task.game if self.task else str(self.settings.env)

    def rng(self, purpose: str, *counters: int) -> np.random.Generator:
        """A stream that is named, not stored, so that a resumed run draws the same numbers."""
        name = f"{purpose}/{self.task.name if self.task else ''}/{self.hint or ''}"
        return np.random.default_rng([self.seed, zlib.crc32(name.encode()), *counters])


def keys(members: Sequence[Member], purpose: str, words: int = 2) -> np.ndarray:
    """The data of a JAX key for each member: uint32 [members, words]."""
    return np.stack([m.rng(purpose).integers(2**32, size=words, dtype=np.uint32) for m in members])


def stack[T](members: Sequence[Member], build: Callable[[Member], T]) -> T:
    """Each member's pytree, along a leading member axis. Python floats become float32."""

    def join(*leaves: object) -> np.ndarray:
        stacked = np.stack(jax.device_get(leaves))
        return stacked.astype(jax.dtypes.canonicalize_dtype(stacked.dtype), copy=False)

    return jax.tree.map(join, *map(build, members))
