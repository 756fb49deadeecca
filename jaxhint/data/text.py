"""Sentences as words, and words as ids."""

import collections
import dataclasses
import difflib
import functools
import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np

from jaxhint.errors import InputError

MAX_WORDS = 20
_SHORTEST_STEM = 4  # letters
# Apostrophes, as keyboards give them, go; a zero-width space is a space.
_SPELLING = dict.fromkeys(map(ord, "'`\u00b4\u02bc\u2018\u2019"), "") | {0x200B: " "}


def words(sentence: str) -> list[str]:
    """The first `MAX_WORDS` words, lower-cased. Punctuation and symbols part words.

    As in LEARN, an apostrophe does not: "don't" becomes "dont".
    """
    text = unicodedata.normalize("NFKC", sentence.translate(_SPELLING)).lower()
    return "".join(map(_plain, text)).split()[:MAX_WORDS]


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # invisible, as a byte-order mark or a soft hyphen is
        return ""
    return " " if category.startswith(("P", "S")) else character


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

    def respell(self, sentence: str) -> str:
        """With each unknown word as a known one that it begins with, or seems to misspell."""

        def nearest(word: str) -> str:
            if word in self._ids or len(word) < _SHORTEST_STEM:
                return word
            stems = (word[:end] for end in range(len(word) - 1, _SHORTEST_STEM - 1, -1))
            alike = (known for known in self.words if known[0] == word[0])
            guesses = (
                *filter(self._ids.__contains__, stems),
                *difflib.get_close_matches(word, alike, 1, 0.75),
            )
            return guesses[0] if guesses else word

        return " ".join(map(nearest, words(sentence)))

    def decode(self, ids: Iterable[int]) -> str:
        """The words before the first `PAD`."""
        spoken = itertools.takewhile(lambda index: index != self.PAD, map(int, ids))
        return " ".join(self.words[index] for index in spoken)

    def check_readable(self, sentence: str, as_read: str, reader: str = "R") -> None:
        """Refuse a sentence that would be encoded just as any other of its length."""
        if not any(word in self._ids for word in words(as_read)):
            raise InputError(f"{reader} knows none of the words of {sentence!r}")

    def unknown_words(self, sentence: str) -> list[str]:
        """The words that `encode` turns into `UNKNOWN`, each once, in order."""
        return [word for word in dict.fromkeys(words(sentence)) if word not in self._ids]
