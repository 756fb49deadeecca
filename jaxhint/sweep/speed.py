"""Timing one size of a study, in fresh processes so that memory and compilation are its own."""

import dataclasses
import functools
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxhint import runtime
from jaxhint.child import Child
from jaxhint.core.environments import environment_seeds, open_environments
from jaxhint.core.groups import count_groups
from jaxhint.core.job import Job
from jaxhint.core.member import Member
from jaxhint.core.threads import side_by_side
from jaxhint.core.timing import PROCESSOR, UPLOADED, take_totals
from jaxhint.envs.base import Environments
from jaxhint.methods.collecting import learner_for
from jaxhint.methods.registry import job_for, method_of, settings_for
from jaxhint.sweep import waves
from jaxhint.sweep.config import Run, Study, load_study
from jaxhint.sweep.grid import expand
from jaxhint.sweep.manifest import checksums
from jaxhint.sweep.workspace import FolderWorkspace

PHASES = ("emulation", "acting", "updating", "other")
_MAX_GROUPS = 4  # later waves would only repeat the measurement
_FREE_NETWORK = {"network.torso": f"{__name__}:FreeTorso", "network.gru": 0, "initial_policy": None}


class FreeTorso(nn.Module):
    """Costs nothing, so that what is left to time is the host's."""

    def __call__(self, observations: Any) -> jax.Array:
        return jax.numpy.zeros((len(jax.tree.leaves(observations)[0]), 1))


def population(study: Study, size: int) -> list[Member]:
    """`size` of the study's members. After SSI, a member does the same work as `extlang`."""
    axes = study.axes.model_copy(update={"seeds": tuple(range(size))})
    return [
        dataclasses.replace(m, method="extlang", settings=settings_for("extlang", m.settings))
        if method_of(m).starts_from
        else m
        for m in expand(Study(axes, study.variants[:1]))[:size]
    ]


def measure(config: str | Path, overrides: Mapping[str, Any], size: int, seconds: float) -> dict:
    """Train `size` members as a run would: in one process, or in several with their own cores."""
    with ExitStack() as stack:

        def start(function: str, cores: Sequence[int], *part: int) -> Child:
            child = Child("timing process", f"{__name__}:{function}", cores=cores)
            stack.enter_context(closing(child)).send(config, overrides, size, seconds, *part)
            return child

        # This process must not touch an accelerator, so the first child says how to divide.
        children = [start("serve", (), 0, 0)]
        if shares := children[0].receive():
            children = [start("serve", cores, i, len(shares)) for i, cores in enumerate(shares)]
        while not any(parts := [child.receive() for child in children]):
            for child in children:
                child.send()  # all are warm, and start together
        stack.close()
        host = start("serve_host_time", ()).receive()
    totals = sum((part.pop("totals") for part in parts), Counter[str]())
    summed = ("steps_per_second", "emulator_steps_per_second", "peak_memory_mb")
    return parts[0] | {
        **{name: sum(part[name] for part in parts) for name in summed},
        "processes": len(parts),
        "shares": {phase: totals[phase] / sum(totals[p] for p in PHASES) for phase in PHASES},
        "host_us_per_step": host,
        "uploaded_bytes_per_step": totals[UPLOADED] / totals["steps"],
    }


def serve_host_time(connection: Connection) -> None:
    """The driving threads' processor time, in µs a step. Programs run on other threads, as they
    would on an accelerator."""
    config, overrides, size, seconds = connection.recv()
    runtime.prepare()
    jax.config.update("jax_cpu_enable_async_dispatch", True)
    study = load_study(config, {**overrides, **_FREE_NETWORK})
    wave = waves.plan(population(study, size), study.axes.run)[0]
    with ExitStack() as stack:
        (job,) = start_jobs([wave], stack)
        totals = train_for(job, len(wave), seconds / 3)
        connection.send(1e6 * totals[PROCESSOR] / totals["steps"])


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
    sizes = {"members": len(members), "envs": learner_for(members[0], method_of(members[0])).envs}
    connection.send(sizes | {"population": len(planned[0])} | figures)


def start_jobs(
    group: Sequence[Sequence[Member]], stack: ExitStack, ready: Callable[[], object] = bool
) -> list[Job]:
    """A warm job for each wave. `ready` is called once what they build on has been trained."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    workspace = FolderWorkspace(folder, checksums(group[0][0].settings), Run(progress=False))
    workspace.prepare([member for wave in group for member in wave])
    ready()
    jobs: list[Job] = [stack.enter_context(closing(job_for(wave, workspace))) for wave in group]
    for job in jobs * 2:
        job.advance()
    return jobs


def _measure(
    groups: Sequence[Sequence[Sequence[Member]]], seconds: float, together: Callable[[], None]
) -> dict[str, Any]:
    """Time groups of waves one after another, and a group's waves in threads."""
    totals, compiling, elapsed = Counter[str](), [], 0.0

    @functools.cache
    def count_compiling() -> None:
        jax.config.update("jax_enable_compilation_cache", False)
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, duration_secs, **_: compiling.append(
                duration_secs * ("backend_compile" in event)
            )
        )

    with ThreadPoolExecutor(len(groups[0])) as threads:
        for group in groups:
            with ExitStack() as stack:
                jobs = start_jobs(group, stack, count_compiling)
                together()
                began, share = time.perf_counter(), [seconds / len(groups)] * len(jobs)
                totals += sum(threads.map(train_for, jobs, map(len, group), share), Counter())
                elapsed += time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with ExitStack() as stack:
            # All are opened first, or one would play while another still leaves it the cores.
            emulators = [stack.enter_context(random_play(wave)) for wave in groups[0]]
            together()
            ceiling = sum(threads.map(lambda play: play(seconds / 3), emulators))
    device = jax.local_devices()[0].memory_stats() or {}
    return {
        "steps_per_second": totals["steps"] / elapsed,
        "emulator_steps_per_second": ceiling,
        "totals": totals,
        "compile_seconds": sum(compiling),
        "peak_memory_mb": peak / 2 ** (20 if sys.platform == "darwin" else 10),
        "peak_device_memory_mb": device["peak_bytes_in_use"] / 2**20 if device else None,
    }


def train_for(job: Job, members: int, seconds: float) -> Counter[str]:
    """The steps taken, and the thread's own totals."""
    take_totals()
    before, end = job.steps, time.perf_counter() + seconds
    while time.perf_counter() < end:
        job.advance()
    return take_totals() + Counter(steps=members * (job.steps - before))


@contextmanager
def random_play(wave: Sequence[Member]) -> Iterator[Callable[[float], float]]:
    """A function that plays on for some seconds with no network, and gives the steps a second."""
    learner, rng = learner_for(wave[0], method_of(wave[0])), np.random.default_rng(0)
    seeds, repeat = environment_seeds(wave, learner.envs, "ceiling"), learner.repeat(wave[0])
    members = list(map(learner.in_training, wave))
    shares = np.split(seeds, count_groups(wave[0], learner), axis=1)

    def play(seconds: float, envs: Environments) -> float:
        began, steps, count = time.perf_counter(), 0, shares[0].size
        while (elapsed := time.perf_counter() - began) < seconds:
            envs.step(rng.integers(learner.setup.spec.num_actions, size=count, dtype=np.int32))
            steps += count * repeat
        return steps / elapsed

    with ExitStack() as stack:
        groups = [
            stack.enter_context(closing(open_environments(members, share, repeat=repeat)))
            for share in shares
        ]
        for envs in groups:
            envs.reset()
        yield lambda seconds: sum(side_by_side(functools.partial(play, seconds), groups))
