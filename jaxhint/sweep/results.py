"""Reading a run folder, finished or under way. Nothing here loads JAX."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.errors import InputError
from jaxhint.files import read_text, user_path
from jaxhint.sweep.history import History

FORMAT = 1
MANIFEST = "run.json"
# Settings that older folders lack, with the value that their members ran with.
_ADDED = {"ssi.reads_hint": False}


@dataclass(frozen=True, eq=False)
class Result:
    """One member, as far as it has come."""

    id: str  # safe as a file name
    method: str
    seed: int
    task: str | None
    hint: str | None
    source: str | None  # of the task's start and hints: "published", "bundled" or "user"
    settings: Mapping[str, Any]  # those that its method reads, by dotted name
    curve: Mapping[str, np.ndarray]  # `step`, `loss`, ...; empty before the first checkpoint
    returns: np.ndarray | None  # of fresh episodes of the final policy; None until it finishes

    @property
    def steps(self) -> int:
        return int(self.curve["step"][-1]) if self.curve else 0

    @property
    def failed(self) -> bool:
        return bool(self.curve) and not np.isfinite(self.curve["loss"]).all()

    @property
    def status(self) -> str:
        return "failed" if self.failed else "unfinished" if self.returns is None else "finished"

    def total(self, metric: str) -> int | None:
        return int(self.curve[metric].sum()) if metric in self.curve else None

    @property
    def mean_return(self) -> float | None:
        return None if self.returns is None or self.failed else float(self.returns.mean())

    @property
    def success_rate(self) -> float | None:
        """A task's return is 1 at the goal and otherwise 0."""
        return None if self.task is None else self.mean_return


@dataclass(frozen=True, eq=False)
class RunResults:
    folder: Path
    manifest: Mapping[str, Any]
    members: tuple[Result, ...]
    seconds: float  # wall time spent training the members

    @property
    def swept(self) -> list[str]:
        """The settings that take more than one value."""
        tables = self.manifest["settings"]
        keys = dict.fromkeys(key for table in tables for key in table)
        return [k for k in keys if len({repr(table[k]) for table in tables if k in table}) > 1]

    def summary(self) -> dict[str, Any]:
        swept = self.swept
        members = [
            {
                "id": member.id,
                "method": member.method,
                "env": member.settings["env"],
                "task": member.task,
                "hint": member.hint,
                "source": member.source,
                "seed": member.seed,
                "settings": {key: member.settings.get(key) for key in swept},
                "status": member.status,
                "steps": member.steps,
                "episodes": member.total("episodes"),
                "successes": member.total("successes") if member.task else None,
                "success_rate": member.success_rate,
                "mean_return": member.mean_return,
            }
            for member in self.members
        ]
        steps = sum(member.steps for member in self.members)
        return {
            "format": FORMAT,
            "steps_per_second": steps / self.seconds if self.seconds else 0.0,
            "data": "public" if self.manifest["config"]["data"] else "bundled",
            "models": model_notes(self.folder),
            "members": members,
        }


def wave_folder(folder: Path, index: int) -> Path:
    return folder / "waves" / f"{index:04d}"


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: not a jaxhint run folder; it has no {MANIFEST}")
    try:
        manifest = json.loads(read_text(path, limit_mb=1024))
        newer = manifest["format"] > FORMAT
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged ({error})") from None
    if newer:
        raise InputError(f"{folder}: has format {manifest['format']}; upgrade jaxhint to open it")
    return manifest


def read_wave(folder: Path, index: int, steps: int) -> tuple[History, np.ndarray | None]:
    """A wave's metrics, and its final returns [members, episodes] if it has reached `steps`."""
    with _unless_damaged(), np.load(wave_folder(folder, index) / "history.npz") as file:
        saved = dict(file)
        return History.from_state(saved), saved["returns"] if saved.get("target") == steps else None
    return History(), None


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """A damaged file counts as absent: a run that needs it writes it again."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception:  # a damaged zip surfaces as any of a dozen types
        return


def read_run(folder: str | Path) -> RunResults:
    folder = user_path(folder)
    manifest, seconds = read_manifest(folder), 0.0
    progress: dict[int, tuple[Mapping[str, np.ndarray], np.ndarray | None]] = {}
    for index, wave in enumerate(manifest["waves"]):
        history, returns = read_wave(folder, index, manifest["config"]["steps"])
        seconds += history.seconds
        for position, curve in enumerate(history.curves()):
            progress[wave[position]] = curve, None if returns is None else returns[position]
    members, tables = [], list(map(_with_added, manifest["settings"]))
    for index, entry in enumerate(manifest["members"]):
        task = {} if entry["task"] is None else manifest["tasks"][entry["task"]]
        named = entry["id"], entry["method"], entry["seed"], task.get("name"), entry["hint"]
        settings = tables[entry["settings"]]
        members.append(
            Result(*named, task.get("source"), settings, *progress.get(index, ({}, None)))
        )
    return RunResults(folder, manifest, tuple(members), seconds)


def _with_added(table: dict[str, Any]) -> dict[str, Any]:
    """So that a report pools an older folder's members with their like in a newer one."""
    read = {key.partition(".")[0] for key in table}
    return table | {k: table.get(k, v) for k, v in _ADDED.items() if k.partition(".")[0] in read}


def model_notes(folder: Path) -> list[dict[str, Any]]:
    """What the run's H, R and experts were trained on, and their held-out scores."""
    notes = []
    for path in [
        p for name in ("H", "R", "expert") for p in sorted(folder.glob(f"models/{name}-*.npz"))
    ]:
        with _unless_damaged(), np.load(path) as file:
            about = json.loads(str(file["header"])).items()
            kept = {k: v for k, v in about if k != "format" and not isinstance(v, list | dict)}
            notes.append({"file": f"models/{path.name}", **kept})
    return notes
