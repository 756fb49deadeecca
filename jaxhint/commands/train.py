"""`jaxhint train`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxhint import runtime
from jaxhint.commands.evaluate import film
from jaxhint.errors import InputError
from jaxhint.experiments import tie_breaking
from jaxhint.files import user_path, write_json
from jaxhint.settings import flatten
from jaxhint.sweep import waves
from jaxhint.sweep.cluster import refuse_live_array, submit
from jaxhint.sweep.config import Study, load_study
from jaxhint.sweep.driver import warn
from jaxhint.sweep.grid import expand, ignored
from jaxhint.sweep.manifest import extend, members_of
from jaxhint.sweep.results import FORMAT, MANIFEST, RunResults, read_run
from jaxhint.sweep.runner import claim, run_waves, stored_manifest, unfinished
from jaxhint.training.member import Member


def train(
    config: str | Path,
    overrides: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | Path,
    cluster: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run a preset or a TOML file in the folder `out`, or resume it there; return the summary.

    Settings are given as keywords, as in `seeds=[0, 1], ppo={"clip": 0.1}`, or by dotted name in
    `overrides`. `cluster` is "slurm", or "local" to try the same path on this machine.
    """
    folder = user_path(out)
    study = _study(config, flatten(overrides or {}) | flatten(settings), folder)
    if study.variants[0].experiment == "tie-breaking":
        return _tie_breaking(study, folder)
    runtime.prepare()
    members = expand(study)
    refuse_live_array(folder)
    with claim(folder, study, members) as manifest:
        pending = unfinished(folder, manifest)
        _warn_of_no_effect(study, members, [manifest["waves"][index] for index in pending])
        try:
            if pending and cluster:
                submit(
                    folder, pending, cluster, study.axes.slurm, waves.threads_for(study.axes.run)
                )
            elif pending:
                run_waves(folder, pending)
        finally:
            results = read_run(folder)
            write_json(folder / "summary.json", summary := results.summary())
        _show(results, study)
    return summary


def _study(config: str | Path, overrides: Mapping[str, Any], folder: Path | None) -> Study:
    # Adding steps to a study must not lengthen the SSI that its members started from.
    old = stored_manifest(folder) if folder and (folder / MANIFEST).exists() else None
    if old and any("ssi.steps" in table for table in old["settings"]):
        return load_study(config, overrides, old["config"]["ssi"]["steps"])
    return load_study(config, overrides)


def _warn_of_no_effect(
    study: Study, members: Sequence[Member], pending: Sequence[Sequence[int]]
) -> None:
    _warn_of_ignored(ignored(study, members))
    if 0 < study.axes.run.population < (largest := max(map(len, pending), default=0)):
        warn(f"run.population applies only to new members; earlier waves keep up to {largest}")


def _warn_of_ignored(keys: Sequence[str]) -> None:
    if keys:
        warn(f"ignored, as nothing in this study uses them: {', '.join(keys)}")


def _show(results: RunResults, study: Study) -> None:
    from jaxhint.report import draw_curves, results_table

    if study.axes.run.progress:
        print(results_table([results]))
    if failed := [member.id for member in results.members if member.failed]:
        warn(f"{len(failed)} of {len(results.members)} members turned NaN, first {failed[0]}")
    draw_curves([results], results.folder / "curves.png")
    saved = [
        (result.mean_return, -i)
        for i, result in enumerate(results.members)
        if result.mean_return is not None
        and (results.folder / f"policies/{result.id}.npz").exists()
    ]
    if study.axes.run.video and saved:
        best = -max(saved)[1]
        member = members_of(dict(results.manifest))[best]
        film(results.folder, results.members[best].id, member, results.folder / "agent.gif")


def _tie_breaking(study: Study, folder: Path) -> dict[str, Any]:
    if len(study.variants) > 1 or len(study.axes.seeds) > 1:
        raise InputError("tie-breaking takes one seed and one value of each setting")
    path = folder / "summary.json"
    repeated = path.is_file() and b'"tie_breaking"' in path.read_bytes()
    if not repeated and stored_manifest(folder):
        raise InputError(f"{folder}: holds another study; choose another --out")
    _warn_of_ignored(sorted(study.given - {"experiment", "seeds", "steps", "xi"}))
    settings = study.variants[0]
    outcomes = tie_breaking.simulate(study.axes.seeds[0], settings.steps, settings.xi)
    print(tie_breaking.table(outcomes))
    summary: dict[str, Any] = {
        "format": FORMAT,
        "steps_per_second": None,
        "members": [],
        "tie_breaking": outcomes,
    }
    write_json(path, summary)
    return summary


def dry_run(
    config: str | Path,
    overrides: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | Path | None = None,
    **settings: Any,
) -> str:
    """The members that `train` would run, their waves and their memory. Nothing is written."""
    folder = user_path(out) if out else None
    study = _study(config, flatten(overrides or {}) | flatten(settings), folder)
    if study.variants[0].experiment == "tie-breaking":
        return "tie-breaking is a simulation, and has no members"
    old = stored_manifest(folder) if folder else None
    wanted = expand(study)
    manifest = extend(old, study, wanted)
    members = members_of(manifest)
    pending = unfinished(folder, manifest) if folder and old else range(len(manifest["waves"]))
    _warn_of_no_effect(study, wanted, [manifest["waves"][index] for index in pending])
    swept = RunResults(Path(), manifest, (), 0).swept
    lines = []
    for wave in pending:
        for entry in map(manifest["members"].__getitem__, manifest["waves"][wave]):
            table = manifest["settings"][entry["settings"]]
            values = [f"{key}={table[key]}" for key in swept if key in table]
            hint = [repr(entry["hint"])] if entry["hint"] else []
            lines.append("  ".join([f"wave {wave}", entry["id"], *values, *hint]))
    planned = [[members[i] for i in manifest["waves"][wave]] for wave in pending]
    sizes = [sum(map(waves.memory, wave)) for wave in planned]
    processes = len(waves.core_shares(planned, study.axes.run))
    at_once = processes or waves.threads_for(study.axes.run)
    peak = (1 + processes) * runtime.BASE_BYTES + sum(sorted(sizes)[-at_once:])
    total = (
        f"{len(lines):,} of {len(members):,} members to run, {manifest['config']['steps']:,} steps"
        f" each, in {len(pending):,} waves, {at_once} at a time;"
        f" about {math.ceil(peak / 2**30 * 10) / 10} GB of memory"
    )
    return "\n".join([*lines, total])
