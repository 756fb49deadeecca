"""A wave's metrics. They are checkpointed with its weights, so no row is lost or doubled."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxhint.arrays import write_arrays


@dataclass
class History:
    names: tuple[str, ...] = ()
    steps: list[int] = field(default_factory=list)
    rows: list[np.ndarray] = field(default_factory=list)  # each [metrics, members]
    times: list[float] = field(default_factory=list)  # when each row was reached, or 0 if unknown
    devices: list[str] = field(default_factory=list)  # every one that has trained it
    seconds: float = 0.0  # this wave's share of the wall time spent training

    def add(self, step: int, metrics: Mapping[str, np.ndarray], seconds: float) -> None:
        self.names = self.names or tuple(metrics)
        self.steps.append(step)
        self.rows.append(np.array([metrics[name] for name in self.names], np.float64))
        self.times.append(time.time())
        self.seconds += seconds

    def state(self) -> dict[str, np.ndarray]:
        return {
            "names": np.array(self.names, str),
            "devices": np.array(self.devices, str),
            "steps": np.array(self.steps, np.int64),
            "rows": np.array(self.rows),
            "times": np.array(self.times),
            "seconds": np.array(self.seconds),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        lists = {name: state[name].tolist() for name in ("steps", "times", "devices", "seconds")}
        return cls(names=tuple(state["names"].tolist()), rows=list(state["rows"]), **lists)

    def curves(self) -> list[dict[str, np.ndarray]]:
        """For each member, `step` and every metric, with one value a row."""
        steps = np.array(self.steps)
        return [
            {"step": steps, **dict(zip(self.names, columns, strict=True))}
            for columns in np.transpose(self.rows)
        ]

    def write(self, path: Path, **evaluation: Any) -> None:
        """The copy that reports read, which holds no weights."""
        write_arrays(path, self.state() | evaluation, compress=True)
