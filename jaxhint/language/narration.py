"""Hints for SSI: one for each episode, passed from H to R as text."""

from collections.abc import Sequence

import numpy as np

from jaxhint.core.member import Member
from jaxhint.language.models import Classifier, Decoder
from jaxhint.networks.classifier import WIDTH


def encoded_hints(
    writers: Sequence[tuple[Member, Classifier, Decoder | Sequence[str]]],
    frames: np.ndarray,
    opening: np.ndarray,
    starts: np.ndarray,
    stream: int,
) -> np.ndarray:
    """R's encoding of the hint of each step that opens an episode: [members, ..., 128].

    A member's source of hints is H, or a fixed hint for each saved start.
    """
    encoded = np.zeros((*opening.shape, WIDTH), np.float32)
    for i, (member, classifier, source) in enumerate(writers):
        if (first := opening[i]).any():
            hints = write_hints(member, source, frames[i, first], starts[i, first], stream)
            encoded[i, first] = classifier.encode(hints)
    return encoded


def write_hints(
    member: Member,
    source: Decoder | Sequence[str],
    frames: np.ndarray,
    starts: np.ndarray,
    stream: int,
) -> list[str]:
    """A hint for each state. A share `ssi.noise` get one that was written for a random state."""
    settings, rng = member.settings.ssi, member.rng("hints", stream)
    if isinstance(source, Decoder):
        hints = source(frames, settings.temperature, seed=int(rng.integers(2**32)))
        others = source.about["examples"]
    else:
        hints, others = [source[start] for start in starts], source
    return [
        others[rng.integers(len(others))] if rng.random() < settings.noise else hint
        for hint in hints
    ]
