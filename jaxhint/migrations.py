"""Bringing what earlier releases stored up to the present format. Nothing here loads JAX.

Format 1 is that of release 0.1.0.
"""

import json
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.arrays import Damaged

FORMAT = 2

Arrays = dict[str, np.ndarray]

# Settings that format 1 may lack, with the value that its members ran with.
_IMPLIED = {
    "atari.fire_reset": True,
    "atari.full_action_space": False,
    "atari.clip_rewards": True,
    "atari.max_frames": 108_000,
    "classifier.text_encoder": "lstm",
    "cloning.lossy_frames": False,
    "ssi.reads_hint": False,
}
_IMPLIED_EVERYWHERE = {"optimizer": "adam", "auxiliary_losses": [], "network.torso": "auto"}
_SSI_STEPS = 500_000
# Settings that came in 0.3.0: what earlier members ran with, and a setting that is read with each.
EARLIER_DEFAULTS = {
    "shaping.lost_life": ("keeps", "shaping.weight"),
    "classifier.actions": ("frequencies", "classifier.updates"),
    "guide": ("classifier", "replay.hint_share"),
    "replay.imitation": (0.0, "replay.trace"),
}


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`."""
    stored = stored if stored["format"] == FORMAT else _format_1_manifest(stored)
    for table in stored["settings"]:
        if table.keys() & {"shaping.weight", "replay.hint_share"}:  # 0.2.0 had no controls
            table.setdefault("hint_from", "own")
        for key, (value, companion) in EARLIER_DEFAULTS.items():
            if companion in table and key not in table:
                table[key] = stored["defaults"][key] = value
    return stored


def _format_1_manifest(stored: dict[str, Any]) -> dict[str, Any]:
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
        implied |= _IMPLIED_EVERYWHERE | ({} if "cloning" in read else {"reward_stages": []})
        return {**table, **implied, "goal_on_room_change": on_tasks, **table}

    return stored | {
        "format": FORMAT,
        "defaults": kept,
        "lengths": {str(steps): ssi},
        "code": {},
        "data": "public" if stored["config"]["data"] else "bundled",
        "settings": list(map(complete, stored["settings"])),
        "envs": {
            env: "atari" if env.endswith("-v5") else "vector"
            for table in stored["settings"]
            if (env := table["env"])
        },
        "members": [
            entry | {"pretrained_by_seed": entry["method"].startswith("ssi")}
            for entry in stored["members"]
        ],
    }


def history(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A wave's metrics. Format 1 did not note when each row was reached, nor on what."""
    if "times" in arrays:
        return arrays
    names = np.array(arrays["names"].tobytes().decode().split(), str)
    return arrays | {"names": names, "times": np.zeros(len(arrays["steps"])), "devices": names[:0]}


def model_header(
    written: int, kind: str, about: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    if kind == "classifier":
        return {"actions": "frequencies", "text_encoder": "lstm", "code": {}} | about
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
        "observation": [["", observation, "uint8" if observation[1:] else "float32"]]
        if observation
        else [],
        "game": None,
        "code": {},
    }


def is_orbax_checkpoint(folder: Path) -> bool:
    return any(path.name in ("arrays", "index") for path in folder.iterdir())


def checkpoint(folder: Path, fresh: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A format 1 checkpoint, under the names of the `fresh` job's arrays.

    It holds no pending decision, so the job makes one, on a stack that is filled anew.
    """
    old = _orbax_arrays(folder)
    metrics = history(_within(old, "history/"))
    job, members = _within(old, "job/"), metrics["rows"].shape[-1]
    frames = np.size(fresh.get("job/pending/observations", np.zeros((1, 1)))[0, 0])  # in a stack
    if "1" in job:
        job = _dqn(job)
    elif "learner/0/moments/count" in job:
        job = _q_lambda(job, frames)
    elif "rollout/age" in job:
        job = _ppo(job, members, frames)
    else:
        job = _renamed(job, {"weights/": "learner/"})
    job = _renamed(job, {"learner/(.*)moments/": r"learner/\1optimizer/"})
    job = _named_stages(job) | {"decided": np.array(False)}
    arrays = {f"job/{k}": v for k, v in job.items()} | {
        f"history/{k}": v for k, v in metrics.items()
    }
    # A wave may since have lost stages that changed nothing.
    new = ("job/pending/", "job/running", "job/envs/", "job/stages/noise/")
    kept = {name: array for name, array in fresh.items() if name.startswith(new)}
    return kept | {name: array for name, array in arrays.items() if name in fresh}


def _within(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def _renamed(arrays: Arrays, patterns: Mapping[str, str]) -> Arrays:
    for pattern, replacement in patterns.items():
        arrays = {re.sub(f"^{pattern}", replacement, name): x for name, x in arrays.items()}
    return arrays


def _named_stages(job: Arrays) -> Arrays:
    """Stages were one list: three for noise if any, then the hint's if any, then the user's."""
    noise = 3 * ("stages/1/vote/votes" in job)
    users = noise + any(name.startswith(f"stages/{noise}/relevance/") for name in job)

    def place(match: re.Match) -> str:
        at = int(match[1])
        group, first = (
            ("noise", 0) if at < noise else ("shaping", noise) if at < users else ("users", users)
        )
        return f"stages/{group}/{at - first}"

    return {re.sub(r"^stages/(\d+)", place, name): x for name, x in job.items()}


def _environments(parts: Sequence[bytes]) -> Arrays:
    content = np.frombuffer(b"".join(parts), np.uint8)
    return {"envs/sizes": np.array(list(map(len, parts)), np.int64), "envs/bytes": content}


def _saved_starts(snapshot: np.ndarray, running: np.ndarray, members: int, frames: int) -> Arrays:
    """Two counts, each environment's size, and then each one's header, frames and emulator."""
    count, header = running.shape[1] * bool(snapshot.size), 41
    sizes = snapshot[8 : 8 + 4 * count].view("<u4")
    parts = np.split(snapshot[8 + 4 * count :], sizes.cumsum())[:-1]
    states = [part[:header].tobytes() + part[header + frames :].tobytes() for part in parts]
    return _environments(states) | {"running": running.T.reshape(members, -1, 2)}


def _ppo(job: Arrays, members: int, frames: int) -> Arrays:
    weights = _within(job, "weights/")
    if len(weights["moments/count"]) > members:  # co-training kept each agent as a member
        pairs = {f"learner/{i}/{name}": x[i::2] for name, x in weights.items() for i in (0, 1)}
        return {"steps": job["steps"], **pairs, **_environments([])}
    names = {
        "weights/": "learner/",
        "rollout/carry": "pending/carry",
        "rollout/hints": "pending/hints",
    }
    first = {"pending/first": job["rollout/age"].reshape(members, -1) == 0}
    return (
        _renamed(job, names)
        | first
        | _saved_starts(job["rollout/envs"], job["rollout/running"], members, frames)
    )


def _dqn(job: Arrays) -> Arrays:
    steps = job["0/steps"][0].astype(np.int64)
    names = {
        "0/weights/online/params/": "learner/weights/params/params/q/",
        "0/weights/target/params/": "learner/target/params/q/",
        "0/weights/moments/(mu|nu)/params/": r"0/weights/moments/\1/params/q/",
        "0/stages/": "stages/",
        "0/": "learner/",
    }
    played = [actions.tobytes() for actions in job["1"][:steps].T]
    return _renamed(job, names) | _environments(played) | {"steps": steps}


def _q_lambda(job: Arrays, frames: int) -> Arrays:
    names = {
        "learner/0/": "learner/weights/",
        "learner/1/": "pending/carry/",
        "learner/2/sights/home": "learner/counts/at_start",
        "learner/2/sights/": "learner/counts/",
        "learner/2/": "learner/",
    }
    under_way, reached = job["learner/2/replay/under_way"], job["learner/2/replay/steps/reached"]
    added = {
        "learner/replay/steps/rewards": reached.astype(np.float32),
        "pending/first": under_way == 0,
    }
    return (
        _renamed(job, names)
        | added
        | _saved_starts(job["envs"], job["running"], len(reached), frames)
    )


def _orbax_arrays(folder: Path) -> dict[str, np.ndarray]:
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
    return arrays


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
