"""`run.json`: what a run folder holds, and whether a study may continue in it."""

import dataclasses
import hashlib
import json
import platform
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from jaxhint.data import bundled, learn
from jaxhint.data.demonstration_files import fingerprint
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.settings import PATHS, Settings, as_flat, flatten, nest
from jaxhint.sweep.config import Study
from jaxhint.sweep.grid import read_by
from jaxhint.sweep.results import FORMAT
from jaxhint.sweep.waves import plan
from jaxhint.training.member import Member

Manifest = dict[str, Any]

_PACKAGES = {
    "jaxhint",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "envpool",
    "ale-py",
    "orbax-checkpoint",
    "numpy",
}
_STUDY_WIDE = ("steps", *PATHS)
_TASKS = TypeAdapter(list[Task], config=ConfigDict(ser_json_bytes="hex", val_json_bytes="hex"))


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def name_of(member: Member) -> str:
    """A file name that tells members apart, whatever they are called. `steps` may grow."""
    changed = flatten(member.settings.model_dump(mode="json", exclude_defaults=True))
    changed = {key: key in PATHS or value for key, value in changed.items() if key != "steps"}
    task = member.task and (member.task.name, member.task.start is None)
    played = member.task.name if member.task else member.settings.env
    words = filter(None, (member.method, played, f"seed{member.seed}"))
    slug = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(words))[:60].strip("-")
    return f"{slug}-{digest(member.method, member.seed, task, member.hint, changed)}"


def checksums(settings: Settings) -> dict[str, Any]:
    """For each setting that names a file, what is in it."""
    paths = {key: path for key in PATHS if (path := as_flat(settings)[key])}
    found = {key: fingerprint(path) for key, path in paths.items() if key != "data"}
    public = {"data": learn.checksums(Path(paths["data"]))} if "data" in paths else {}
    return found | public | {"bundled": bundled.checksum()}


def versions() -> dict[str, str]:
    found = {
        name: d.version
        for d in metadata.distributions()
        if (name := d.name.replace("_", "-")) in _PACKAGES
    }
    return {"python": platform.python_version(), **dict(sorted(found.items()))}


def members_of(manifest: Manifest) -> list[Member]:
    settings = [Settings.parse(nest(table)) for table in manifest["settings"]]
    tasks = _TASKS.validate_json(json.dumps(manifest["tasks"]))
    return [
        Member(
            entry["method"],
            entry["seed"],
            settings[entry["settings"]],
            None if entry["task"] is None else tasks[entry["task"]],
            entry["hint"],
        )
        for entry in manifest["members"]
    ]


def extend(old: Manifest | None, study: Study, wanted: Sequence[Member]) -> Manifest:
    """The old members in their old waves, and new waves for what the study adds."""
    sums = checksums(study.variants[0])
    members, ids, waves, used = [], [], [], []
    if old:
        _check_data(old, study, sums)
        shared = {key: as_flat(study.variants[0])[key] for key in _STUDY_WIDE}
        tables = [
            {key: shared.get(key, value) for key, value in t.items()} for t in old["settings"]
        ]
        members = members_of(old | {"settings": tables})
        _check_members(members, wanted)
        ids, waves, used = [entry["id"] for entry in old["members"]], old["waves"], old["versions"]
    known = set(members)
    added = [member for member in wanted if member not in known]
    members += added
    ids += map(name_of, added)
    position = {member: i for i, member in enumerate(members)}
    arms = _numbered([(member.method, member.settings) for member in members])
    tasks = _numbered([member.task for member in members if member.task])
    return {
        "format": FORMAT,
        "config": study.resolved(),
        "versions": used + [now for now in [versions()] if now not in used],
        "checksums": sums,
        "settings": [read_by(*arm) for arm in arms],
        "tasks": json.loads(_TASKS.dump_json(list(tasks))),
        "members": [
            {
                "id": name,
                "method": member.method,
                "seed": member.seed,
                "task": tasks.get(member.task),
                "hint": member.hint,
                "settings": arms[member.method, member.settings],
            }
            for name, member in zip(ids, members, strict=True)
        ],
        "waves": waves + [[position[m] for m in wave] for wave in plan(added, study.axes.run)],
    }


def _numbered(items: Sequence[Any]) -> dict[Any, int]:
    return {item: i for i, item in enumerate(dict.fromkeys(items))}


def _conflict(reason: str) -> InputError:
    return InputError(f"cannot resume: {reason}. Use another --out for a different study")


def _check_data(old: Manifest, study: Study, sums: Mapping[str, Any]) -> None:
    if (steps := study.variants[0].steps) < old["config"]["steps"]:
        raise _conflict(f"steps was {old['config']['steps']}, and cannot fall to {steps}")
    for key in PATHS:
        if old["checksums"].get(key) != sums.get(key):
            before, now = flatten(old["config"])[key], as_flat(study.variants[0])[key]
            raise _conflict(
                f"{key} ({now or 'unset'}) differs from what it was ({before or 'unset'})"
            )


def _check_members(old: Sequence[Member], new: Sequence[Member]) -> None:
    """A sweep may grow, or be asked for in part. A value may not be swapped for another."""
    before, now = _values(old), _values(new)
    for key, values in before.items():
        if key in now and not (values <= now[key] or now[key] <= values):
            was, is_now = (", ".join(sorted(side)) for side in (values, now[key]))
            raise _conflict(f"{key} was {was}, and is now {is_now}")
    tasks = {member.task.name: member.task for member in old if member.task}
    for task in {member.task for member in new if member.task}:
        for field in dataclasses.fields(Task) if task.name in tasks else ():
            if getattr(task, field.name) != getattr(tasks[task.name], field.name):
                raise _conflict(f"the {field.name} of task {task.name!r} has changed")


def _values(members: Sequence[Member]) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for arm in {(member.method, member.settings) for member in members}:
        for key, value in read_by(*arm).items():
            values.setdefault(key, set()).add(json.dumps(value))
    return values
