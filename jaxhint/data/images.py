"""Screenshots as the frames that networks see."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from jaxhint import files
from jaxhint.envs.ale import shrink
from jaxhint.errors import InputError
from jaxhint.places import located

MAX_IMAGE_MB = 32
MAX_IMAGE_SIDE = 8192


def frame_from_image(path: Path) -> np.ndarray:
    """uint8 [84, 84] from a picture of the whole screen, at any scale."""
    files.check_size(path, MAX_IMAGE_MB)
    with located(str(path)), path.open("rb") as file:
        return decode_frame(file)


def decode_frame(file: IO[bytes]) -> np.ndarray:
    try:
        with Image.open(file) as image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise Image.DecompressionBombError
            # Pillow's grey has the same luma weights as ALE's.
            return shrink(np.asarray(image.convert("L")))
    except Image.DecompressionBombError:
        raise InputError(f"over the limit of {MAX_IMAGE_SIDE} pixels a side") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError("not an image, or a damaged one") from None
