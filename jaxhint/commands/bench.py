"""`jaxhint bench`."""

import itertools
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import jax
from pydantic import Field

from jaxhint import machine
from jaxhint.errors import InputError
from jaxhint.files import user_path, write_json
from jaxhint.messages import say
from jaxhint.methods.collecting import collect
from jaxhint.methods.registry import method_named
from jaxhint.report.bench import bench_table, draw_bench
from jaxhint.schema import Count, Positive, Record, builtin
from jaxhint.settings import flatten
from jaxhint.sweep.config import load_study
from jaxhint.sweep.manifest import versions
from jaxhint.sweep.speed import measure


class _Sizes(Record):
    envs: Annotated[tuple[Count, ...], Field(min_length=1)] | None
    members: Annotated[tuple[Count, ...], Field(min_length=1)]
    seconds: Positive


def bench(
    config: str | Path = "ppo-atari",
    overrides: Mapping[str, Any] | None = None,
    envs: Sequence[int] | None = None,
    members: Sequence[int] = (1, 4),
    seconds: float = 10,
    out: str | Path = "runs/bench",
) -> dict[str, Any]:
    """Time a study at each number of environments and members.

    Prints a table, writes `bench.json` and `bench.png` in `out`, and returns the figures.
    """
    overrides = {key: builtin(value) for key, value in flatten(overrides or {}).items()}
    study = load_study(config, overrides)
    method = method_named(study.axes.methods[0], study.variants[0].experiment)
    if method.job is not collect:
        raise InputError(f"bench times learners that play, not {study.variants[0].experiment}")
    key = f"{method.learner.table}.envs"
    sizes = _Sizes.parse(
        {
            "envs": builtin(envs),
            "members": builtin(members),
            "seconds": seconds,
        }
    )
    rows = [
        measure(config, overrides | ({key: count} if count else {}), size, sizes.seconds)
        for count, size in itertools.product(sizes.envs or [0], sizes.members)
    ]
    figures = {
        "config": str(config),
        "overrides": overrides,
        # Asked for last, since this process would otherwise hold the accelerator's memory.
        "hardware": _hardware(),
        "versions": versions(),
        "rows": rows,
    }
    say(bench_table(figures))
    write_json(user_path(out) / "bench.json", figures)
    draw_bench(figures, user_path(out) / "bench.png")
    return figures


def _hardware() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text(encoding="utf-8").splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": names[0] if names else platform.processor(),
        "cores": machine.cores(),
        "memory_gb": round(machine.memory_bytes() / 2**30),
        "devices": [device.device_kind for device in jax.local_devices()],
    }
