"""The follower as users hold it."""

import functools
from pathlib import Path

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxhint.core.models import Agent, Model
from jaxhint.data.text import Vocabulary
from jaxhint.language.settings import FollowerConfig
from jaxhint.networks.classifier import SentenceEncoder
from jaxhint.networks.settings import Network

SHIPPED = Path(__file__).with_name("montezuma") / "follower.npz"


class Follower(Model):
    """A CNN-GRU policy whose dense layer is shifted by an LSTM's reading of a hint."""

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
        self.vocabulary.check_readable(self.vocabulary.respell(hint) or hint, "the follower")

    def unknown_words(self, hint: str) -> list[str]:
        return self.vocabulary.unknown_words(self.vocabulary.respell(hint))

    def given(self, hint: str | None, temperature: float = FollowerConfig().temperature) -> Agent:
        """A plain policy that follows this hint. With none, it plays as its clips tend to."""
        tokens = self.vocabulary.encode([self.vocabulary.respell(hint or "")])
        inputs = jax.device_put((self.params["text"], tokens))
        (encoded,) = jax.device_get(_encode(len(self.vocabulary), *inputs))
        layers = self.params["policy"]["params"]
        layers = layers | {"Dense_0": jax.tree.map(lambda x: x / temperature, layers["Dense_0"])}
        return Agent({"params": layers}, self.about["policy"]).with_hint(encoded)

    def chance_done(self, carry: ArrayLike) -> np.ndarray:
        """[N]: that the hint has been carried out, from the carry of a policy that was given it."""
        head = self.params["done"]
        return np.exp(-np.logaddexp(0, -(np.asarray(carry) @ head["kernel"] + head["bias"])[:, 0]))


@jax.jit(static_argnums=0)
def _encode(words: int, params: dict, tokens: np.ndarray) -> jax.Array:
    return SentenceEncoder(words).apply(params, tokens)  # type: ignore[return-value]
