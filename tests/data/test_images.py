import numpy as np
import pytest
from PIL import Image

from jaxhint.data.images import frame_from_image
from jaxhint.envs.ale import Console
from jaxhint.errors import InputError


def test_a_screenshot_at_any_scale_gives_the_consoles_frame(tmp_path):
    console = Console("montezuma_revenge")
    console.act(0)
    screen = Image.fromarray(console.screen())
    enlarged = screen.resize((640, 420), Image.Resampling.NEAREST).convert("RGBA")
    for image in (screen, enlarged, Image.fromarray(console.frame())):
        image.save(tmp_path / "shot.png")
        np.testing.assert_allclose(frame_from_image(tmp_path / "shot.png"), console.frame(), atol=1)


def test_bad_images(tmp_path):
    path = tmp_path / "shot.png"
    Image.new("L", (8193, 1)).save(path)
    with pytest.raises(InputError, match=r"shot\.png: over the limit of 8192 pixels"):
        frame_from_image(path)
    Image.effect_noise((50, 50), 50).save(path)
    for content in (b"text", path.read_bytes()[:200]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"shot\.png: not an image"):
            frame_from_image(path)
