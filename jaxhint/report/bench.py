"""The table and the plot of `jaxhint bench`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxhint.files import atomic


def _machine(figures: Mapping[str, Any]) -> str:
    hardware = figures["hardware"]
    return "{cpu}, {cores} cores, {memory_gb} GB; devices: ".format(**hardware) + ", ".join(
        hardware["devices"]
    )


def bench_table(figures: Mapping[str, Any]) -> str:
    phases = list(figures["rows"][0]["shares"])
    table = [["envs", "members", "steps/s", "emulator only", "share", *phases]]
    table[0] += ["host/step", "upload/step", "compile", "peak memory"]
    for row in figures["rows"]:
        table.append(
            [
                *(
                    f"{row[key]:,.0f}"
                    for key in ("envs", "members", "steps_per_second", "emulator_steps_per_second")
                ),
                f"{row['steps_per_second'] / row['emulator_steps_per_second']:.1%}",
                *(f"{share:.1%}" for share in row["shares"].values()),
                f"{row['host_us_per_step']:.1f} µs",
                f"{row['uploaded_bytes_per_step']:,.0f} B",
                f"{row['compile_seconds']:.1f} s",
                f"{row['peak_memory_mb']:,.0f} MB",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in table]
    packages = ", ".join(f"{name} {version}" for name, version in figures["versions"].items())
    return "\n".join([*lines, _machine(figures), packages])


def draw_bench(figures: Mapping[str, Any], path: Path) -> None:
    rows = figures["rows"]
    labels = [f"{row['members']} × {row['envs']} envs" for row in rows]
    figure = Figure(figsize=(10, 2 + 0.45 * len(rows)), layout="constrained")
    speed, shares = figure.subplots(1, 2, sharey=True)
    for key, label, colour in (
        ("emulator_steps_per_second", "emulator only", "0.85"),
        ("steps_per_second", "training", "0.25"),
    ):
        speed.bar_label(
            speed.barh(labels, [row[key] for row in rows], color=colour, label=label),
            fmt=" {:,.0f}",
        )
    left = np.zeros(len(rows))
    for phase in rows[0]["shares"]:
        widths = [100 * row["shares"][phase] for row in rows]
        shares.barh(labels, widths, left=left, label=phase)
        left += widths
    speed.set(xlabel="steps/s", ylabel="members", xmargin=0.15)
    speed.invert_yaxis()
    shares.set(xlabel="% of a population's time", xlim=(0, 100))
    for axes in (speed, shares):
        axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    figure.suptitle(f"{Path(figures['config']).name} on {_machine(figures)}", parse_math=False)
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=120)
