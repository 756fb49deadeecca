"""Saying which devices will train, and when that is not what the user would expect."""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import jax

from jaxhint.machine import cores
from jaxhint.messages import warn
from jaxhint.networks import sharding


def announce(progress: bool) -> None:
    if sharding.on_cpu() and (extra := _unused_accelerator()):
        kind = {"cuda": "GPU", "tpu": "TPU"}[extra]
        chosen = os.environ.get("JAX_PLATFORMS")
        remedy = f"JAX_PLATFORMS is {chosen}" if chosen else f"install jaxhint's `{extra}` extra"
        warn(
            f"training on the CPU, though this machine has a {kind} that JAX does not use: {remedy}"
        )
    elif progress:
        kinds = Counter(device.device_kind for device in jax.local_devices())
        named = ", ".join(
            f"{count} × {kind}" if count > 1 else kind for kind, count in kinds.items()
        )
        warn(f"training on {named}, with {cores()} cores for the environments")


def _unused_accelerator() -> str | None:
    """The extra that would reach it."""
    if any(Path("/dev").glob("accel[0-9]*")):
        return "tpu"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    return (
        "cuda"
        if subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode == 0
        else None
    )
