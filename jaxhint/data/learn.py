"""The public LEARN and SSI files.

Goyal, Niekum and Mooney (2019) collected the clips, descriptions, snapshots and hints; the
state-hint pairs are Fu and Wang's (2021). `learn_sides.csv` holds the figures of LEARN's split.
"""

import collections
import csv
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jaxhint import files
from jaxhint.data import archive
from jaxhint.data.pickles import read_pickle
from jaxhint.data.task_files import clean_hint
from jaxhint.envs.ale import ACTION_NAMES, RAM_BYTES
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.envs.starts import ram_from_array
from jaxhint.errors import InputError
from jaxhint.places import located

ACTION_LABELS = "action_labels.txt"
ANNOTATIONS = "annotations.txt"
SSI_PAIRS = "ssi.pkl"
TASK_HINTS = "test_lang_data.pkl"
SNAPSHOTS = {
    start: f"game_state_ckpts/ckpt-{start}.npy"
    for start in ("1-2", "3", "4-5", "6", "7-8", "9", "10", "11-12", "13", "14", "15")
}

CLIP_FRAMES = 150
MAX_FILE_MB = 64
_PUBLIC_DESCRIPTIONS = "c14eb33007738ce2d1b46c07990672d8fd3fb30693a8d8e733007fa11c8a6a70"
_CLIP_STRIDE = 50
_TASKS, _HINTS_PER_TASK = 15, 3
_ACTIONS = {str(number): number for number in range(len(ACTION_NAMES))}


@dataclasses.dataclass(frozen=True, eq=False)
class Descriptions:
    """N sentences about clips of human play. Only described clips are kept."""

    clip_actions: np.ndarray  # [clips, 150] uint8, one action a frame
    clip_names: tuple[str, ...]  # [clips], each TRAJECTORY/START-END.mp4
    clip: np.ndarray  # [N] int32, the clip that each sentence describes
    sentences: tuple[str, ...]  # [N]
    side: np.ndarray  # [N] str: "L", "C" or "R" of the pyramid, or "" if the clip is in several

    @property
    def is_public(self) -> bool:
        """Whether these are LEARN's and no others, however the files were saved."""
        clips = (self.clip_names[index] for index in self.clip)
        text = json.dumps(sorted(zip(clips, self.sentences, strict=True)))
        content = text.encode() + self.clip_actions.tobytes()
        return hashlib.sha256(content).hexdigest() == _PUBLIC_DESCRIPTIONS


def read_descriptions(folder: Path) -> Descriptions:
    labels, annotations = find(folder, ACTION_LABELS), find(folder, ANNOTATIONS)
    actions = _read_actions(labels)
    described, sentences = [], []
    for place, name, sentence in _lines(annotations):
        with located(place):
            clip = _Clip.from_range(name)
            if clip not in actions:
                raise InputError(f"{name} has no actions in {labels.name}")
            if "\t" in sentence.strip():
                raise InputError("has more than two columns, the clip and its sentence")
            with located("sentence"):
                sentences.append(clean_hint(sentence))
            described.append(clip)
    clips = {clip: index for index, clip in enumerate(sorted(set(described)))}
    sides = {clip: _side(clip) for clip in clips}
    return Descriptions(
        clip_actions=np.array([actions[clip] for clip in clips], np.uint8),
        clip_names=tuple(map(str, clips)),
        clip=np.array([clips[clip] for clip in described], np.int32),
        sentences=tuple(sentences),
        side=np.array([sides[clip] for clip in described], "U1"),
    )


