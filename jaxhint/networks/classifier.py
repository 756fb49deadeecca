"""The reward classifier R: how well do these action frequencies fit this sentence?"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxhint.data.text import Vocabulary
from jaxhint.plugins import call_plugin, is_plugin

NUM_ACTIONS = 18
WIDTH = 128


class SentenceEncoder(nn.Module):
    vocabulary_size: int

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        """Word ids [N, L] to [N, 128]: the mean of the LSTM's outputs over the words."""
        words = nn.Embed(self.vocabulary_size, 64, embedding_init=nn.initializers.normal(0.5))
        outputs: Any = nn.RNN(nn.OptimizedLSTMCell(WIDTH))(words(tokens))
        spoken = (tokens != Vocabulary.PAD)[..., None]
        return (outputs * spoken).sum(-2) / jnp.maximum(spoken.sum(-2), 1)


class _WithPretrained(nn.Module):
    """A pretrained encoder blurs left and right, so it adds to the LSTM and does not replace it."""

    vocabulary_size: int

    @nn.compact
    def __call__(self, sentences: tuple[Array, Array]) -> Array:
        tokens, embedded = sentences
        added = nn.Dense(WIDTH, kernel_init=nn.initializers.zeros)(embedded / 4)
        return SentenceEncoder(self.vocabulary_size)(tokens) + added


class _Projected(nn.Module):
    """A user's text encoder, of any width."""

    plugin: str
    vocabulary_size: int

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        return nn.Dense(WIDTH)(call_plugin(self.plugin, self.vocabulary_size)(tokens))


class Relevance(nn.Module):
    """The part of R that runs at every step. A sentence is encoded only once."""

    @nn.compact
    def __call__(self, sentence: Array, frequencies: Array) -> Array:
        """An encoded sentence [..., 128] and frequencies [..., F] to the logit of "related"."""
        # The root spreads out the small shares that rare actions, such as jumps, take.
        actions = jnp.tanh(nn.Dense(WIDTH)(4 * jnp.sqrt(frequencies)))
        hidden = nn.Dense(WIDTH)(sentence) + nn.Dense(WIDTH)(actions) + 4 * sentence * actions
        return nn.Dense(1)(nn.relu(hidden))[..., 0]


_TEXT_ENCODERS = {"lstm": SentenceEncoder, "minilm": _WithPretrained}


class RewardClassifier(nn.Module):
    vocabulary_size: int
    text_encoder: str = "lstm"

    def setup(self) -> None:
        size, name = self.vocabulary_size, self.text_encoder
        self.encode = _Projected(name, size) if is_plugin(name) else _TEXT_ENCODERS[name](size)
        self.relevance = Relevance()

    def __call__(self, tokens: Array, frequencies: Array) -> Array:
        """Sentences [N, L], each with K frequency vectors [N, K, F], to logits [N, K]."""
        return self.relevance(self.encode(tokens)[:, None], frequencies)
