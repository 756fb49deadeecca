"""Logs for Weights & Biases: a run for each member, which a resumed study goes on with."""

import json
import uuid
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.errors import InputError
from jaxhint.files import read_text, write_json
from jaxhint.sweep.points import points


def check_installed() -> None:
    if not find_spec("wandb"):
        raise InputError('run.wandb needs pip install ".[wandb]"')


class WandbLog:
    def __init__(self, folder: Path, project: str, about: dict[str, Any], has_goal: bool) -> None:
        """`about` names the member, and holds its settings."""
        import wandb

        self._note, self._has_goal = folder / "wandb" / f"{about['id']}.json", has_goal
        self._steps = about["steps"]
        self._sent: dict[str, Any] = {"id": uuid.uuid4().hex, "step": 0}
        if self._note.exists():
            self._sent = json.loads(read_text(self._note, limit_mb=1))
        # Only metrics and settings leave the machine.
        private = {"save_code": False, "disable_git": True, "x_disable_meta": True}
        self._run = wandb.init(
            project=project,
            dir=folder,
            id=self._sent["id"],
            name=about["id"],
            group=folder.resolve().name,
            job_type=about["method"],
            config=about,
            allow_val_change=True,  # `steps` may grow
            resume="allow",
            reinit="create_new",
            settings={"silent": True, "console": "off", **private},
        )
        write_json(self._note, self._sent)

    def extend(self, curve: Mapping[str, np.ndarray], times: Sequence[float]) -> None:
        for step, _, values in points(
            curve, times, self._sent["step"], self._steps, self._has_goal
        ):
            self._run.log(values, step=step, commit=True)
            self._sent["step"] = step
        write_json(self._note, self._sent)

    def conclude(self, returns: np.ndarray) -> None:
        self._run.summary["final/return"] = float(returns.mean())

    def close(self) -> None:
        self._run.finish()
