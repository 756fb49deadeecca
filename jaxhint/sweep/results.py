"""Reading a run folder, finished or under way. Nothing here loads JAX."""

import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxhint import migrations
from jaxhint.arrays import Damaged, read_arrays
from jaxhint.envs.names import sets_missions
from jaxhint.errors import InputError
from jaxhint.files import read_text, user_path
from jaxhint.migrations import FORMAT
from jaxhint.sweep.history import History
from jaxhint.sweep.relevance import depends_on_hint

MANIFEST, EPISODE = "run.json", "episode.npz"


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
    pretrained_by_seed: bool = False  # it shares a pre-training with its seed's other tasks
    times: Sequence[float] = ()  # when each row of `curve` was reached, or 0 if that is unknown

    @functools.cached_property
    def depends_on_hint(self) -> bool:
        return depends_on_hint(self.method, self.settings)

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
    def has_goal(self) -> bool:
        return self.task is not None or sets_missions(self.settings["env"])

    @property
    def success_rate(self) -> float | None:
        """A task's return is 1 at the goal, and a mission's above 0; otherwise both are 0."""
        if not self.has_goal or self.mean_return is None or self.task is not None:
            return self.mean_return if self.has_goal else None
        return float(np.mean(np.asarray(self.returns) > 0))

    @property
    def score(self) -> float | None:
        return self.success_rate if self.has_goal else self.mean_return


@dataclass(frozen=True, eq=False)
class RunResults:
    folder: Path
    manifest: Mapping[str, Any]
    members: tuple[Result, ...]
    seconds: float  # wall time spent training the members
    devices: tuple[str, ...] = ()  # that trained them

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
                "successes": member.total("successes") if member.has_goal else None,
                "success_rate": member.success_rate,
                "mean_return": member.mean_return,
            }
            for member in self.members
        ]
        steps = sum(member.steps for member in self.members)
        return {
            "format": FORMAT,
            "steps_per_second": steps / self.seconds if self.seconds else 0.0,
            "devices": list(self.devices),
            "data": self.manifest["data"],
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
        if manifest["format"] <= FORMAT:
            return migrations.manifest(manifest)
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged ({error})") from None
    raise InputError(f"{folder}: has format {manifest['format']}; upgrade jaxhint to open it")


class Wave(NamedTuple):
    history: History
    returns: np.ndarray | None = None  # [members, episodes], once it has finished
    target: int = 0  # the `steps` that it finished


def read_wave(folder: Path, index: int) -> Wave:
    """A damaged file counts as absent: a run that needs it writes it again."""
    with suppress(FileNotFoundError, Damaged, KeyError):
        saved = migrations.history(read_arrays(wave_folder(folder, index) / "history.npz"))
        return Wave(History.from_state(saved), saved.get("returns"), int(saved.get("target", 0)))
    return Wave(History())


def read_run(folder: str | Path) -> RunResults:
    folder = user_path(folder)
    manifest, seconds, members, devices = read_manifest(folder), 0.0, {}, set()

    @functools.cache
    def settings(number: int, steps: int) -> Mapping[str, Any]:
        """A result keeps the lengths that it was trained with, until a newer one replaces it."""
        table = manifest["settings"][number]
        if steps in (0, table["steps"]):
            return table
        then = manifest["lengths"].get(str(steps), {}) | {"steps": steps}
        return {key: then.get(key, value) for key, value in table.items()}

    for index, indices in enumerate(manifest["waves"]):
        wave = read_wave(folder, index)
        seconds += wave.history.seconds
        devices.update(wave.history.devices)
        curves = wave.history.curves()
        for position, i in enumerate(indices):
            entry = manifest["members"][i]
            task = {} if entry["task"] is None else manifest["tasks"][entry["task"]]
            members[i] = Result(
                id=entry["id"],
                method=entry["method"],
                seed=entry["seed"],
                task=task.get("name"),
                hint=entry["hint"],
                source=task.get("source"),
                settings=settings(entry["settings"], wave.target),
                curve=curves[position] if curves else {},
                returns=None if wave.returns is None else wave.returns[position],
                pretrained_by_seed=entry["pretrained_by_seed"],
                times=wave.history.times,
            )
    ordered = tuple(members[i] for i in sorted(members))
    return RunResults(folder, manifest, ordered, seconds, tuple(sorted(devices)))


def read_runs(folders: Sequence[str | Path] | str | Path) -> list[RunResults]:
    if not (named := [folders] if isinstance(folders, str | Path) else folders):
        raise InputError("give at least one run folder")
    return list(map(read_run, named))


def model_notes(folder: Path) -> list[dict[str, Any]]:
    """What the run's H, R and experts were trained on, and their held-out scores."""
    notes = []
    for path in [
        p for name in ("H", "R", "expert") for p in sorted(folder.glob(f"models/{name}-*.npz"))
    ]:
        with suppress(Damaged, KeyError):
            about = json.loads(str(read_arrays(path)["header"])).items()
            kept = {k: v for k, v in about if k != "format" and not isinstance(v, list | dict)}
            notes.append({"file": f"models/{path.name}", **kept})
    return notes
