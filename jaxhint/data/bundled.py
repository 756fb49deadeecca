"""The clips, model-labelled captions and random starts that ship with the package.

`python -m jaxhint.data.generate` makes them from play in Montezuma's Revenge.
"""

import dataclasses
import functools
from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxhint import files
from jaxhint.arrays import Damaged, read_arrays, write_arrays
from jaxhint.envs.ale import Console
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.envs.goals import MONTEZUMA

ASSET = Path(__file__).parent / "assets" / "bundled.npz"


@dataclasses.dataclass(frozen=True, eq=False)
class BundledClips:
    """Playing a clip's actions after `Console.load_ram(start_ram)` does what its captions say."""

    start_ram: np.ndarray  # [N, 128] uint8
    actions: np.ndarray  # [N, 150] uint8, one a frame
    sentences: tuple[tuple[str, ...], ...]  # [N] each clip's captions
    held_out: np.ndarray  # [N] bool: whole walks, so no frame is shared with the other clips


def load_clips() -> BundledClips:
    with np.load(ASSET) as asset:
        sentences = tuple(map(tuple, asset["sentences"].astype(str).tolist()))
        return BundledClips(asset["start_ram"], asset["actions"], sentences, asset["held_out"])


def ssi_starts() -> np.ndarray:
    """uint8 [N, 128]: states across the pyramid, with 5 spare lives, in which idling is safe."""
    with np.load(ASSET) as asset:
        return asset["ssi_starts"]


def render_frames() -> tuple[np.ndarray, np.ndarray]:
    """Frames, uint8 [N, K, 84, 84], and their RAM, uint8 [N, K, 128], from K moments of each clip.

    Each shows the room that the clip's captions speak of. They are drawn once, and cached.
    """
    with np.load(ASSET) as asset:
        ram = asset["moment_ram"]
    cached = files.cache_dir() / "frames" / f"{checksum()[:16]}.npz"
    with suppress(OSError, Damaged, KeyError):
        return read_arrays(cached)["frames"], ram
    console = Console(MONTEZUMA)
    frames = np.empty((*ram.shape[:2], FRAME_SIZE, FRAME_SIZE), np.uint8)
    for moment in np.ndindex(ram.shape[:2]):
        console.load_ram(ram[moment])
        frames[moment] = console.frame()
    with files.caching():
        write_arrays(cached, {"frames": frames})
    return frames, ram


@functools.cache
def checksum() -> str:
    """Changes whenever the bundled data does."""
    return files.checksum(ASSET)
