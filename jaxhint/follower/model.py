"""The follower as users hold it."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxhint.core.models import Agent, Model
from jaxhint.data.text import Vocabulary
from jaxhint.language.settings import FollowerConfig
from jaxhint.networks.classifier import SentenceEncoder
from jaxhint.networks.settings import Network
from jaxhint.networks.walkthrough import MOST_HINTS

SHIPPED = Path(__file__).with_name("montezuma") / "follower.npz"


class Follower(Model):
    """A CNN-GRU policy that is scaled and shifted by an LSTM's reading of a hint."""

    kind = "follower"

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(tuple(self.about["vocabulary"]))

    @property
    def game(self) -> str:
        return self.about["policy"]["game"]

    @property
    def network(self) -> Network:
        return Network.parse(self.about["policy"]["network"])

    def describe(self) -> str:
        return (
            "cloned from {clips:,} clips of {steps:,} steps; on held-out clips it picks the"
            " recorded action {accuracy:.1%} of the time"
        ).format(**self.about)

    def check_readable(self, hint: str) -> None:
        self.vocabulary.check_readable(hint, self.vocabulary.respell(hint), "the follower")

    def unknown_words(self, hint: str) -> list[str]:
        return self.vocabulary.unknown_words(self.vocabulary.respell(hint))

    def given(self, hint: str | None, temperature: float = FollowerConfig().temperature) -> Agent:
        """A plain policy that follows this hint. With none, it plays as its clips tend to."""
        reader = Agent({"params": self._layers(temperature)}, self.about["policy"])
        return reader.with_hint(self._encoded([hint or ""])[0])

    def walking_through(
        self, rooms: Sequence[Sequence[str]], temperature: float = FollowerConfig().temperature
    ) -> Agent:
        """A policy that follows each room's hints in turn."""
        counts = list(map(len, rooms))
        ends, unused = np.cumsum(counts), (0, MOST_HINTS - sum(counts))
        params = {
            "follower": self._layers(temperature),
            "done": self.params["done"],
            "hints": np.pad(self._encoded([h for room in rooms for h in room]), (unused, (0, 0))),
            "rooms": np.pad(
                np.repeat(np.float32([ends - counts, ends]), counts, 1), ((0, 0), unused)
            ),
        }
        return Agent({"params": params}, self.about["policy"] | {"architecture": "walkthrough"})

    def _layers(self, temperature: float) -> dict:
        layers = self.params["policy"]["params"]
        return layers | {"Dense_0": jax.tree.map(lambda x: x / temperature, layers["Dense_0"])}

    def _encoded(self, hints: Sequence[str]) -> np.ndarray:
        tokens = self.vocabulary.encode(list(map(self.vocabulary.respell, hints)))
        inputs = jax.device_put((self.params["text"], tokens))
        return jax.device_get(_encode(len(self.vocabulary), *inputs))

    def chance_done(self, carry: ArrayLike) -> np.ndarray:
        """[N]: that the hint has been carried out, from the carry of a policy that was given it."""
        head = self.params["done"]
        return np.exp(-np.logaddexp(0, -(np.asarray(carry) @ head["kernel"] + head["bias"])[:, 0]))


@jax.jit(static_argnums=0)
def _encode(words: int, params: dict, tokens: np.ndarray) -> jax.Array:
    return SentenceEncoder(words).apply(params, tokens)  # type: ignore[return-value]
