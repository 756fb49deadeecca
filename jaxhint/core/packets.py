"""What a step sends to the device, packed so that it is one transfer."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxhint.envs.ale import RAM_BYTES
from jaxhint.envs.base import Observation, Spec, Step

_SMALL = 128  # numbers in an observation whose final one costs less to send always than to ask for


class Outcome(NamedTuple):
    """A packet on the device. Each field is [E, ...]."""

    observation: Observation  # in Atari, the newest frame alone
    reward: Array
    terminated: Array
    truncated: Array
    game_over: Array
    ram: Array | None = None
    hints: Array | None = None
    ending: Observation | None = None


@dataclass(frozen=True)
class Packet:
    spec: Spec
    hint_width: int = 0  # for a policy that reads hints
    endings: bool = False  # whether final observations are wanted

    @functools.cached_property
    def holds_endings(self) -> bool:
        return self.endings and self.spec.size <= _SMALL

    @functools.cached_property
    def _dtype(self) -> np.dtype:
        groups = ("observation", "ending")[: 1 + self.holds_endings]
        fields: list = [
            (f"{g} {key}", t, shape) for g in groups for key, shape, t in self.spec.parts
        ]
        fields += [("reward", "f4"), ("terminated", "?"), ("truncated", "?"), ("game_over", "?")]
        fields += [("ram", "u1", (RAM_BYTES,))] * bool(self.spec.frame_stack)
        return np.dtype(fields + [("hints", "f4", (self.hint_width,))] * bool(self.hint_width))

    @property
    def size(self) -> int:
        return self._dtype.itemsize

    def pack(self, step: Step, hints: np.ndarray | None) -> np.ndarray:
        """uint8 [N, bytes], in new memory: a CPU device goes on using what it is given."""
        rows = (np.zeros if self.holds_endings else np.empty)(len(step.reward), self._dtype)
        for (key, _, _), part in zip(
            self.spec.parts, self.spec.split(step.observation), strict=True
        ):
            rows[f"observation {key}"] = part
        if self.holds_endings and step.final_observation is not None:
            ended, parts = step.terminated | step.truncated, self.spec.split(step.final_observation)
            for (key, _, _), part in zip(self.spec.parts, parts, strict=True):
                rows[f"ending {key}"][ended] = part
        rows["reward"], rows["game_over"] = step.reward, step.game_over
        rows["terminated"], rows["truncated"] = step.terminated, step.truncated
        if self.spec.frame_stack:
            rows["ram"] = 0 if step.ram is None else step.ram
        if self.hint_width:
            rows["hints"] = hints
        return rows.view(np.uint8).reshape(len(rows), -1)

    def unpack(self, rows: Array) -> Outcome:
        fields = {}
        for name, (kind, start, *_) in (self._dtype.fields or {}).items():
            raw, size = rows[:, start : start + kind.itemsize], kind.base.itemsize
            words = raw.reshape(len(rows), *kind.shape, *[size] * (size > 1))
            fields[name] = (
                words > 0
                if kind.base.kind == "b"
                else jax.lax.bitcast_convert_type(words, kind.base)
            )
        for group in ("observation", "ending")[: 1 + self.holds_endings]:
            parts = [fields.pop(f"{group} {key}") for key, _, _ in self.spec.parts]
            fields[group] = self.spec.assemble(parts)
        return Outcome(**fields)
