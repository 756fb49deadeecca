"""Described clips for training H and R, from the public data or the bundled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from jaxhint.data import bundled, learn

_FRAMES_PER_CLIP = 4


@dataclass(frozen=True, eq=False)
class Corpus:
    clips: np.ndarray  # [clips, 150] actions, or [clips, K, 84, 84] frames
    clip: np.ndarray  # [N] the clip that each sentence describes
    sentences: np.ndarray  # [N] str
    source: str

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(self.clips, self.clip[keep], self.sentences[keep], self.source)


def described_actions(data: str | None) -> tuple[Corpus, Corpus]:
    """Training and held-out sentences. Of the public data, the pyramid's left side is held out."""
    if data is None:
        return _bundled(bundled.load_clips().actions)
    public = learn.read_descriptions(Path(data))
    corpus = Corpus(
        public.clip_actions, public.clip, np.array(public.sentences), "human descriptions"
    )
    return corpus.where(np.isin(public.side, ("R", "C"))), corpus.where(public.side == "L")


def described_frames(data: str | None) -> Corpus:
    """Training sentences with frames: the public ones if `data` has frames, else the bundled."""
    if data is not None:
        public = learn.read_descriptions(Path(data))
        if found := learn.read_frames(Path(data), public, _FRAMES_PER_CLIP):
            clips, frames = found
            position = np.searchsorted(clips, public.clip)
            corpus = Corpus(frames, position, np.array(public.sentences), "human descriptions")
            return corpus.where(np.isin(public.clip, clips) & np.isin(public.side, ("R", "C")))
    return _bundled(bundled.render_frames()[0])[0]


def _bundled(content: np.ndarray) -> tuple[Corpus, Corpus]:
    clips = bundled.load_clips()
    clip = np.repeat(np.arange(len(content)), [len(captions) for captions in clips.sentences])
    corpus = Corpus(content, clip, np.concatenate(clips.sentences), "bundled model-labelled clips")
    return corpus.where(~clips.held_out[clip]), corpus.where(clips.held_out[clip])
