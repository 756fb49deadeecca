"""Described clips for training H and R: the public data, a user's own, or the bundled."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from jaxhint import files
from jaxhint.data import bundled, learn
from jaxhint.data.clip_lists import is_clip_list, read_list
from jaxhint.data.clips import fingerprint, read_clip
from jaxhint.errors import InputError
from jaxhint.messages import warn
from jaxhint.places import located

_FRAMES_PER_CLIP, _STEPS_PER_CLIP = 4, 150
_HELD_OUT_EVERY = 10  # clips, of a user's own that LEARN's split does not divide


@dataclass(frozen=True, eq=False)
class Corpus:
    clips: np.ndarray  # [clips, 150] actions, or [clips, K, 84, 84] frames
    clip: np.ndarray  # [N] the clip that each sentence describes
    sentences: np.ndarray  # [N] str
    source: str
    min_count: int = 10  # of a word, for a model to know it

    def where(self, keep: np.ndarray) -> Self:
        return replace(self, clip=self.clip[keep], sentences=self.sentences[keep])


def described_actions(data: str | None) -> tuple[Corpus, Corpus]:
    """Training and held-out sentences."""
    if data is None:
        return _bundled_actions()
    if is_clip_list(data):
        return _listed(data, fingerprint(Path(data))["clips"])[:2]
    paths = (learn.find(Path(data), name) for name in (learn.ACTION_LABELS, learn.ANNOTATIONS))
    return _read_actions(data, *map(files.checksum, paths))


@functools.lru_cache(maxsize=2)
def _read_actions(data: str, *_checksums: str) -> tuple[Corpus, Corpus]:
    described = learn.read_descriptions(Path(data))
    sentences = np.array(described.sentences)
    corpus = Corpus(described.clip_actions, described.clip, sentences, _source(described))
    training, held_out = map(corpus.where, _split(described))
    return training, held_out


def described_frames(data: str | None) -> Corpus:
    """Training sentences with frames: those of `data` if it has frames, else the bundled."""
    if data is not None and is_clip_list(data):
        if pictured_corpus := _listed(data, fingerprint(Path(data))["clips"])[2]:
            return pictured_corpus
    elif data is not None:
        described = learn.read_descriptions(Path(data))
        if found := learn.read_frames(Path(data), described, _FRAMES_PER_CLIP):
            clips, frames = found
            training, pictured = _split(described)[0], np.isin(described.clip, clips)
            if unseen := np.sum(training & ~pictured):
                warn(f"{data}: H leaves out {unseen:,} descriptions whose clips have no frames")
            position, sentences = np.searchsorted(clips, described.clip), described.sentences
            corpus = Corpus(frames, position, np.array(sentences), _source(described))
            return corpus.where(training & pictured)
    return _bundled(bundled.render_frames()[0])[0]


@functools.lru_cache(maxsize=1)
def _listed(data: str, _checksum: str) -> tuple[Corpus, Corpus, Corpus | None]:
    """Actions to train on and held out, and the frames of those training clips that have any."""
    listed, actions, frames = read_list(Path(data)), [], dict[int, np.ndarray]()
    if len(listed) < 4:
        raise InputError(f"{data}: lists {len(listed)} clips, and R needs four or more")
    for number, (place, given, _) in enumerate(listed):
        with located(place):
            read = read_clip(given) if isinstance(given, Path) else None
        actions.append(_evenly(read.actions if read else np.array(given), _STEPS_PER_CLIP))
        frames |= {number: _evenly(read.frames, _FRAMES_PER_CLIP)} if read else {}
    clip = np.repeat(np.arange(len(listed)), [len(entry.sentences) for entry in listed])
    sentences = np.array([sentence for entry in listed for sentence in entry.sentences])
    fewest = int(np.clip(len(clip) // 500, 1, 10))
    corpus = Corpus(np.array(actions), clip, sentences, "user's own descriptions", fewest)
    # The last, since neighbours may overlap.
    held_out = clip >= len(listed) - max(2, len(listed) // _HELD_OUT_EVERY)
    pictured = corpus.where(~held_out & np.isin(clip, list(frames)))
    position = np.searchsorted(list(frames), pictured.clip)
    pictured = replace(pictured, clips=np.array(list(frames.values())), clip=position)
    return corpus.where(~held_out), corpus.where(held_out), pictured if len(position) else None


def _evenly(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]


def _source(described: learn.Descriptions) -> str:
    return "human descriptions" if described.is_public else "user's own descriptions"


def _split(described: learn.Descriptions) -> tuple[np.ndarray, np.ndarray]:
    """Which sentences train, and which are held out: those of the pyramid's left side.

    As in LEARN, public clips that cross from side to side are in neither. A user's are all used.
    """
    held_out = described.side == "L"
    if described.is_public:
        return np.isin(described.side, ("R", "C")), held_out
    if min(len(np.unique(described.clip[part])) for part in (held_out, ~held_out)) < 2:
        # The last of the sorted clips, since neighbours overlap.
        clips = len(described.clip_names)
        held_out = described.clip >= clips - max(2, clips // _HELD_OUT_EVERY)
    return ~held_out, held_out


@functools.cache
def _bundled_actions() -> tuple[Corpus, Corpus]:
    return _bundled(bundled.load_clips().actions)


def _bundled(content: np.ndarray) -> tuple[Corpus, Corpus]:
    clips = bundled.load_clips()
    clip = np.repeat(np.arange(len(content)), [len(captions) for captions in clips.sentences])
    corpus = Corpus(content, clip, np.concatenate(clips.sentences), "bundled model-labelled clips")
    return corpus.where(~clips.held_out[clip]), corpus.where(clips.held_out[clip])
