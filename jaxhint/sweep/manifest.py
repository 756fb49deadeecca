"""`run.json`: what a run folder holds, and whether a study may continue in it."""

import dataclasses
import functools
import hashlib
import json
import platform
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from jaxhint.core.member import Member
from jaxhint.data import bundled, clips, demonstration_files, learn
from jaxhint.data.clip_lists import is_clip_list
from jaxhint.data.fetch import SOURCES
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.methods.registry import method_of, read_by, settings_for
from jaxhint.migrations import EARLIER_DEFAULTS, FORMAT
from jaxhint.plugins import check_unedited, fingerprint
from jaxhint.settings import PATHS, Settings, as_flat, flatten, nest
from jaxhint.sweep.config import Study
from jaxhint.sweep.grid import played_by
from jaxhint.sweep.relevance import depends_on_hint, effective
from jaxhint.sweep.waves import plan

Manifest = dict[str, Any]
Arm = tuple[str, Settings]  # a method, and its settings

_PACKAGES = {
    "jaxhint",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "envpool",
    "ale-py",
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
    if member.task and member.task.goal and not changed.pop("goal_on_room_change", False):
        changed["goal_on_room_change"] = False  # stored names lack it where it was true
    read = flatten(member.settings.model_dump(mode="json", exclude_unset=True))
    for key, (earlier, _) in EARLIER_DEFAULTS.items():  # and they lack these
        changed.pop(key, None)
        changed |= {key: read[key]} if read.get(key, earlier) != earlier else {}
    task = member.task and (member.task.name, member.task.start is None)
    played = member.task.name if member.task else member.settings.env
    words = filter(None, (member.method, played, f"seed{member.seed}"))
    slug = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(words))[:60].strip("-")
    return f"{slug}-{digest(member.method, member.seed, task, member.hint, changed)}"


def checksums(settings: Settings) -> dict[str, Any]:
    """For each setting that names a file, what is in it."""
    paths = {key: path for key in PATHS if (path := as_flat(settings)[key])}
    found: dict[str, Any] = {
        key: demonstration_files.fingerprint(path) for key, path in paths.items() if key != "data"
    }
    if data := paths.get("data"):
        found["data"] = (clips.fingerprint if is_clip_list(data) else learn.checksums)(Path(data))
    return found | {"bundled": bundled.checksum()}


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
            entry.get("other_hint"),
        )
        for entry in manifest["members"]
    ]


def extend(old: Manifest | None, study: Study, wanted: Sequence[Member]) -> Manifest:
    """The old members in their old waves, and new waves for what the study adds."""
    first, sums = study.variants[0], checksums(study.variants[0])
    members, ids, waves, used, lengths, defaults = [], [], [], [], {}, {}
    if old:
        _check_data(old, study, sums)
        check_unedited(old["code"])
        shared = {key: as_flat(first)[key] for key in _STUDY_WIDE} | _longer_ssi(old, study)
        tables = [{k: shared.get(k, v) for k, v in table.items()} for table in old["settings"]]
        complete = functools.cache(settings_for)  # a plugin's options, in a folder from before them
        members = [
            dataclasses.replace(member, settings=complete(member.method, member.settings))
            for member in members_of(old | {"settings": tables})
        ]
        wanted = _with_stored_tasks(members, wanted)
        ids, waves, used = [entry["id"] for entry in old["members"]], old["waves"], old["versions"]
        lengths, defaults = old["lengths"], old["defaults"]
    played = played_by([*members, *wanted])
    used_by = functools.cache(lambda *arm: effective(arm[0], read_by(*arm), played))
    text = functools.cache(lambda *arm: json.dumps(used_by(*arm)))
    by_hint = functools.cache(lambda *arm: depends_on_hint(arm[0], read_by(*arm)))
    _check_values(set(_arms(members)), set(_arms(wanted)), used_by)

    def identity(member: Member) -> Hashable:
        arm = member.method, member.settings
        return member.method, member.seed, member.task, by_hint(*arm) and member.hint, text(*arm)

    known = set(map(identity, members))
    added = [member for member in wanted if identity(member) not in known]
    position = {member: i for i, member in enumerate(added, start=len(members))}
    members += added
    arms = _numbered(_arms(members))
    tables = [dict(read_by(*arm)) for arm in arms]
    tasks = _numbered([member.task for member in members if member.task])
    ssi = {table["ssi.steps"] for table in tables if "ssi.steps" in table}
    return {
        "format": FORMAT,
        "config": study.resolved(),
        "defaults": defaults,
        "lengths": lengths | {str(first.steps): {"ssi.steps": min(ssi)} if len(ssi) == 1 else {}},
        "versions": used + [now for now in [versions()] if now not in used],
        "checksums": sums,
        "data": _data_source(first.data, sums),
        "code": {name: fingerprint(name) for _, settings in arms for name in settings.plugins},
        "envs": played.envs,
        "settings": tables,
        "tasks": json.loads(_TASKS.dump_json(list(tasks))),
        "members": [
            {
                "id": name,
                "method": member.method,
                "seed": member.seed,
                "task": tasks.get(member.task),
                "hint": member.hint,
                "other_hint": member.other_hint,
                "settings": arms[member.method, member.settings],
                "pretrained_by_seed": bool(method_of(member).starts_from),
            }
            for name, member in zip([*ids, *map(name_of, added)], members, strict=True)
        ],
        "waves": waves + [[position[m] for m in wave] for wave in plan(added, study.axes.run)],
    }


