"""Train Atari agents from language hints and other weak supervision."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names load on first use, so that the losses, `--help` and emulator workers import no more than
# they need.
_HOMES = {
    "Decision": "core.trajectory",
    "InputError": "errors",
    "Learner": "core.learner",
    "Prediction": "core.optimizer",
    "Record": "schema",
    "Traced": "schema",
    "bench": "commands.bench",
    "dry_run": "commands.train",
    "evaluate": "commands.evaluate",
    "fetch_learn": "data.fetch",
    "hint": "commands.language",
    "load_classifier": "commands.language",
    "load_curves": "report.frames",
    "load_decoder": "commands.language",
    "load_follower": "commands.play",
    "load_policy": "commands.evaluate",
    "load_results": "report.frames",
    "make_env": "commands.gymnasium_env",
    "make_start": "commands.tasks",
    "play": "commands.play",
    "probe_ram": "commands.ram",
    "read_run": "sweep.results",
    "sample": "core.learner",
    "score": "commands.language",
    "tasks": "commands.tasks",
    "train": "commands.train",
    "train_follower": "commands.follower",
    "write_report": "report",
}

if TYPE_CHECKING:
    from jaxhint import losses as losses
    from jaxhint.commands.train import train as train


def __getattr__(name: str) -> Any:
    if name == "losses":
        return importlib.import_module("jaxhint.losses")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxhint' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxhint.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["losses", *_HOMES]
