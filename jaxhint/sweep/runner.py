"""Running a study in its folder, from wherever it had got to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from jaxhint.errors import InputError
from jaxhint.experiments.registry import method_of
from jaxhint.files import write_json
from jaxhint.signals import deferred_signals
from jaxhint.sweep.config import Study
from jaxhint.sweep.crew import finish_in_processes
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.manifest import Manifest, extend
from jaxhint.sweep.results import MANIFEST, read_manifest, read_wave
from jaxhint.sweep.trainer import Trainer
from jaxhint.sweep.waves import core_shares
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
    """Finish these waves, once the models that their members build on are trained."""
    trainer = Trainer(folder)
    waves = [trainer.waves[index] for index in indices]
    pending = [member for wave in waves for member in wave]
    with deferred_signals():
        for prepare in dict.fromkeys(method_of(member).prepare for member in pending):
            prepare([m for m in pending if method_of(m).prepare is prepare], trainer.workspace)
        stage = Stage("training", trainer.steps * len(pending), trainer.run)
        if shares := core_shares(waves, trainer.run):
            finish_in_processes(folder, indices, stage, shares)
        else:
            stage.each(lambda index: trainer.finish(index, stage), indices)