def _arms(members: Sequence[Member]) -> list[tuple[str, Settings]]:
    return [(member.method, member.settings) for member in members]


def _numbered(items: Sequence[Any]) -> dict[Any, int]:
    return {item: i for i, item in enumerate(dict.fromkeys(items))}


def _data_source(data: str | None, sums: Mapping[str, Any]) -> str:
    if data is None:
        return "bundled"
    if is_clip_list(data):
        return "user"
    edited = {k for k, v in sums["data"].items() if k in SOURCES and v != SOURCES[k].sha256}
    text = {learn.ACTION_LABELS, learn.ANNOTATIONS}  # these may have been saved another way
    public = not edited or (edited <= text and learn.read_descriptions(Path(data)).is_public)
    return "public" if public else "user"


def _longer_ssi(old: Manifest, study: Study) -> dict[str, Any]:
    """SSI that was cut to `steps` grows with them, as it would in a new folder, and goes back."""
    before, now = old["config"]["steps"], study.variants[0]
    wanted = {"ssi.steps": now.ssi.steps}
    was_cut = old["lengths"][str(before)] == {"ssi.steps": min(before, Settings().ssi.steps)}
    returning = "ssi.steps" not in study.swept and old["lengths"].get(str(now.steps)) == wanted
    return wanted if was_cut and (study.ssi_follows_steps or returning) else {}


def _conflict(reason: str) -> InputError:
    return InputError(f"cannot resume: {reason}. Use another --out for a different study")


def _check_data(old: Manifest, study: Study, sums: Mapping[str, Any]) -> None:
    if (steps := study.variants[0].steps) < (least := min(map(int, old["lengths"]))):
        raise _conflict(f"steps was {least}, and cannot fall to {steps}")
    for key in PATHS:
        if old["checksums"].get(key) != sums.get(key):
            before, now = flatten(old["config"]).get(key), as_flat(study.variants[0])[key]
            raise _conflict(
                f"{key} ({now or 'unset'}) differs from what it was ({before or 'unset'})"
            )


def _with_stored_tasks(old: Sequence[Member], new: Sequence[Member]) -> list[Member]:
    """A task may gain hints. Each member holds its own, so the stored task serves for them too."""
    stored = {member.task.name: member.task for member in old if member.task}
    for task in {member.task for member in new if member.task and member.task.name in stored}:
        before = stored[task.name]
        same = vars(task) | {"hints": tuple(hint for hint in before.hints if hint in task.hints)}
        for field, value in vars(before).items():
            if same[field] != value:
                raise _conflict(f"the {field} of task {task.name!r} changed")
    return [dataclasses.replace(m, task=m.task and stored.get(m.task.name, m.task)) for m in new]


def _check_values(old: set[Arm], new: set[Arm], used_by: Callable[..., Mapping[str, Any]]) -> None:
    """A sweep may grow, or be asked for in part. A value may not be swapped for another."""

    def values(arms: set[Arm]) -> dict[str, set[str]]:
        found = defaultdict(set)
        for arm in arms:
            for key, value in used_by(*arm).items():
                found[key].add(json.dumps(value))
        return found

    before, now = values(old), values(new)
    for key, taken in before.items():
        if key in now and not (taken <= now[key] or now[key] <= taken):
            was, is_now = (", ".join(sorted(side)) for side in (taken, now[key]))
            raise _conflict(f"{key} was {was}, and is now {is_now}")
