"""`jaxhint train`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxhint import runtime, signals
from jaxhint.commands.episode import save_episode
from jaxhint.commands.evaluate import film
from jaxhint.core.member import Member
from jaxhint.envs.base import NoPictures
from jaxhint.errors import InputError
from jaxhint.files import user_path, write_json
from jaxhint.messages import say, warn
from jaxhint.methods import tie_breaking
from jaxhint.methods.registry import method_of
from jaxhint.migrations import FORMAT
from jaxhint.settings import flatten
from jaxhint.sweep import waves
from jaxhint.sweep.admission import admit, warn_of_ignored
from jaxhint.sweep.cluster import leave_gpus_free, refuse_live_array, submit
from jaxhint.sweep.config import Study, load_study
from jaxhint.sweep.devices import announce
from jaxhint.sweep.driver import Callback
from jaxhint.sweep.manifest import members_of
from jaxhint.sweep.relevance import uses_hint
from jaxhint.sweep.results import RunResults, read_run
from jaxhint.sweep.runner import claim, run_waves, stored_manifest, unfinished


def train(
    config: str | Path,
    overrides: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | Path,
    cluster: str | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run a preset or a TOML file in the folder `out`, or resume it there; return the summary.

    Settings are given as keywords, as in `seeds=[0, 1], ppo={"clip": 0.1}`, or by dotted name in
    `overrides`. `cluster` is "slurm", or "local" to try the same path on this machine.
    `callback` gets each member's new rows of metrics, one at a time, each with its `id` and `step`.
    """
    folder, changes = user_path(out), flatten(overrides or {}) | flatten(settings)
    study = load_study(config, changes)
    if study.variants[0].experiment == "tie-breaking":
        return _tie_breaking(study, folder)
    if cluster:
        if callback:
            raise InputError("callback: a cluster's tasks cannot call back; use read_run instead")
        leave_gpus_free(cluster)
    runtime.prepare()
    refuse_live_array(folder)
    if old := stored_manifest(folder):
        study = load_study(config, changes, old["defaults"])
    manifest, planned = admit(old, study)
    pending, run = unfinished(folder, manifest), study.axes.run
    _warn_of_larger_waves(study, [planned[index] for index in pending])
    if cluster != "slurm" or run.memory_gb:  # its nodes are not this machine
        waves.check_memory([planned[index] for index in pending], run)
    with signals.deferred_signals(), claim(folder, old, manifest):
        try:
            if pending and cluster:
                submit(folder, pending, cluster, study.axes.slurm, waves.threads_for(run))
            elif pending:
                announce(run.progress)
                run_waves(folder, pending, callback)
        except signals.Interrupted:
            _summarise(read_run(folder))
            raise
        summary = _summarise(results := read_run(folder))
        _show(results, study)
    return summary


def _summarise(results: RunResults) -> dict[str, Any]:
    write_json(results.folder / "summary.json", summary := results.summary())
    return summary


def _warn_of_larger_waves(study: Study, pending: Sequence[Sequence[Member]]) -> None:
    if 0 < study.axes.run.population < (largest := max(map(len, pending), default=0)):
        warn(f"run.population applies only to new members; earlier waves keep up to {largest}")


def _show(results: RunResults, study: Study) -> None:
    from jaxhint.report import draw_curves, results_table

    if study.axes.run.progress:
        say(results_table([results]))
    if failed := [member.id for member in results.members if member.failed]:
        warn(f"{len(failed)} of {len(results.members)} members turned NaN, first {failed[0]}")
    draw_curves([results], results.folder / "curves.png")
    saved = [
        (result.mean_return, result.depends_on_hint, -i)  # of equals, one with a hint
        for i, result in enumerate(results.members)
        if result.mean_return is not None
        and (results.folder / f"policies/{result.id}.npz").exists()
    ]
    if study.axes.run.video and saved:
        members = members_of(dict(results.manifest))
        ranked = [(results.members[-i], members[-i]) for *_, i in sorted(saved, reverse=True)]
        shaped = [
            (r, m)
            for r, m in ranked
            if method_of(m).hint_reward and uses_hint(r.method, r.settings)
        ]
        with suppress(signals.Interrupted, NoPictures):  # the study itself is done
            film(results.folder, *ranked[0], results.folder / "agent.gif")
            if shaped:
                save_episode(results, *shaped[0])


def _tie_breaking(study: Study, folder: Path) -> dict[str, Any]:
    if len(study.variants) > 1 or len(study.axes.seeds) > 1:
        raise InputError("tie-breaking takes one seed and one value of each setting")
    path = folder / "summary.json"
    repeated = path.is_file() and b'"tie_breaking"' in path.read_bytes()
    if not repeated and stored_manifest(folder):
        raise InputError(f"{folder}: holds another study; choose another --out")
    warn_of_ignored(sorted(study.given - {"experiment", "seeds", "steps", "xi"}))
    settings = study.variants[0]
    outcomes = tie_breaking.simulate(study.axes.seeds[0], settings.steps, settings.xi)
    say(tie_breaking.table(outcomes))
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
    folder, changes = user_path(out) if out else None, flatten(overrides or {}) | flatten(settings)
    study = load_study(config, changes)
    if study.variants[0].experiment == "tie-breaking":
        return "tie-breaking is a simulation, and has no members"
    runtime.prepare()
    if old := stored_manifest(folder) if folder else None:
        study = load_study(config, changes, old["defaults"])
    manifest, planned = admit(old, study)
    pending = unfinished(folder, manifest) if folder and old else range(len(planned))
    planned, run = [planned[index] for index in pending], study.axes.run
    _warn_of_larger_waves(study, planned)
    try:
        waves.check_memory(planned, run)
    except InputError as error:
        warn(f"this machine would refuse it: {error}")
    swept = RunResults(Path(), manifest, (), 0).swept
    lines = []
    for wave in pending:
        for entry in map(manifest["members"].__getitem__, manifest["waves"][wave]):
            table = manifest["settings"][entry["settings"]]
            values = [f"{key}={table[key]}" for key in swept if key in table]
            hint = [repr(entry["hint"])] if entry["hint"] else []
            lines.append("  ".join([f"wave {wave}", entry["id"], *values, *hint]))
    at_once, peak = waves.peak_memory(planned, run)
    total = (
        f"{len(lines):,} of {len(manifest['members']):,} members to run,"
        f" {manifest['config']['steps']:,} steps each, in {len(pending):,} waves,"
        f" {at_once} at a time; about {waves.gigabytes(peak)} of memory"
    )
    return "\n".join([*lines, total])
