"""Regenerate the bundled clips and starts, in a few minutes. A seed always gives the same files.

The only input is the emulator. Clips and SSI starts come from walks whose inventory is poked
into RAM; the starts of the `learn` suite come from unpoked play.
"""

import argparse
import collections
import itertools
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxhint import files
from jaxhint.data import bundled
from jaxhint.data.generate.clips import Clip, cut_clips
from jaxhint.data.generate.moves import Play
from jaxhint.data.generate.starts import pick_ssi_starts, reach_learn_starts
from jaxhint.data.generate.walks import explore
from jaxhint.envs.ale import Console
from jaxhint.envs.goals import MONTEZUMA

_PACKAGE = Path(__file__).parents[2]
_HELD_OUT_SHARE = 0.1
_CLIPS_PER_SSI_START = 10


def generate(console: Console, seed: int, count: int) -> dict[str, np.ndarray]:
    """The arrays of the bundled asset, with at least `count` clips."""
    # Separate streams, so that rewording the captions leaves the play as it is.
    play_rng, caption_rng, start_rng, split_rng = np.random.default_rng(seed).spawn(4)
    walks, clips, sizes = [], [], []
    with tqdm(total=count, unit="clip", disable=None) as progress:
        for walk in explore(console, play_rng):
            cut = list(cut_clips(walk, caption_rng))
            walks.append(walk)
            clips += cut
            sizes.append(len(cut))
            progress.update(len(cut))
            if len(clips) >= count:
                break
    arrays = dict(zip(Clip._fields, map(np.stack, zip(*clips, strict=True)), strict=True))
    arrays["held_out"] = np.repeat(_hold_out(walks, np.array(sizes), split_rng), sizes)
    arrays["ssi_starts"] = pick_ssi_starts(console, walks, count // _CLIPS_PER_SSI_START, start_rng)
    return arrays


def _hold_out(walks: list[Play], sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which walks to hold out. Walks branch from each other, so some share frames and cannot be."""
    states = [set(map(bytes, walk.ram)) for walk in walks]
    owners = collections.Counter(itertools.chain(*states))
    apart = [all(owners[state] == 1 for state in own) for own in states]
    candidates = rng.permutation(np.flatnonzero(apart))
    chosen = candidates[np.cumsum(sizes[candidates]) <= _HELD_OUT_SHARE * sizes.sum()]
    return np.isin(np.arange(len(walks)), chosen)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jaxhint.data.generate", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clips", type=int, default=5000)
    parser.add_argument(
        "--out", type=Path, default=_PACKAGE, help="the package folder to write into"
    )
    arguments = parser.parse_args()
    console = Console(MONTEZUMA)
    for name, ram in reach_learn_starts(console).items():
        with files.atomic(arguments.out / "envs" / "suites" / "starts" / f"{name}.npy") as scratch:
            np.save(scratch, ram)
    arrays = generate(console, arguments.seed, arguments.clips)
    with files.atomic(arguments.out / bundled.ASSET.relative_to(_PACKAGE)) as scratch:
        np.savez_compressed(scratch, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
