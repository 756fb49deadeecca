"""The frames in the LEARN authors' archive: `atari-lang/TRAJECTORY/FRAME.png`, zipped or not."""

import dataclasses
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from jaxhint.data.images import MAX_IMAGE_MB, decode_frame
from jaxhint.errors import InputError
from jaxhint.files import MEGABYTE
from jaxhint.places import located

NAME = "atari-lang"
_FRAME = re.compile(rf"(?:{NAME}/)?([0-9]{{1,9}})/([0-9]{{1,9}})\.png")
_FINGERPRINT_SAMPLES = 32


@dataclasses.dataclass(frozen=True)
class Archive:
    path: Path
    names: dict[tuple[int, int], str]  # by trajectory and frame number
    open: Callable[[str], IO[bytes]]

    def frame(self, trajectory: int, number: int) -> np.ndarray:
        """uint8 [84, 84]."""
        name = self.names[trajectory, number]
        with located(f"{self.path}: {name}"):
            return decode_frame(io.BytesIO(self._read(name)))

    def fingerprint(self) -> str:
        """A hash of which frames there are, and of the content of a few."""
        keys = sorted(self.names)
        digest = hashlib.sha256(repr(keys).encode())
        for key in keys[:: 1 + len(keys) // _FINGERPRINT_SAMPLES]:
            digest.update(self.frame(*key).tobytes())
        return digest.hexdigest()

    def _read(self, name: str) -> bytes:
        limit = MAX_IMAGE_MB * MEGABYTE
        try:
            with self.open(name) as file:
                content = file.read(limit + 1)
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"cannot be read: {error}") from None
        if len(content) > limit:
            raise InputError(f"larger than the limit of {MAX_IMAGE_MB} MB")
        return content


@contextmanager
def open_archive(data: Path) -> Iterator[Archive | None]:
    """The archive that `data` is or holds, or None if there are no frames."""
    folder = data / NAME if (data / NAME).is_dir() else data
    if names := _index(f"{png.parent.name}/{png.name}" for png in folder.glob("[0-9]*/*.png")):
        yield Archive(folder, names, lambda name: (folder / name).open("rb"))
        return
    path = data if data.is_file() else data / f"{NAME}.zip"
    if not path.is_file():
        yield None
        return
    try:
        zipped = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise InputError(f"{path}: not a zip file, or an incomplete one") from None
    with zipped:
        names = _index(zipped.namelist())
        yield Archive(path, names, zipped.open) if names else None


def _index(names: Iterable[str]) -> dict[tuple[int, int], str]:
    matches = filter(None, map(_FRAME.fullmatch, names))
    return {(int(match[1]), int(match[2])): match[0] for match in matches}
