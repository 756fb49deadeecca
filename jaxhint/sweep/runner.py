"""Running a study in its folder, from wherever it had got to."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxhint.errors import InputError
from jaxhint.files import atomic, listing, write_json
from jaxhint.plugins import check_unedited
from jaxhint.signals import deferred_signals
from jaxhint.sweep.driver import Callback, Stage
from jaxhint.sweep.manifest import Manifest
from jaxhint.sweep.processes import finish_in_processes
from jaxhint.sweep.results import MANIFEST, read_manifest, read_wave, wave_folder
from jaxhint.sweep.trainer import Trainer
from jaxhint.sweep.waves import core_shares, threads_that_fit

_OUTPUTS = ("summary.json", "curves.png", "agent.gif", "waves", "models", "policies")


def stored_manifest(folder: Path) -> Manifest | None:
    """The manifest of the run in this folder, or None if a run may start there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    names = [path.name for path in listing(folder)]
    if MANIFEST in names:
        manifest = read_manifest(folder)
        if _has_begun(folder, range(len(manifest["waves"]))):
            return manifest
        # A study in which no member has trained binds no one, though what its torso made does.
        if listing(folder / "models") or listing(folder / "data"):
            torsos = {table.get("network.torso") for table in manifest["settings"]}
            check_unedited({k: v for k, v in manifest["code"].items() if k in torsos})
    elif taken := [name for name in _OUTPUTS if name in names]:
        raise InputError(f"{folder}: holds {taken[0]} but no {MANIFEST}; choose another --out")
    return None


def _has_begun(folder: Path, waves: Sequence[int]) -> bool:
    return any(listing(wave_folder(folder, index)) for index in waves)


@contextmanager
def claim(folder: Path, old: Manifest | None, manifest: Manifest) -> Iterator[None]:
    """Lock the folder against other processes, and put `manifest` in the place of `old`.

    If what it adds then proves unable to run, the folder is put back as it was.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another jaxhint process is training here") from None
    with lock:
        if stored_manifest(folder) != old:
            raise InputError(f"{folder}: another jaxhint process has just changed it; try again")
        for leftover in (*folder.glob(".partial-*"), *folder.glob("*/.partial-*")):
            leftover.unlink()
        before = (folder / MANIFEST).read_bytes() if old else None
        added = range(len(old["waves"]) if old else 0, len(manifest["waves"]))
        write_json(folder / MANIFEST, manifest)
        try:
            yield
        except Exception as error:
            machines_fault = isinstance(error, OSError) and not isinstance(error, ChildProcessError)
            if added and not machines_fault and not _has_begun(folder, added):
                _withdraw(folder, before, added)
            raise


def _withdraw(folder: Path, manifest: bytes | None, waves: Sequence[int]) -> None:
    """Models that were trained on the way are kept, for the command that is put right."""
    for index in waves:
        shutil.rmtree(wave_folder(folder, index), ignore_errors=True)
    for made in (*listing(folder / "data"), folder / "data", folder / "waves"):
        if not listing(made):
            with suppress(OSError):
                (made / ".lock").unlink(missing_ok=True)
                made.rmdir()
    if manifest:
        with atomic(folder / MANIFEST) as scratch:
            scratch.write_bytes(manifest)
    elif not listing(folder / "models"):
        (folder / MANIFEST).unlink()


def unfinished(folder: Path, manifest: Manifest) -> list[int]:
    steps = manifest["config"]["steps"]
    return [i for i in range(len(manifest["waves"])) if read_wave(folder, i).target < steps]


def run_waves(folder: Path, indices: Sequence[int], callback: Callback | None = None) -> None:
    """Finish these waves, once the models that their members build on are trained."""
    trainer = Trainer(folder)
    waves = [trainer.waves[index] for index in indices]
    pending = [member for wave in waves for member in wave]
    with deferred_signals():
        trainer.workspace.prepare(pending)
        stage = Stage("training", trainer.steps * len(pending), trainer.run, callback)
        if shares := core_shares(waves, trainer.run):
            finish_in_processes(folder, indices, stage, shares)
        else:
            at_once = threads_that_fit(waves, trainer.run)
            stage.each(lambda index: trainer.finish(index, stage), indices, at_once)
