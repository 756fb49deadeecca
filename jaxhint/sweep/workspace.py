"""The models that members build on: kept in the run folder, and shared through the cache."""

import functools
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxhint
from jaxhint.errors import InputError
from jaxhint.experiments.recipe import M
from jaxhint.files import cache_dir, caching, checksum, listing, locked, set_aside
from jaxhint.messages import warn
from jaxhint.settings import PATHS, as_flat
from jaxhint.sweep.checkpoints import Checkpoints
from jaxhint.sweep.config import Run
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.manifest import digest, name_of, versions
from jaxhint.sweep.waves import plan, threads_that_fit
from jaxhint.training.job import Exporter
from jaxhint.training.member import Member
from jaxhint.training.models import DamagedModel

Build = Callable[[Sequence[Member]], Exporter]


class FolderWorkspace:
    def __init__(self, folder: Path, checksums: Mapping[str, Any], run: Run) -> None:
        self._folder, self._checksums, self._run = folder, checksums, run
        self._loaded: dict[Member, Any] = {}

    def path(self, member: Member) -> Path:
        return self._folder / "data" / self._name(member)

    def models(self, kind: type[M], members: Sequence[Member], build: Build) -> list[M]:
        wanted = [member for member in dict.fromkeys(members) if member not in self._loaded]
        if missing := [member for member in wanted if not self._fetch(kind, member)]:
            steps = sum(member.settings.steps for member in missing)
            stage = Stage(missing[0].method, steps, self._run)
            waves = plan(missing, self._run)
            at_once = threads_that_fit(waves, self._run)
            stage.each(lambda wave: self._train(kind, wave, build, stage), waves, at_once)
        for member in wanted:
            self._loaded[member] = model = kind.load(self._own(member))
            if self._run.progress and (note := model.describe()):
                warn(f"{member.method}: {note}")
        return [self._loaded[member] for member in members]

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

    def _fetch(self, kind: type[M], member: Member) -> bool:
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

    def _train(self, kind: type[M], wave: Sequence[Member], build: Build, stage: Stage) -> None:
        scratch = self._folder / "models" / "training"
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # Several machines of a cluster may want the same model.
            for name in sorted(map(self._name, wave)):
                stack.enter_context(locked(scratch / f"{name}.lock"))
            wave = [member for member in wave if not self._fetch(kind, member)]
            if not wave:
                return
            job = stack.enter_context(closing(build(wave)))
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
