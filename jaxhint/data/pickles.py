"""Reading pickles of plain data and numpy arrays, without running what else they name."""

import codecs
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint import files
from jaxhint.errors import InputError

_CONSTRUCTORS = {
    # An array is pickled as an empty one of class `ndarray`, which is then filled. Neither name
    # gets the real callable, which could allocate any amount of memory.
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "numpy.core.numeric._frombuffer": lambda data, dtype, shape, order: np.frombuffer(
        data, dtype
    ).reshape(shape, order=order),
    "numpy.dtype": np.dtype,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if full_name not in _CONSTRUCTORS:
            raise pickle.UnpicklingError(f"{full_name!r} is not allowed")
        return _CONSTRUCTORS[full_name]


def read_pickle(path: Path, limit_mb: int) -> Any:
    files.check_size(path, limit_mb)
    try:
        return _Unpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: not a pickle of plain data: {cause}") from None
