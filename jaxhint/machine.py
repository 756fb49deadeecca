"""The cores and memory that this process may use: under Slurm or Docker, less than there are."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_bytes() -> int:
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group above this process that sets a limit."""
    for group in _groups(_MEMBERSHIP, _CGROUPS, controller):
        with suppress(OSError):
            words = [word for name in names for word in (group / name).read_bytes().split()]
            if all(map(bytes.isdigit, words)):  # no limit is written `max` or -1
                yield list(map(int, words))


@functools.cache
def _groups(membership: Path, root: Path, controller: str) -> list[Path]:
    groups = []
    for line in membership.read_bytes().splitlines() if membership.exists() else ():
        _, controllers, path = os.fsdecode(line).split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            own = Path(path.lstrip("/"))
            groups += [root / controllers / group for group in (own, *own.parents)]
    return groups
