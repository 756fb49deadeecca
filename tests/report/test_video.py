import numpy as np
import pytest
from PIL import Image

from jaxhint.report.video import Film


@pytest.mark.parametrize(("shades", "frames"), [([0], 1), ([0, 0], 1), ([0, 120, 240], 3)])
def test_a_film_of_any_length_rests_on_its_last_frame(tmp_path, shades, frames):
    film = Film("go down", "seed 0")
    for shade in shades:
        film.add(np.full((210, 160, 3), shade, np.uint8))
    film.save(tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as image:
        assert image.n_frames == frames
        image.seek(frames - 1)
        assert image.info["duration"] >= 1200