def read_frames(
    folder: Path, descriptions: Descriptions, per_clip: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Evenly spaced frames of each clip for which the authors' archive has them.

    Returns the clips' indices, int32 [n], and uint8 [n, per_clip, 84, 84]; or None without frames.
    """
    offsets = [(2 * part + 1) * CLIP_FRAMES // (2 * per_clip) for part in range(per_clip)]
    wanted = [
        [(clip.trajectory, clip.start + offset) for offset in offsets]
        for clip in map(_Clip.from_range, descriptions.clip_names)
    ]
    with archive.open_archive(folder) as source:
        if source is None:
            return None
        present = [i for i, keys in enumerate(wanted) if all(key in source.names for key in keys)]
        if not present:
            raise InputError(f"{source.path}: its frames cover none of the described clips")
        frames = np.empty((len(present), per_clip, FRAME_SIZE, FRAME_SIZE), np.uint8)
        for row, index in enumerate(present):
            frames[row] = [source.frame(*key) for key in wanted[index]]
    return np.array(present, np.int32), frames


def read_ssi_pairs(folder: Path) -> tuple[np.ndarray, tuple[str, ...]]:
    """The states of the published SSI, uint8 [N, 128], and the hint generated for each."""
    path = find(folder, SSI_PAIRS)
    entries = read_pickle(path, MAX_FILE_MB)
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{path}: expected a dict of [snapshot, hint, ids] entries")
    ram, hints = bytearray(), []
    for index in range(len(entries)):
        with located(f"{path}, entry {index}"):
            match entries.get(index):
                case [np.ndarray() as snapshot, str(hint), *_]:
                    ram += ram_from_array(snapshot)
                    hints.append(clean_hint(hint))
                case _:
                    raise InputError("expected [snapshot, hint, ids]")
    return np.frombuffer(ram, np.uint8).reshape(-1, RAM_BYTES), tuple(hints)


def read_task_hints(folder: Path) -> dict[str, tuple[str, ...]]:
    """The three human hints of each task, by its name from "1" to "15"."""
    path = find(folder, TASK_HINTS)
    entries = read_pickle(path, MAX_FILE_MB)
    if not isinstance(entries, list) or len(entries) != _TASKS * _HINTS_PER_TASK:
        raise InputError(f"{path}: expected a list of {_TASKS * _HINTS_PER_TASK} hints")
    hints: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
    for index, entry in enumerate(entries):
        with located(f"{path}, entry {index}"):
            match entry:
                case {"sentence": str(hint)}:
                    hints[str(1 + index // _HINTS_PER_TASK)] += (clean_hint(hint),)
                case _:
                    raise InputError("expected a dict with a sentence")
    return dict(hints)


def snapshot_of(task: str) -> str:
    """The file with the published start of one of the tasks "1" to "15"."""
    (name,) = (name for start, name in SNAPSHOTS.items() if task in start.split("-"))
    return name


def checksums(folder: Path) -> dict[str, str]:
    """SHA-256 of each public file that is present, and under "frames" the archive's fingerprint."""
    names = (ACTION_LABELS, ANNOTATIONS, SSI_PAIRS, TASK_HINTS, *SNAPSHOTS.values())
    found = {name: files.checksum(path) for name in names if (path := _search(folder, name))}
    with archive.open_archive(folder) as source:
        return found | ({"frames": source.fingerprint()} if source else {})


def _search(data: Path, name: str) -> Path | None:
    """A file in `data`, in the archive that it holds, or beside it if it is the archive."""
    if not data.exists():
        raise InputError(f"{data}: no such folder")
    folders = [data, data / archive.NAME]
    if data.is_file() or data.name == archive.NAME:
        folders.append(data.parent)
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def find(data: Path, name: str) -> Path:
    if path := _search(data, name):
        return path
    raise InputError(f"{data}: {name} is missing; `jaxhint data fetch learn` downloads it")


class _Clip(NamedTuple):
    trajectory: int
    start: int

    @classmethod
    def from_range(cls, name: str) -> Self:
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})-([0-9]{1,9})\.mp4", name)
        if not match:
            raise InputError(f"expected TRAJECTORY/START-END.mp4 and a tab, not {name!r:.80}")
        trajectory, start, end = map(int, match.groups())
        if end - start != CLIP_FRAMES:
            raise InputError(f"{name} spans {end - start} frames, not {CLIP_FRAMES}")
        return cls(trajectory, start)

    @classmethod
    def from_number(cls, name: str) -> Self:
        match = re.fullmatch(r"([0-9]{1,9})/clip_([0-9]{1,9})\.mp4", name)
        if not match:
            raise InputError(f"expected TRAJECTORY/clip_N.mp4 and a space, not {name!r:.80}")
        return cls(int(match[1]), _CLIP_STRIDE * int(match[2]))

    def __str__(self) -> str:
        return f"{self.trajectory}/{self.start}-{self.start + CLIP_FRAMES}.mp4"


def _lines(path: Path) -> Iterator[tuple[str, str, str]]:
    """For each line that is not blank: its place, its first word and the rest."""
    text = files.read_text(path, MAX_FILE_MB)
    if not text.strip():
        raise InputError(f"{path}: is empty")
    for number, line in enumerate(text.split("\n"), start=1):
        if fields := line.split(maxsplit=1):
            yield f"{path}, line {number}", fields[0], "".join(fields[1:])


def _read_actions(path: Path) -> dict[_Clip, list[int]]:
    clips: dict[_Clip, list[int]] = {}
    for place, name, rest in _lines(path):
        with located(place):
            clip = _Clip.from_number(name)
            try:
                actions = [_ACTIONS[word] for word in rest.split()]
            except KeyError as error:
                last = len(_ACTIONS) - 1
                raise InputError(f"{error!s:.80} is not an action from 0 to {last}") from None
            if len(actions) != CLIP_FRAMES:
                raise InputError(f"{name} has {len(actions)} actions, not {CLIP_FRAMES}")
            if clips.setdefault(clip, actions) != actions:
                raise InputError(f"{name} is listed twice, with different actions")
    return clips


@functools.cache
def _side_ranges() -> dict[int, list[tuple[str, int, int]]]:
    ranges = collections.defaultdict(list)
    table = Path(__file__).with_name("learn_sides.csv").read_text(encoding="utf-8")
    _, *rows = csv.reader(table.splitlines())
    for trajectory, side, first, end in rows:
        ranges[int(trajectory)].append((side, int(first), int(end)))
    return dict(ranges)


def _side(clip: _Clip) -> str:
    for side, first, end in _side_ranges().get(clip.trajectory, ()):
        if first <= clip.start and clip.start + CLIP_FRAMES <= end:
            return side
    return ""
