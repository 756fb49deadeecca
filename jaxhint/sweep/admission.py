"""Refusing what a study would add to its folder, before anything is written.

Members that a folder already holds are not asked again: they ran, and must be able to go on.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jaxhint.core.member import Member
from jaxhint.envs.ale import restores_exactly
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.errors import InputError
from jaxhint.messages import warn
from jaxhint.methods import checks
from jaxhint.migrations import EARLIER_DEFAULTS
from jaxhint.settings import as_flat, flatten
from jaxhint.sweep import weights_and_biases
from jaxhint.sweep.config import Study
from jaxhint.sweep.grid import expand, idle_sweeps, ignored
from jaxhint.sweep.manifest import Manifest, extend, members_of


class Plan(NamedTuple):
    manifest: Manifest
    waves: list[list[Member]]


def admit(old: Manifest | None, study: Study) -> Plan:
    if study.axes.run.wandb:
        weights_and_biases.check_installed()
    wanted = expand(study)
    _refuse_idle_sweeps(old, study, wanted)
    manifest = extend(old, study, wanted)
    members = members_of(manifest)
    added = members[len(old["members"]) if old else 0 :]
    for member in {(m.method, m.settings, m.task, m.hint): m for m in added}.values():
        checks.admit(member)
    warn_of_ignored(ignored(study, wanted))
    _warn_of_kept_defaults(manifest, study, members)
    for task in dict.fromkeys(member.task for member in added):
        recording = task and task.recording
        from_ram = task and (recording.origin if recording else task.start)
        if task and from_ram and not restores_exactly(task.game):
            warn(
                f"task {task.name!r} starts from RAM alone, which {task.game} may not go on from"
                " exactly; a start that `jaxhint start` records from power-on is exact"
            )
    return Plan(manifest, [[members[i] for i in wave] for wave in manifest["waves"]])


def warn_of_ignored(keys: Sequence[str]) -> None:
    if keys:
        warn(f"ignored, as nothing in this study uses them: {', '.join(keys)}")


def _refuse_idle_sweeps(old: Manifest | None, study: Study, members: Sequence[Member]) -> None:
    stored, now = flatten(old["config"]) if old else {}, flatten(study.resolved())
    if idle := [key for key in idle_sweeps(study, members) if stored.get(key) != now[key]]:
        raise InputError(
            f"{', '.join(idle)}: swept, but changes nothing in this study, so its arms would be"
            " the same runs; give one value"
        )


def _warn_of_kept_defaults(manifest: Manifest, study: Study, members: Sequence[Member]) -> None:
    in_montezuma = any(member.game == MONTEZUMA for member in members)
    in_force = as_flat(study.variants[0])
    kept = [
        f"{key}={str(value).lower()}"
        for key, value in manifest["defaults"].items()
        if key in EARLIER_DEFAULTS or (key == "goal_on_room_change" and in_montezuma)
        if key not in study.given and in_force[key] == value
    ]
    if kept:
        warn(
            f"this folder is from an earlier release, so it keeps {', '.join(kept)};"
            " train in a new one for today's defaults"
        )
