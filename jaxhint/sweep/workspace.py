"""The models that members build on: kept in the run folder, and shared through the cache."""

import functools
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxhint
from jaxhint.core.member import Member
from jaxhint.core.models import DamagedModel, Model
from jaxhint.errors import InputError
from jaxhint.files import cache_dir, caching, checksum, listing, locked, set_aside
from jaxhint.messages import warn
from jaxhint.methods.method import Prerequisite
from jaxhint.methods.registry import method_of
from jaxhint.settings import PATHS, as_flat
from jaxhint.sweep import waves
from jaxhint.sweep.checkpoints import Checkpoints
from jaxhint.sweep.config import Run
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.manifest import digest, name_of, versions


class FolderWorkspace:
    def __init__(self, folder: Path, checksums: Mapping[str, Any], run: Run) -> None:
        self._folder, self._checksums, self._run = folder, checksums, run
        self._loaded: dict[Member | str, Model] = {}

    def path(self, member: Member) -> Path:
        return self._folder / "data" / self._name(member)

    def model(self, prerequisite: Prerequisite, member: Member) -> Any:
        if (source := prerequisite.source(member)) is not None and source not in self._loaded:
            self._loaded[source] = prerequisite.kind.load(
                source if isinstance(source, str) else self._own(source)
            )
        return source and self._loaded[source]

    def prepare(self, members: Sequence[Member]) -> None:
        """Train what these members build on."""
        for prerequisite in dict.fromkeys(need for m in members for need in method_of(m).needs):
            self.resolve(prerequisite, [m for m in members if prerequisite in method_of(m).needs])

    def resolve(self, prerequisite: Prerequisite, members: Sequence[Member]) -> None:
        """Put each member's model in the folder: from the cache, or trained after its own needs."""
        needing = {prerequisite.source(member): member for member in members}
        runs = [run for run in needing if isinstance(run, Member) and run not in self._loaded]
        # Needs come even for a cached model, so that a folder holds all that its members rest on.
        for need in prerequisite.needs:
            self.resolve(need, runs)
        if missing := [run for run in runs if not self._fetch(prerequisite.kind, run)]:
            stage = Stage(missing[0].method, sum(run.settings.steps for run in missing), self._run)
            planned, at_once = [[run] for run in missing], waves.threads_for(self._run)
            if learner := prerequisite.learner:
                planned = waves.plan(missing, self._run, learner)
                at_once = waves.threads_that_fit(planned, self._run, learner)
            stage.each(lambda wave: self._train(prerequisite, wave, stage), planned, at_once)
        for run in runs:
            if (note := self.model(prerequisite, needing[run]).describe()) and self._run.progress:
                warn(f"{run.method}: {note}")

    def _name(self, member: Member) -> str:
        files = [self._checksums[key] for key in PATHS if as_flat(member.settings)[key]]
        # Two task files may give one name to different tasks. SSI's stand-in has no goal.
        if (task := member.task) and task.goal:
            *fields, recording = astuple(task)
            files += [repr((*fields, recording) if recording else tuple(fields))]
        return f"{name_of(member)}-{digest(files)}" if files else name_of(member)

    def _own(self, member: Member) -> Path:
        return self._folder / "models" / f"{self._name(member)}.npz"

    def _cached(self, member: Member) -> Path:
        everything = {k: v for k, v in as_flat(member.settings).items() if k not in PATHS}
        key = digest(everything, self._checksums["bundled"], installed_code())
        return cache_dir() / "models" / f"{self._name(member)}-{key}.npz"

    def _fetch(self, kind: type[Model], member: Member) -> bool:
        """Whether the run folder has the model, once the cache has been asked for it."""
        own = self._own(member)
        if own in listing(own.parent):
            try:
                kind.load(own)
                return True
            except DamagedModel as error:
                warn(f"{error}; replacing it")
                set_aside(own, own.parent)
        try:
            model = kind.load(self._cached(member))
        except (InputError, OSError):  # absent, damaged or out of reach
            return False
        model.save(own)
        return True

    def _train(self, prerequisite: Prerequisite, wave: Sequence[Member], stage: Stage) -> None:
        scratch = self._folder / "models" / "training"
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # Several machines of a cluster may want the same model.
            for name in sorted(map(self._name, wave)):
                stack.enter_context(locked(scratch / f"{name}.lock"))
            wave = [member for member in wave if not self._fetch(prerequisite.kind, member)]
            if not wave:
                return
            job = stack.enter_context(closing(prerequisite.job(wave, self)))
            folder = scratch / digest(*map(self._name, wave)) / "checkpoints"
            stage.drive(job, len(wave), wave[0].settings.steps, Checkpoints(folder))
            for member, model in zip(wave, job.export(), strict=True):
                model.save(self._own(member))
                # A diverged model stays with its run, whose members it fails. So does one made by
                # a user's code, which may read files that no fingerprint covers.
                sound = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model.params))
                if sound and not member.settings.plugins:
                    with caching():
                        model.save(self._cached(member))
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # unless a damaged checkpoint was set aside there
                folder.parent.rmdir()


@functools.cache
def installed_code() -> str:
    """A digest of jaxhint's source and its libraries' versions, on which cached models depend."""
    sources = sorted(Path(jaxhint.__file__).parent.rglob("*.py"))
    return digest([checksum(path) for path in sources], versions())
