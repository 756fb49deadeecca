"""Hints for SSI: one for each episode, passed from H to R as text."""

from collections.abc import Sequence

import numpy as np

from jaxhint.networks.classifier import WIDTH
from jaxhint.training.member import Member
from jaxhint.training.models import Classifier, Decoder
from jaxhint.training.rollout import Trajectory


class Narrator:
    """A member's source of hints is H, or a fixed hint for each saved start."""

    def __init__(
        self,
        members: Sequence[Member],
        classifiers: Sequence[Classifier],
        sources: Sequence[Decoder | Sequence[str]],
    ) -> None:
        self._members = list(zip(members, classifiers, sources, strict=True))

    def narrate(self, trajectory: Trajectory, update: int) -> np.ndarray:
        """A whole rollout's hints at once, for a policy that does not read them."""
        return self._write(trajectory.observations, trajectory.first, trajectory.starts, update)

    def prompt(self, observations: np.ndarray, first: np.ndarray, step: int) -> np.ndarray:
        """One step's hints. Only H can give them, since an episode's start is not yet known."""
        return self._write(observations, first, np.zeros(first.shape, int), step)

    def _write(
        self, observations: np.ndarray, opening: np.ndarray, starts: np.ndarray, counter: int
    ) -> np.ndarray:
        """R's encoding of the hint of each step that opens an episode: [members, ..., 128]."""
        encoded = np.zeros((*opening.shape, WIDTH), np.float32)
        for i, (member, classifier, source) in enumerate(self._members):
            if (first := opening[i]).any():
                frames = observations[i, first, -1]
                hints = write_hints(member, source, frames, starts[i, first], counter)
                encoded[i, first] = classifier.encode(hints)
        return encoded


def write_hints(
    member: Member,
    source: Decoder | Sequence[str],
    frames: np.ndarray,
    starts: np.ndarray,
    update: int,
) -> list[str]:
    """A hint for each state. A share `ssi.noise` get one that was written for a random state."""
    settings, rng = member.settings.ssi, member.rng("hints", update)
    if isinstance(source, Decoder):
        hints = source(frames, settings.temperature, seed=int(rng.integers(2**32)))
        others = source.about["examples"]
    else:
        hints, others = [source[start] for start in starts], source
    return [
        others[rng.integers(len(others))] if rng.random() < settings.noise else hint
        for hint in hints
    ]
