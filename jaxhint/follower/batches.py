"""Clips as batches for a recurrent policy: end to end in lanes, each cut into short sequences."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxhint.data.clips import Clip, Entry, read_clip
from jaxhint.data.text import Vocabulary

LANES, LENGTH = 32, 32
_SILENT_SHARE = 0.03  # of clips are shown with no sentence, so that the control with none is fair
_WORD_DROPOUT, _STRAY_WORDS = 0.03, 0.04  # hints will hold words that the follower has never seen


class Batch(NamedTuple):
    clips: Clip  # each field is [LENGTH, LANES, ...]
    first: Any  # [LENGTH, LANES] whether the step opens a clip
    present: Any  # [LENGTH, LANES] not padding
    tokens: Any  # [2, LANES, words] the sentence at each sequence's start, and of a clip within it


class Batches:
    """A batch depends on its number alone, and goes on from the one before it."""

    def __init__(
        self, entries: Sequence[Entry], vocabulary: Vocabulary, updates: int, seed: int
    ) -> None:
        self._entries, self._vocabulary, self._seed = entries, vocabulary, seed
        # Padded to this, no more than one clip can open within a sequence.
        spans = np.array([max(entry.steps, LENGTH) for entry in entries])
        self._lane_steps, rng = updates * LENGTH, np.random.default_rng(seed)
        epochs = LANES * (self._lane_steps + spans.max()) // spans.sum() + 2
        self._order = np.concatenate([rng.permutation(len(spans)) for _ in range(epochs)])
        self._begins = np.concatenate([[0], spans[self._order].cumsum()])
        # Each lane opens with a clip.
        wanted = np.arange(LANES) * self._lane_steps
        self._origins = self._begins[np.searchsorted(self._begins, wanted)]
        self._visit = functools.lru_cache(2 * LANES)(self._load)

    def _load(self, visit: int) -> tuple[Clip, np.ndarray]:
        entry = self._entries[int(self._order[visit])]
        rng = np.random.default_rng([self._seed, visit])
        (tokens,) = self._vocabulary.encode([entry.sentences[rng.integers(len(entry.sentences))]])
        spoken = tokens[tokens != Vocabulary.PAD]
        spoken[rng.random(len(spoken)) < _WORD_DROPOUT] = Vocabulary.UNKNOWN
        strays = np.flatnonzero(rng.random(len(spoken) + 1) < _STRAY_WORDS)
        spoken = np.insert(spoken, strays, Vocabulary.UNKNOWN)[: len(tokens)]
        tokens[: len(spoken)] = spoken
        tokens *= rng.random() > _SILENT_SHARE
        return read_clip(entry.path), tokens

    def __call__(self, number: int) -> Batch:
        times = self._origins + number * LENGTH + np.arange(LENGTH)[:, None]
        visits = np.searchsorted(self._begins, times, "right") - 1
        steps, present = times - self._begins[visits], np.zeros(times.shape, bool)
        example, sentence = self._visit(visits[0, 0])
        clips = Clip(*(np.zeros((*times.shape, *x.shape[1:]), x.dtype) for x in example))
        tokens = np.zeros((2, LANES, len(sentence)), sentence.dtype)
        for lane in range(LANES):
            for end, visit in enumerate(visits[[0, -1], lane].tolist()):
                clip, tokens[end, lane] = self._visit(visit)
                rows = (visits[:, lane] == visit) & (steps[:, lane] < len(clip.actions))
                if not end or visit != visits[0, lane]:
                    present[rows, lane] = True
                    for field, source in zip(clips, clip, strict=True):
                        field[rows, lane] = source[steps[rows, lane]]
        return Batch(clips, steps == 0, present, tokens)
