"""Start files: 128 RAM bytes, and after them the recording that leads there, if it is known.

The two are arrays saved one after the other, so `numpy.load` gives the RAM.
"""

import io
import tokenize
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxhint import files
from jaxhint.envs.ale import ACTION_NAMES, RAM_BYTES, Recording
from jaxhint.errors import InputError
from jaxhint.places import located

MAX_FRAMES = 1_000_000
_MAX_FILE_MB = 1
# In an atari-py snapshot, the RAM chip's name and size come before one int32 for each byte.
_SNAPSHOT_RAM_HEADER = b"M6532" + RAM_BYTES.to_bytes(4, "little")
_UNREADABLE = (ValueError, OverflowError, SyntaxError, EOFError, MemoryError, tokenize.TokenError)


class Start(NamedTuple):
    ram: bytes
    recording: Recording | None = None
    game: str | None = None  # known only with a recording

    def check_game(self, game: str) -> None:
        if self.game not in (None, game):
            raise InputError(f"was recorded in {self.game}, not in {game}")


def write_start(path: Path, start: Start) -> None:
    assert start.recording and start.game
    parts = start.ram, start.game.encode(), start.recording.origin or b"", start.recording.frames
    with files.atomic(path) as scratch, scratch.open("wb") as file:
        for part in parts:
            np.save(file, np.frombuffer(part, np.uint8))


def read_start(path: Path) -> Start:
    """An `.npy` file from `write_start`, or one that holds 128 bytes or a LEARN snapshot."""
    files.check_size(path, _MAX_FILE_MB)
    content = path.read_bytes()
    file, arrays = io.BytesIO(content), list[np.ndarray]()
    with located(str(path)):
        try:
            while not arrays or file.tell() < len(content):
                arrays.append(np.lib.format.read_array(file))
        except _UNREADABLE:
            raise InputError("not an array saved by numpy.save, or a damaged one") from None
        ram = ram_from_array(arrays[0])
        match [array.tobytes() for array in arrays[1:]]:
            case []:
                return Start(ram)
            case [game, origin, frames] if _is_recording(origin, frames):
                return Start(ram, Recording(origin or None, frames), game.decode(errors="replace"))
        raise InputError("its recording is damaged")


def _is_recording(origin: bytes, frames: bytes) -> bool:
    return len(origin) in (0, RAM_BYTES) and max(frames, default=0) < len(ACTION_NAMES)


def ram_from_array(array: np.ndarray) -> bytes:
    """128 RAM bytes, given as they are or inside a LEARN snapshot."""
    if array.ndim == 1 and array.dtype == np.uint8 and len(array) > RAM_BYTES:
        cells = array.tobytes().partition(_SNAPSHOT_RAM_HEADER)[2]
        if len(cells) >= 4 * RAM_BYTES:
            array = np.frombuffer(cells, "<i4", RAM_BYTES)
    if array.shape != (RAM_BYTES,) or array.dtype.kind not in "iu":
        raise InputError(
            f"expected {RAM_BYTES} RAM bytes or a LEARN snapshot,"
            f" not {array.dtype} of shape {array.shape}"
        )
    outside = np.flatnonzero((array < 0) | (array > 255))
    if outside.size:
        raise InputError(f"RAM[{outside[0]}] is {array[outside[0]]}, outside 0 to 255")
    return array.astype(np.uint8).tobytes()
