"""Described clips of any Atari game, as `.npz` files."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxhint.arrays import Damaged, read_arrays
from jaxhint.data.clip_lists import read_list
from jaxhint.envs.ale import ACTION_NAMES
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.errors import InputError
from jaxhint.files import atomic, check_size, checksum
from jaxhint.places import located

FACT_VALUES = 64
ENDING = 3  # steps at a clip's end that count as done, unless it says otherwise


class Clip(NamedTuple):
    frames: np.ndarray  # [T, 84, 84] uint8
    actions: np.ndarray  # [T] ALE's numbers: the one chosen on seeing each frame
    costs: np.ndarray  # [T, 18] from 0 to 1: what each action would have lost
    facts: np.ndarray  # [T, K] below `FACT_VALUES`: anything worth learning to see
    done: np.ndarray  # [T] whether what the sentences say has been done by then


class Entry(NamedTuple):
    path: Path
    sentences: tuple[str, ...]
    steps: int


def write_clips(path: Path, clips: Iterable[tuple[Clip, Sequence[str]]]) -> None:
    """The clips go in a folder beside the list at `path`, which appears once they are all there."""
    lines, folder = [], path.with_suffix("")
    folder.mkdir(parents=True, exist_ok=True)
    for number, (clip, sentences) in enumerate(clips):
        np.savez_compressed(folder / f"{number}.npz", **clip._asdict())
        lines.append(json.dumps({"file": f"{folder.name}/{number}.npz", "sentences": sentences}))
    with atomic(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")


def list_clips(source: Path) -> list[Entry]:
    """Those of a list, or of a folder of lists. Each is read, and so checked."""
    entries, facts = list[Entry](), set()
    for place, path, sentences in read_list(source):
        with located(place):
            if not isinstance(path, Path):
                raise InputError("the follower needs frames, so each clip needs a `file`")
            clip = read_clip(path)
            facts.add(clip.facts.shape[1])
            if len(facts) > 1:
                raise InputError("every clip should have the same number of `facts`")
        entries.append(Entry(path, sentences, len(clip.actions)))
    return entries


def fingerprint(source: Path) -> dict[str, str]:
    """Of what a list and its files hold, however the list was saved."""
    content = [
        (checksum(clip) if isinstance(clip, Path) and clip.is_file() else str(clip), sentences)
        for _, clip, sentences in read_list(source)
    ]
    return {"clips": hashlib.sha256(json.dumps(content).encode()).hexdigest()}


def read_clip(path: Path) -> Clip:
    check_size(path, limit_mb=256)
    try:
        arrays = read_arrays(path)
    except Damaged:
        raise InputError(f"{path}: not an .npz file, or damaged") from None
    if missing := {"frames", "actions"} - arrays.keys():
        raise InputError(f"{path}: has no `{min(missing)}`")
    if not (steps := arrays["actions"].size):
        raise InputError(f"{path}: has no steps")
    actions = len(ACTION_NAMES)
    arrays = {
        "costs": np.zeros((steps, actions)),
        "facts": np.zeros((steps, 0), "u1"),
        "done": np.arange(steps) >= steps - ENDING,
    } | arrays
    forms = {
        "frames": ((steps, FRAME_SIZE, FRAME_SIZE), "iu", 255),
        "actions": ((steps,), "iu", actions - 1),
        "costs": ((steps, actions), "iuf", 1),
        "facts": ((steps, *(arrays["facts"].shape[1:2] or (1,))), "iu", FACT_VALUES - 1),
        "done": ((steps,), "biu", 1),
    }
    for name, (shape, kinds, highest) in forms.items():
        array, wanted = arrays[name], "numbers" if "f" in kinds else "whole numbers"
        fits = array.shape == shape and array.dtype.kind in kinds
        if not (fits and 0 <= array.min(initial=0) <= array.max(initial=0) <= highest):
            raise InputError(
                f"{path}: `{name}` should be {wanted} from 0 to {highest} of shape {list(shape)},"
                f" and is {array.dtype} of shape {list(array.shape)}"
            )
    types = "u1", "i4", "f4", "i4", "?"
    return Clip(*(arrays[name].astype(t, copy=False) for name, t in zip(forms, types, strict=True)))
