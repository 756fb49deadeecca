"""Users' demonstrations: an `.npz` file or a Minari dataset, read a step at a time."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint import files
from jaxhint.data.minari_datasets import MinariDataset
from jaxhint.envs.ale import shrink
from jaxhint.envs.base import FRAME_SIZE, Spec
from jaxhint.errors import InputError
from jaxhint.places import located

MAX_STEPS = 20_000_000
_LUMA = np.array([0.299, 0.587, 0.114])
_SCREENS = [(height, 160) for height in (210, 214, 220, 230, 250)]  # ALE's; most games have 210

# An observation, its action, and whether it opens an episode (None if the file does not say).
Steps = Iterator[tuple[np.ndarray, Any, bool | None]]


def fingerprint(source: str) -> Any:
    """What is in a file or a Minari dataset."""
    if Path(source).is_file():
        return files.checksum(Path(source))
    folder = _minari(source).folder
    return [files.checksum(path) for path in sorted(folder.rglob("*")) if path.is_file()]


def check_source(source: str, game: str, spec: Spec, lossy_frames: bool) -> None:
    """Refuse what can be refused without reading it all."""
    if not Path(source).is_file():
        dataset = _minari(source)
        with located(source):
            dataset.check(game, spec.num_actions, lossy_frames)
    next(read_steps(source, spec))


def read_steps(source: str, spec: Spec) -> Iterator[tuple[np.ndarray, int]]:
    """Each observation, as one of the `Spec.to_rows`, with its action."""
    (example,), num_actions = spec.to_rows(spec.example(1)), spec.num_actions
    steps = _npz_steps(Path(source)) if Path(source).is_file() else _minari(source).steps()
    observation = None
    with located(source):
        for number, (raw, action, first) in enumerate(steps):
            with located(f"step {number}"):
                if number == MAX_STEPS:
                    raise InputError(f"over the limit of {MAX_STEPS:,} steps")
                if np.size(action) != 1 or np.ravel(action)[0].item() not in range(num_actions):
                    raise InputError(
                        f"action {action} is not one of this game's 0 to {num_actions - 1}"
                    )
                observation = _convert(np.asarray(raw), example, first, observation)
            yield observation, int(np.ravel(action)[0])
        if observation is None:
            raise InputError("holds no steps")


def _convert(
    raw: np.ndarray, example: np.ndarray, first: bool | None, previous: np.ndarray | None
) -> np.ndarray:
    if example.ndim == 1:
        if raw.size != example.size or raw.dtype.kind not in "biuf" or not np.isfinite(raw).all():
            raise InputError(f"expected {len(example)} finite numbers, not {raw!s:.60}")
        return raw.ravel().astype(example.dtype)
    if raw.dtype != example.dtype:
        raise InputError(f"frames should be {example.dtype}, not {raw.dtype}")
    if raw.shape == example.shape:
        return raw
    if raw.shape == (FRAME_SIZE, FRAME_SIZE, len(example)):
        return np.moveaxis(raw, -1, 0)
    given = raw.shape
    if raw.ndim == 3 and 1 in (raw.shape[0], raw.shape[-1]):  # one grey frame with a channel axis
        raw = raw.squeeze()
    if raw.ndim == 3 and raw.shape[1:] in _SCREENS:
        raw = np.moveaxis(raw, 0, -1)
    if raw.shape[:-1] in _SCREENS and raw.shape[-1] == len(_LUMA):
        raw = (raw @ _LUMA).round().astype(np.uint8)
    if raw.shape in _SCREENS:
        raw = shrink(raw)
    if raw.shape != example.shape[1:]:
        raise InputError(
            f"expected a stack of shape {example.shape} (see atari.frame_stack), or one 84×84 or"
            f" 210×160 frame, not shape {given}"
        )
    if first is None and len(example) > 1:
        raise InputError("single frames need `episode_starts`, to be stacked within episodes")
    if first or previous is None:
        return np.repeat(raw[None], len(example), 0)
    return np.concatenate([previous[1:], raw[None]])


def _npz_steps(path: Path) -> Steps:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            for name in ("observations", "actions"):
                if name not in names:
                    raise InputError(f"has no array `{name}`, only {', '.join(names)}")
            wanted = [n for n in ("observations", "actions", "episode_starts") if n in names]
            lengths, columns = zip(*(_rows(archive, name) for name in wanted), strict=True)
            if len(set(lengths)) > 1:
                raise InputError(f"lengths differ: {dict(zip(wanted, lengths, strict=True))}")
            if lengths[0] > MAX_STEPS:
                raise InputError(f"has {lengths[0]:,} steps, over the limit of {MAX_STEPS:,}")
            for observation, action, *flag in zip(*columns, strict=True):
                if flag and (flag[0].size != 1 or flag[0].item() not in (0, 1)):
                    raise InputError("`episode_starts` should be one true or false for each step")
                yield observation, action, bool(flag[0].item()) if flag else None
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise InputError(f"not an .npz file, or a damaged one ({error})") from None


def _rows(archive: zipfile.ZipFile, name: str) -> tuple[int, Iterable[np.ndarray]]:
    """An array's length and rows. `np.load` would hold gigabytes of frames in memory."""
    file, formats = archive.open(f"{name}.npy"), np.lib.format
    old = formats.read_magic(file) == (1, 0)
    shape, fortran, dtype = (
        formats.read_array_header_1_0 if old else formats.read_array_header_2_0
    )(file)
    if not shape or dtype.kind not in "biuf":
        raise InputError(f"`{name}` should be an array of numbers with one row for each step")
    if fortran:
        file.seek(0)
        return shape[0], formats.read_array(file)
    size = math.prod(shape[1:]) * dtype.itemsize
    return shape[0], (
        np.frombuffer(file.read(size), dtype).reshape(shape[1:]) for _ in range(shape[0])
    )


def _minari(source: str) -> MinariDataset:
    if Path(source).suffix == ".npz":
        raise InputError(f"{source}: no such file")
    return MinariDataset(source)
