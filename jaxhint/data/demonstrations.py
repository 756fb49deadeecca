"""Demonstrations on disk, with each frame stored once and read only when a batch needs it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from jaxhint.files import atomic

_ROWS, _INDEX = "rows.bin", "index.npz"
_BUFFERED_STEPS = 1024


class Recorder:
    """Takes steps from interleaved streams. A stack that continues the one before adds one row."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._rows = file, 0
        self._waiting: dict[int, list[np.ndarray]] = defaultdict(list)
        self._labels: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._last: dict[int, np.ndarray] = {}
        self.samples: list[tuple[int, int]] = []  # first row, action
        self.example = np.zeros(0)

    def add(self, observation: np.ndarray, action: int, stream: int = 0) -> None:
        rows, waiting = (
            observation if observation.ndim == 3 else observation[None],
            self._waiting[stream],
        )
        continues = len(rows) > 1 and waiting and np.array_equal(rows[:-1], self._last[stream][1:])
        waiting.extend(np.array(rows[-1:] if continues else rows))
        self._labels[stream].append((len(waiting) - len(rows), int(action)))
        self._last[stream], self.example = rows, observation
        if len(waiting) >= _BUFFERED_STEPS:
            self._flush(stream)

    def _flush(self, stream: int) -> None:
        waiting = self._waiting.pop(stream)
        self.samples += [(self._rows + row, action) for row, action in self._labels.pop(stream)]
        self._file.write(np.array(waiting).data)
        self._rows += len(waiting)

    def finish(self) -> None:
        for stream in list(self._waiting):
            self._flush(stream)


@contextmanager
def recording(folder: Path) -> Iterator[Recorder]:
    """The folder counts as recorded only once the block has finished."""
    for leftover in (folder / _INDEX, *folder.glob(".partial-*")):
        leftover.unlink(missing_ok=True)
    with atomic(folder / _ROWS) as scratch, scratch.open("wb") as file:
        recorder = Recorder(file)
        yield recorder
        recorder.finish()
    rows, actions = np.array(recorder.samples).T
    with atomic(folder / _INDEX) as scratch:
        np.savez(scratch, rows=rows, actions=actions.astype(np.int32), example=recorder.example)


def is_recorded(folder: Path) -> bool:
    return (folder / _INDEX).is_file()


class Demonstrations:
    def __init__(self, folder: Path) -> None:
        with np.load(folder / _INDEX) as index:
            self.example, self.actions, rows = index["example"], index["actions"], index["rows"]
        self._path = folder / _ROWS
        self._offsets = rows * (self.example[0] if self.example.ndim == 3 else self.example).nbytes
        # Vectors are too small for a read each to be worth it.
        self._held = None
        if self.example.ndim == 1:
            self._held = np.fromfile(self._path, self.example.dtype).reshape(-1, len(self.example))[
                rows
            ]

    def __len__(self) -> int:
        return len(self.actions)

    def observations(self, samples: np.ndarray) -> np.ndarray:
        if self._held is not None:
            return self._held[samples]
        batch = np.empty((len(samples), *self.example.shape), self.example.dtype)
        # Unlike a memory map, reading leaves the file out of the process's resident memory.
        with self._path.open("rb", buffering=0) as file:
            for observation, offset in zip(batch, self._offsets[samples].tolist(), strict=True):
                if os.preadv(file.fileno(), [observation.data], offset) != observation.nbytes:
                    raise OSError(
                        f"{self._path} is cut short; delete its folder to record it again"
                    )
        return batch
