"""Dividing members into waves: populations that share shapes and fit in memory."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Sequence

import jax
import numpy as np

from jaxhint.core.environments import spec_of
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member
from jaxhint.errors import InputError
from jaxhint.machine import cores, memory_bytes
from jaxhint.methods.collecting import users_stages
from jaxhint.methods.registry import method_of
from jaxhint.networks import sharding
from jaxhint.plugins import options_of
from jaxhint.schema import Record
from jaxhint.settings import Settings, as_flat
from jaxhint.sweep.config import Run
from jaxhint.sweep.memory import BASE_BYTES, member_bytes, pretraining_bytes, wave_bytes

_TRACED = set(Settings.traced())
_MAX_VECTOR_POPULATION = 256  # beyond this a population leaves the CPU's cache
_MAX_THREADS = 8  # more would queue for the GIL
_WORTH_PROCESSES = 20_000  # steps on frames; fewer would not repay importing JAX again
_VECTOR_COST = 0.02  # of a step on vectors, against one on frames


def parallel(run: Run) -> int:
    """Populations at once. On an accelerator, one updates while the other collects."""
    return run.parallel or (cores() if sharding.on_cpu() else 2)


def threads_for(run: Run) -> int:
    return run.parallel or min(parallel(run), _MAX_THREADS)


def core_shares(waves: Sequence[Sequence[Member]], run: Run) -> list[list[int]]:
    """The cores of each process that should train these waves; none if this one should."""
    members = [member for wave in waves for member in wave]
    work = sum(m.settings.steps * (1 if _sees_images(m) else _VECTOR_COST) for m in members)
    # A user's own code may live where no other process can import it, such as in a notebook.
    plugins = any(member.settings.plugins for member in members)
    one_cpu = sharding.on_cpu() and jax.local_device_count() == 1
    wanted = len(waves) > 1 and (run.parallel or work >= _WORTH_PROCESSES)
    if plugins or not (wanted and one_cpu and hasattr(os, "sched_getaffinity")):
        return []
    largest = BASE_BYTES + max(map(wave_bytes, waves))
    count = min(
        parallel(run), cores(), len(waves), int((memory_budget(run) - BASE_BYTES) / largest)
    )
    allowed = sorted(os.sched_getaffinity(0))
    return [allowed[first::count] for first in range(count)] if count > 1 else []


def plan(
    members: Sequence[Member], run: Run, learner: type[Learner] | None = None
) -> list[list[Member]]:
    """`learner` is for runs that have no method."""
    groups: dict[Hashable, list[Member]] = defaultdict(list)
    for member in members:
        groups[_shape(member, learner)].append(member)
    waves = []
    for group in groups.values():
        size = run.population or _population(group, len(group) / len(members), run, learner)
        waves += [group[start : start + size] for start in range(0, len(group), size)]
    position = {id(member): i for i, member in enumerate(members)}
    return sorted(waves, key=lambda wave: position[id(wave[0])])


def _shape(member: Member, learner: type[Learner] | None) -> Hashable:
    emulator = member.task and (member.task.game, member.task.start is None)
    if learner:
        return emulator, _static(member.settings, learner.Config)
    method, (leaves, stages) = method_of(member), jax.tree.flatten(users_stages(member))
    shared = method.learner, method.job, method.shared_by_a_wave(member), stages
    return emulator, _static(member.settings, method.learner.Config), shared, *map(np.shape, leaves)


@functools.lru_cache(maxsize=2**14)
def _static(settings: Settings, config: type[Record]) -> str:
    """A stage's options are left out: they matter only as far as they change its structure."""
    functions = settings.optimizer, *settings.auxiliary_losses
    compiled = {name for name, _ in options_of(*functions, given=settings.options)}
    compiled |= config.model_fields.keys() - config.traced()
    free = _TRACED | {f"options.{name}" for name, _ in settings.options if name not in compiled}
    return repr([value for key, value in as_flat(settings).items() if key not in free])


def _population(
    group: Sequence[Member], share: float, run: Run, learner: type[Learner] | None
) -> int:
    """The size of a group's waves, which keep its `share` of the machine busy."""
    devices, at_once = jax.local_device_count(), parallel(run)
    limit = max(1, int(memory_budget(run) / at_once / member_bytes(group[0], learner)))
    if sharding.on_cpu():
        # Members share no weights, so vmap saves a CNN no arithmetic, and costs it the cache.
        limit = min(limit, devices if _sees_images(group[0]) else _MAX_VECTOR_POPULATION)
    lanes = max(1, round(share * at_once))
    waves = math.ceil(len(group) / limit / lanes) * lanes
    return devices * math.ceil(len(group) / waves / devices)


def _sees_images(member: Member) -> bool:
    return spec_of(member).kind != "vector"


def memory_budget(run: Run) -> float:
    return run.memory_gb * 2**30 if run.memory_gb else 0.7 * _capacity()


def _capacity() -> float:
    device = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
    return min(device * jax.local_device_count(), memory_bytes())


def threads_that_fit(
    waves: Sequence[Sequence[Member]], run: Run, learner: type[Learner] | None = None
) -> int:
    largest = max((wave_bytes(wave, learner) for wave in waves), default=1)
    return run.parallel or max(1, min(threads_for(run), int(memory_budget(run) / largest)))


def peak_memory(waves: Sequence[Sequence[Member]], run: Run) -> tuple[int, int]:
    """How many of the waves train at once, and the bytes that all processes then hold."""
    processes = len(core_shares(waves, run))
    at_once = processes or threads_that_fit(waves, run)
    first = max(
        (pretraining_bytes(m) for wave in waves for m in {m.method: m for m in wave}.values()),
        default=0,
    )
    training = sum(sorted(map(wave_bytes, waves))[-at_once:])
    return at_once, (1 + processes) * BASE_BYTES + first + training


def check_memory(waves: Sequence[Sequence[Member]], run: Run) -> None:
    """Refuse waves that would be killed for memory, or of which one is over `run.memory_gb`."""
    if not waves:
        return
    if run.memory_gb:
        needed, limit, name = max(map(wave_bytes, waves)), memory_budget(run), "run.memory_gb is"
    else:
        needed, limit, name = peak_memory(waves, run)[1], _capacity(), "this job can have"
    if needed > limit:
        raise InputError(
            f"the study needs about {gigabytes(needed)} of memory, and {name} {gigabytes(limit)};"
            " lower run.population, run.parallel, or the sizes of its rollouts, replay or network"
        )


def gigabytes(size: float) -> str:
    return f"{math.ceil(size / 2**30 * 10) / 10:,} GB"
