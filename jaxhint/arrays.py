"""Named arrays in an `.npz` file, where a damaged file is told apart from a failing disk."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.files import atomic


class Damaged(Exception):
    """The bytes were read without error, and are not what was written."""


def write_arrays(path: Path, arrays: Mapping[str, Any], compress: bool = False) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        (np.savez_compressed if compress else np.savez)(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    content = path.read_bytes()  # first, since zipfile would take an I/O error for damage
    try:
        with np.load(io.BytesIO(content)) as file:
            return dict(file)  # a zip checks each array against its checksum
    except MemoryError:
        raise
    except Exception as error:  # damage surfaces as any of a dozen types
        raise Damaged(type(error).__name__) from None
