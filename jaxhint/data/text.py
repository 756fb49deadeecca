"""Sentences as words, and words as ids."""

import collections
import dataclasses
import functools
import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np

MAX_WORDS = 20


def words(sentence: str) -> list[str]:
    """The first `MAX_WORDS` words, lower-cased and without punctuation.

    As in LEARN, punctuation is deleted rather than split on: "don't" becomes "dont".
    """
    text = unicodedata.normalize("NFKC", sentence).lower()
    # Punctuation, symbols, and invisible formatting such as a byte-order mark.
    kept = (c for c in text if not unicodedata.category(c).startswith(("P", "S", "Cf")))
    return "".join(kept).split()[:MAX_WORDS]


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """`words[i]` is the word with id i. The first two stand for padding and unknown words."""

    words: tuple[str, ...]

    PAD: ClassVar[int] = 0
    UNKNOWN: ClassVar[int] = 1

    @classmethod
    def build(cls, sentences: Iterable[str], min_count: int = 10) -> Self:
        counts = collections.Counter(word for sentence in sentences for word in words(sentence))
        frequent = sorted(word for word, count in counts.items() if count >= min_count)
        return cls(("<pad>", "<unknown>", *frequent))

    def __len__(self) -> int:
        return len(self.words)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """int32 [N, MAX_WORDS], padded at the end."""
        ids = np.full((len(sentences), MAX_WORDS), self.PAD, np.int32)
        for row, sentence in zip(ids, sentences, strict=True):
            known = [self._ids.get(word, self.UNKNOWN) for word in words(sentence)]
            row[: len(known)] = known
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The words before the first `PAD`."""
        spoken = itertools.takewhile(lambda index: index != self.PAD, map(int, ids))
        return " ".join(self.words[index] for index in spoken)

    def unknown_words(self, sentence: str) -> list[str]:
        """The words that `encode` turns into `UNKNOWN`, each once, in order."""
        return [word for word in dict.fromkeys(words(sentence)) if word not in self._ids]
