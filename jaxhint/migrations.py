"""Bringing what earlier releases stored up to the present format. Nothing here loads JAX.

Format 1 is that of release 0.1.0.
"""

import json
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.arrays import Damaged

FORMAT = 2

# Settings that format 1 may lack, with the value that its members ran with.
_IMPLIED = {
    "atari.fire_reset": True,
    "atari.full_action_space": False,
    "atari.clip_rewards": True,
    "atari.max_frames": 108_000,
    "cloning.lossy_frames": False,
    "ssi.reads_hint": False,
}
_SSI_STEPS = 500_000


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`."""
    if stored["format"] == FORMAT:
        return stored
    on_tasks, steps = bool(stored["tasks"]), stored["config"]["steps"]
    # Whatever would now change under its members is kept, unless the user says otherwise.
    kept: dict[str, Any] = {"goal_on_room_change": True} if on_tasks else {}
    lengths = {table["ssi.steps"] for table in stored["settings"] if "ssi.steps" in table}
    ssi = {"ssi.steps": min(lengths)} if len(lengths) == 1 else {}
    if ssi and min(lengths) != min(steps, _SSI_STEPS):
        kept |= ssi

    def complete(table: dict[str, Any]) -> dict[str, Any]:
        read = {key.partition(".")[0] for key in table}
        implied = {key: value for key, value in _IMPLIED.items() if key.partition(".")[0] in read}
        return {**table, **implied, "goal_on_room_change": on_tasks, **table}

    return stored | {
        "format": FORMAT,
        "defaults": kept,
        "lengths": {str(steps): ssi},
        "code": {},
        "data": "public" if stored["config"]["data"] else "bundled",
        "settings": list(map(complete, stored["settings"])),
        "members": [
            entry | {"pretrained_by_seed": entry["method"].startswith("ssi")}
            for entry in stored["members"]
        ],
    }


def history(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A wave's metrics. Format 1 did not note when each row was reached."""
    return {"times": np.zeros(len(arrays["steps"]))} | arrays


def model_header(
    written: int, kind: str, about: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    if written == FORMAT or kind != "policy":
        return about
    shapes = {name.removeprefix("params/"): array.shape for name, array in arrays.items()}
    foreground = about.pop("foreground", False)
    observation = None  # a user's torso does not show what it takes
    if foreground:
        observation = [shapes["background"][0] // 42**2, 84, 84]
    elif about["network"]["torso"] == "auto":
        first = shapes.get("Encoder_0/kernel_0") or shapes.get("Encoder_0/edge_kernel")
        dense = shapes.get("GRU_0/input/kernel") if not about["network"]["mlp"] else None
        observation = [first[2], 84, 84] if first else [(dense or shapes["Dense_0/kernel"])[0]]
    return about | {
        "architecture": "foreground-q" if foreground else "actor-critic",
        "observation": observation,
        "game": None,
        "code": {},
    }


def is_orbax_checkpoint(folder: Path) -> bool:
    return any(path.name in ("arrays", "index") for path in folder.iterdir())


def orbax_checkpoint(folder: Path) -> dict[str, np.ndarray]:
    """The named arrays of a format 1 checkpoint, which Orbax holds as one run of bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        # Orbax misreads some paths, and reports I/O errors as it does damage. A copy has neither.
        copy = shutil.copytree(folder, Path(scratch, "0"))
        try:
            index, packed = json.loads((copy / "index/metadata").read_bytes()), _orbax_bytes(copy)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # damage surfaces as any of a dozen types
            raise Damaged(type(error).__name__) from None
    if zlib.crc32(packed.data) != index["crc32"]:
        raise Damaged("wrong checksum")
    arrays, offset = {}, 0
    for path, dtype, shape in index["leaves"]:
        keys = re.findall(r"\['(.*?)'\]|\[(?:<flat index )?(\d+)>?\]|\.(\w+)", path)
        arrays["/".join(map("".join, keys))] = leaf = np.ndarray(
            shape, dtype, packed, offset
        ).copy()
        offset += leaf.nbytes
    return arrays | {"history/times": np.zeros(len(arrays["history/steps"]))}


def _orbax_bytes(folder: Path) -> np.ndarray:
    import orbax.checkpoint as ocp

    # Orbax's threads log a traceback for each error, which they then raise here too.
    log = logging.getLogger("absl")
    was, log.disabled = log.disabled, True
    try:
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            return np.asarray(checkpointer.restore(folder / "arrays")["bytes"])
    finally:
        log.disabled = was
