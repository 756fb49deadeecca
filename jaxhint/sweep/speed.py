"""Timing one size of a study, in fresh processes so that memory and compilation are its own."""

import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxhint import runtime
from jaxhint.child import Child
from jaxhint.experiments.registry import method_of
from jaxhint.sweep import waves
from jaxhint.sweep.config import Run, Study, load_study
from jaxhint.sweep.grid import expand
from jaxhint.sweep.manifest import checksums
from jaxhint.sweep.workspace import FolderWorkspace
from jaxhint.training.episodes import open_environments
from jaxhint.training.job import Job
from jaxhint.training.member import Member
from jaxhint.training.timing import take_times

PHASES = ("emulation", "acting", "patch ids", "rewards", "updating", "other")
_MAX_GROUPS = 4  # later waves would only repeat the measurement


def population(study: Study, size: int) -> list[Member]:
    """`size` of the study's members. After SSI, `ssi` does the same work as `extlang`."""
    methods = tuple(method.replace("ssi", "extlang") for method in study.axes.methods)
    axes = study.axes.model_copy(update={"methods": methods, "seeds": tuple(range(size))})
    return expand(Study(axes, study.variants[:1]))[:size]


def measure(config: str | Path, overrides: Mapping[str, Any], size: int, seconds: float) -> dict:
    """Train `size` members as a run would: in one process, or in several with their own cores."""
    request = config, overrides, size, seconds
    with ExitStack() as stack:

        def start(cores: Sequence[int], *part: int) -> Child:
            child = Child("timing process", f"{__name__}:serve", cores=cores)
            stack.enter_context(closing(child)).send(*request, *part)
            return child

        # This process must not touch an accelerator, so the first child says how to divide.
        children = [start((), 0, 0)]
        if shares := children[0].receive():
            children = [start(cores, i, len(shares)) for i, cores in enumerate(shares)]
        while not any(parts := [child.receive() for child in children]):
            for child in children:
                child.send()  # all are warm, and start together
    times = sum((part.pop("times") for part in parts), Counter[str]())
    summed = ("steps_per_second", "emulator_steps_per_second", "peak_memory_mb")
    return parts[0] | {
        **{name: sum(part[name] for part in parts) for name in summed},
        "processes": len(parts),
        "shares": {phase: times[phase] / times.total() for phase in PHASES},
    }


def serve(connection: Connection) -> None:
    """Time share `part` of `parts`. With 0 parts, first reply with the cores to divide among.

    It then sends None before each timing, waits to be let go, and ends by sending its figures.
    """
    config, overrides, size, seconds, part, parts = connection.recv()
    runtime.prepare()
    study = load_study(config, overrides)
    members, run = population(study, size), study.axes.run
    # A process with one core would otherwise plan for one core.
    planned = waves.plan(members, run.model_copy(update={"parallel": run.parallel or parts}))
    if parts:
        groups = [[wave] for wave in planned[part::parts][: len(planned) // parts]]
    else:
        connection.send(shares := waves.core_shares(planned, run))
        if shares:
            return
        at_once = waves.threads_for(run)
        groups = [planned[i : i + at_once] for i in range(0, len(planned), at_once)]

    def together() -> None:
        connection.send(None)
        connection.recv()

    figures = _measure(groups[:_MAX_GROUPS], seconds, together)
    sizes = {"members": len(members), "envs": members[0].settings.ppo.envs}
    connection.send(sizes | {"population": len(planned[0])} | figures)


def _measure(
    groups: Sequence[Sequence[Sequence[Member]]], seconds: float, together: Callable[[], None]
) -> dict[str, Any]:
    """Time groups of waves one after another, and a group's waves in threads."""
    members = [member for group in groups for wave in group for member in wave]
    times, compiling, steps, elapsed = Counter[str](), [], 0, 0.0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(groups[0])) as threads:
        sums = checksums(members[0].settings)
        workspace = FolderWorkspace(Path(folder), sums, Run(progress=False))
        for member in members:
            method_of(member).prepare([member], workspace)
        jax.config.update("jax_enable_compilation_cache", False)
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, duration_secs, **_: compiling.append(
                duration_secs * ("backend_compile" in event)
            )
        )
        for group in groups:
            with ExitStack() as stack:
                jobs = [
                    stack.enter_context(closing(method_of(w[0]).build(w, workspace))) for w in group
                ]
                for _ in range(2):
                    list(threads.map(lambda job: job.advance(), jobs))
                together()
                began, share = time.perf_counter(), [seconds / len(groups)] * len(jobs)
                for wave, (taken, spent) in zip(
                    group, threads.map(_train, jobs, share), strict=True
                ):
                    steps += len(wave) * taken
                    times.update(spent)
                elapsed += time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
            1 if sys.platform == "darwin" else 1024
        )
        together()
        ceiling = sum(threads.map(_emulate, groups[0], [seconds / 3] * len(groups[0])))
    device = jax.local_devices()[0].memory_stats() or {}
    return {
        "steps_per_second": steps / elapsed,
        "emulator_steps_per_second": ceiling,
        "times": times,
        "compile_seconds": sum(compiling),
        "peak_memory_mb": peak / 2**20,
        "peak_device_memory_mb": device["peak_bytes_in_use"] / 2**20 if device else None,
    }


def _train(job: Job, seconds: float) -> tuple[int, dict[str, float]]:
    take_times()
    before, end = job.steps, time.perf_counter() + seconds
    while time.perf_counter() < end:
        job.advance()
    return job.steps - before, take_times()


def _emulate(wave: Sequence[Member], seconds: float) -> float:
    """Steps a second of random play, with no network."""
    rng, steps = np.random.default_rng(0), 0
    with closing(open_environments(wave, wave[0].settings.ppo.envs, "ceiling")) as envs:
        count, began = len(envs.reset()), time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            envs.step(rng.integers(envs.num_actions, size=count))
            steps += count
    return steps / elapsed
