"""Related and unrelated pairs of a sentence and action frequencies, made as LEARN makes them."""

from typing import NamedTuple

import numpy as np

from jaxhint.data.corpus import Corpus
from jaxhint.data.tallies import ACTIONS, frequencies, tally_spans
from jaxhint.errors import InputError

_MOVES = slice(2, 6)  # up, right, left, down
_MIN_MOVES = 5


class Spans(NamedTuple):
    """Random parts of clips in which the player moves."""

    own: np.ndarray  # [n] a sentence about that clip
    other: np.ndarray  # [n] a sentence about another clip
    frequencies: np.ndarray  # [n, parts · 18]


class Pairs(NamedTuple):
    sentence: np.ndarray  # [n]
    frequencies: np.ndarray  # [n, parts · 18]
    related: np.ndarray  # [n] bool


def _moves(corpus: Corpus) -> np.ndarray:
    return (corpus.clips >= _MOVES.start) & (corpus.clips < _MOVES.stop)


def with_movement(corpus: Corpus) -> np.ndarray:
    """The sentences whose clips can give a span."""
    moving = np.flatnonzero(_moves(corpus).sum(1)[corpus.clip] >= _MIN_MOVES)
    if len(np.unique(corpus.clip[moving])) < 2:
        raise InputError(
            f"R needs two or more clips with movement in each part of the {corpus.source}"
        )
    return moving


def draw_spans(corpus: Corpus, count: int, rng: np.random.Generator, parts: int = 1) -> Spans:
    totals, moving = np.pad(_moves(corpus).cumsum(1), ((0, 0), (1, 0))), with_movement(corpus)
    own, moves, ends = np.zeros(count, int), np.zeros(count, int), np.zeros((2, count), int)
    while (redraw := np.flatnonzero(moves < _MIN_MOVES)).size:
        own[redraw] = rng.choice(moving, len(redraw))
        start, end = np.sort(rng.integers(totals.shape[1], size=(2, len(redraw))), axis=0)
        clip, ends[:, redraw] = corpus.clip[own[redraw]], (start, end)
        moves[redraw] = totals[clip, end] - totals[clip, start]
    other = own.copy()
    while (redraw := np.flatnonzero(corpus.clip[other] == corpus.clip[own])).size:
        other[redraw] = rng.integers(len(corpus.clip), size=len(redraw))
    tallies = tally_spans(corpus.clips[corpus.clip[own]], ends[0], ends[1], parts)
    return Spans(own, other, frequencies(tallies))


def make_pairs(spans: Spans, rng: np.random.Generator, random_every: int = 2) -> Pairs:
    """Each span as a positive, and a negative: another clip's sentence, or random frequencies."""
    count = len(spans.own)
    swapped = np.arange(count) % random_every < random_every - 1
    random = rng.random((count, ACTIONS), np.float32)
    random = np.tile(random / random.sum(1, keepdims=True), spans.frequencies.shape[1] // ACTIONS)
    return Pairs(
        np.concatenate([spans.own, np.where(swapped, spans.other, spans.own)]),
        np.concatenate([spans.frequencies, np.where(swapped[:, None], spans.frequencies, random)]),
        np.arange(2 * count) < count,
    )


def group_by(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """All indices, in rows of at most `size` that share a label; -1 fills the rest."""
    order = np.lexsort((rng.random(len(labels)), labels))
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    row = np.cumsum(rank % size == 0) - 1
    groups = np.full((row[-1] + 1, size), -1)
    groups[row, rank % size] = order
    return groups
