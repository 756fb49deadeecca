"""Running a study in its folder, from wherever it had got to."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from jaxhint import runtime
from jaxhint.errors import InputError
from jaxhint.experiments.registry import method_of
from jaxhint.files import locked, write_json
from jaxhint.signals import deferred_signals
from jaxhint.sweep.config import Run, Study
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.history import History
from jaxhint.sweep.manifest import Manifest, extend, members_of
from jaxhint.sweep.results import MANIFEST, read_manifest, read_wave, wave_folder
from jaxhint.sweep.tensorboard import write_events
from jaxhint.sweep.workspace import FolderWorkspace
from jaxhint.training.job import Exporter
from jaxhint.training.member import Member

_OUTPUTS = ("summary.json", "curves.png", "agent.gif", "waves", "models", "policies")


def stored_manifest(folder: Path) -> Manifest | None:
    """The manifest of the run in this folder, or None if a run may start there."""
    if (folder / MANIFEST).exists():
        manifest = read_manifest(folder)
        # A study that failed before any member trained binds no one, so its cause can be fixed.
        return manifest if any(folder.glob("waves/*/[!.]*")) else None
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    for name in _OUTPUTS:
        if (folder / name).exists():
            raise InputError(f"{folder}: holds {name} but no {MANIFEST}; choose another --out")
    return None


@contextmanager
def claim(folder: Path, study: Study, members: Sequence[Member]) -> Iterator[Manifest]:
    """Lock the folder against other processes, and add the study to it."""
    stored_manifest(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another jaxhint process is training here") from None
    with lock:
        manifest = extend(stored_manifest(folder), study, members)
        write_json(folder / MANIFEST, manifest)
        yield manifest


def unfinished(folder: Path, manifest: Manifest) -> list[int]:
    steps = manifest["config"]["steps"]
    return [i for i in range(len(manifest["waves"])) if read_wave(folder, i, steps)[1] is None]


def run_waves(folder: Path, indices: Sequence[int]) -> None:
    """Finish these waves. The folder says all there is to know, so any machine can call this."""
    runtime.prepare()
    manifest = read_manifest(folder)
    everyone, run = members_of(manifest), Run.parse(manifest["config"]["run"])
    steps = manifest["config"]["steps"]
    waves = {index: [everyone[i] for i in manifest["waves"][index]] for index in indices}
    pending = [member for wave in waves.values() for member in wave]
    workspace = FolderWorkspace(folder, manifest["checksums"], run)

    def finish(index: int) -> None:
        members, here = waves[index], wave_folder(folder, index)
        names = [manifest["members"][i]["id"] for i in manifest["waves"][index]]

        def publish(history: History) -> None:
            history.write(here / "history.npz")
            for name, curve in zip(names, history.curves(), strict=True) if run.tensorboard else ():
                write_events(folder / "tensorboard" / name, curve, members[0].task is not None)

        here.mkdir(parents=True, exist_ok=True)
        with (
            locked(here / ".lock"),
            closing(method_of(members[0]).build(members, workspace)) as job,
        ):
            history = stage.drive(job, len(members), steps, here, publish)
            for name, model in (
                zip(names, job.export(), strict=True) if isinstance(job, Exporter) else ()
            ):
                model.save(folder / "policies" / f"{name}.npz")
            history.write(here / "history.npz", target=steps, **job.evaluate()._asdict())

    with deferred_signals():
        for prepare in dict.fromkeys(method_of(member).prepare for member in pending):
            prepare([m for m in pending if method_of(m).prepare is prepare], workspace)
        if pending:
            stage = Stage("training", steps * len(pending), run)
            stage.each(finish, indices)
