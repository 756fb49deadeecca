"""The hint decoder H: a GRU that writes a sentence while attending over a frame."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxhint.data.text import MAX_WORDS, Vocabulary
from jaxhint.networks.encoder import Encoder
from jaxhint.networks.patches import GRIDS
from jaxhint.networks.policy import GRU

WIDTH = 128


class HintDecoder(nn.Module):
    """hₜ = GRU(wₜ₋₁, hₜ₋₁) and wₜ ~ FC([hₜ, Σ softmax(hₜ W vᵀ) v]). Padding starts and ends it."""

    vocabulary_size: int

    def setup(self) -> None:
        self.encoder = Encoder((32, 64, 32))
        self.position = self.param("position", nn.initializers.normal(0.3), (GRIDS[-1] ** 2, WIDTH))
        self.project = nn.Dense(WIDTH)
        self.normalise = nn.LayerNorm(scale_init=nn.initializers.constant(2))
        self.embed = nn.Embed(self.vocabulary_size, 64, embedding_init=nn.initializers.normal(0.5))
        self.gru = GRU(WIDTH)
        self.query = nn.Dense(WIDTH, use_bias=False)
        self.output = nn.Dense(self.vocabulary_size)

    def look(self, frames: Array) -> Array:
        """The grid of features v: [B, 49, 128]."""
        # Without the norm, the features start so small that H learns to ignore the frame.
        features = self.normalise(nn.relu(self.project(self.encoder(frames))))
        return features + self.position

    def read(self, carry: Array, previous: Array, grid: Array) -> tuple[Array, Array, Array]:
        """Previous words [L, B] to the carry, logits [L, B, V] and attention [L, B, 49]."""
        carry, states = self.gru(carry, self.embed(previous), jnp.zeros(previous.shape, bool))
        attention = nn.softmax(jnp.einsum("lbd,bgd->lbg", self.query(states), grid) / WIDTH**0.5)
        context = jnp.einsum("lbg,bgd->lbd", attention, grid)
        return carry, self.output(jnp.concatenate([states, context], -1)), attention

    def __call__(self, frames: Array, tokens: Array) -> Array:
        """Logits [B, L, V] for each word of `tokens` [B, L], given the words before it."""
        previous = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=Vocabulary.PAD)
        carry = jnp.zeros((len(tokens), WIDTH))
        return self.read(carry, previous.T, self.look(frames))[1].swapaxes(0, 1)


@jax.jit(static_argnums=0)
def decode(
    decoder: HintDecoder, params: dict, key: Array, frames: Array, temperature: float
) -> tuple[Array, Array]:
    """Word ids [B, L] and attention [B, L, 49]. A temperature of 0 decodes greedily."""
    grid = decoder.apply(params, frames, method="look")
    ids = jnp.arange(decoder.vocabulary_size)

    def write(state: tuple[Array, Array], position: Array) -> tuple[tuple, tuple]:
        carry, previous = state
        outputs: Any = decoder.apply(params, carry, previous[None], grid, method="read")
        carry, logits, attention = outputs
        banned = (ids == Vocabulary.UNKNOWN) | ((ids == Vocabulary.PAD) & (position == 0))
        noise = temperature * jax.random.gumbel(jax.random.fold_in(key, position), logits[0].shape)
        word = jnp.where(banned, -jnp.inf, logits[0] + noise).argmax(-1)
        word = jnp.where((previous == Vocabulary.PAD) & (position > 0), Vocabulary.PAD, word)
        return (carry, word), (word, attention[0])

    start = jnp.zeros((len(frames), WIDTH)), jnp.full(len(frames), Vocabulary.PAD, jnp.int32)
    words, attention = jax.lax.scan(write, start, jnp.arange(MAX_WORDS))[1]
    return words.T, attention.swapaxes(0, 1)
