"""H and R as users hold them."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxhint.core.inputs import as_batch
from jaxhint.core.job import Tree
from jaxhint.core.models import Model
from jaxhint.data import tallies
from jaxhint.data.text import Vocabulary
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.errors import InputError
from jaxhint.language.pretrained import embed
from jaxhint.networks.classifier import NUM_ACTIONS, RewardClassifier
from jaxhint.networks.decoder import HintDecoder, decode
from jaxhint.plugins import check_unedited

_BATCH = 16  # H and R always run on this many rows, so each compiles once
_PRIOR_SAMPLES = 4096


class _LanguageModel(Model):
    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(tuple(self.about["vocabulary"]))

    @functools.cached_property
    def _on_device(self) -> Tree:
        return jax.device_put(self.params)


class Decoder(_LanguageModel):
    """The hint decoder H."""

    kind = "decoder"

    def describe(self) -> str:
        return (
            "trained on the frames of the {source}; on held-out states {grounded:.1%} of its hints"
            " name only things in the room ({grounded_shuffled:.1%} with states shuffled)"
        ).format(**self.about)

    def attend(
        self, frames: np.ndarray, temperature: float = 0.0, seed: int = 0
    ) -> tuple[list[str], np.ndarray]:
        """A hint for each uint8 frame [N, 84, 84], and its attention [N, words, 7, 7]."""
        network = HintDecoder(len(self.vocabulary))
        frames = as_batch(frames, (FRAME_SIZE, FRAME_SIZE))
        parts = [
            decode(
                network,
                self._on_device,
                *jax.device_put((np.uint32([seed, i]), batch[:, None], np.float32(temperature))),
            )
            for i, batch in enumerate(_batches(frames))
        ]
        ids, attention = (
            np.concatenate(x)[: len(frames)] for x in zip(*jax.device_get(parts), strict=True)
        )
        hints = [self.vocabulary.decode(row) for row in ids]
        return hints, attention.reshape(*ids.shape, 7, 7)

    def __call__(self, frames: np.ndarray, temperature: float = 0.0, seed: int = 0) -> list[str]:
        """A hint for each frame: greedy, or sampled at a temperature above 0."""
        return self.attend(frames, temperature, seed)[0]


class Classifier(_LanguageModel):
    """The reward classifier R."""

    kind = "classifier"

    def describe(self) -> str:
        used = (
            " ({training_sentences:,} sentences; {held_out_sentences:,} held out, and"
            " {motionless_sentences:,} with too little movement to be a positive example)"
        )
        return (
            "trained on the {source}"
            + used * ("training_sentences" in self.about)
            + "; on held-out clips it is {accuracy:.1%} accurate, and ranks"
            " a clip's own sentence above another's {ranking:.1%} of the time"
        ).format(**self.about)

    @property
    def parts(self) -> int:
        """Of a run of actions, whose frequencies it sees apart."""
        return tallies.PARTS[self.about["actions"]]

    def _as_read(self, sentence: str) -> str:
        """The paper's R takes words as they are spelt."""
        return self.vocabulary.respell(sentence) if self.parts > 1 else sentence

    def unknown_words(self, sentence: str) -> list[str]:
        return self.vocabulary.unknown_words(self._as_read(sentence))

    def check_readable(self, sentence: str) -> None:
        if self.about["text_encoder"] != "minilm":
            self.vocabulary.check_readable(sentence, self._as_read(sentence))

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """[N, 128]."""
        batches: Any = _batches(self.vocabulary.encode(list(map(self._as_read, sentences))))
        if self.about["text_encoder"] == "minilm":
            batches = zip(batches, _batches(embed(sentences)), strict=True)
        return np.concatenate([self._run("encode", batch) for batch in batches])[: len(sentences)]

    @functools.cached_property
    def _network(self) -> RewardClassifier:
        check_unedited(self.about["code"])
        return RewardClassifier(len(self.vocabulary), self.about["text_encoder"])

    def _run(self, part: str, *inputs: np.ndarray) -> np.ndarray:
        return jax.device_get(_apply(self._network, part, self._on_device, *jax.device_put(inputs)))

    @functools.cached_property
    def encoded_examples(self) -> np.ndarray:
        """A sample of the sentences that R was trained on, to serve as mismatched hints."""
        return self.encode(self.about["examples"])

    def relate(self, encoded: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Logits [N] for encoded sentences and action frequencies [N, parts · 18]."""
        return self._run("relevance", encoded, frequencies)

    def action_prior(self, sentence: str) -> np.ndarray:
        """The action frequencies [18] that a sentence suggests.

        This is their posterior mean, from a prior that favours a few actions, and R's odds.
        """
        drawn = np.random.default_rng(0).dirichlet(np.full(NUM_ACTIONS, 0.1), _PRIOR_SAMPLES)
        logits = self.relate(self.encode([sentence]), np.tile(np.float32(drawn), self.parts))
        return np.average(drawn, 0, np.exp(logits - logits.max()))

    def __call__(self, sentence: str, actions: Sequence[int]) -> float:
        """The probability that the ALE actions fit the sentence."""
        self.check_readable(sentence)
        return self.relevance(sentence, actions)

    def relevance(self, sentence: str, actions: Sequence[int]) -> float:
        if not len(actions) or min(actions) < 0 or max(actions) >= NUM_ACTIONS:
            raise InputError(f"give one or more actions from 0 to {NUM_ACTIONS - 1}")
        tally = tallies.tally_spans(np.array([actions]), 0, len(actions), self.parts)
        (logit,) = self.relate(self.encode([sentence]), tallies.frequencies(tally))
        return float(np.exp(-np.logaddexp(0, -logit)))


@jax.jit(static_argnums=(0, 1))
def _apply(network: Any, part: str, params: Tree, *inputs: Any) -> Any:
    return network.apply(params, *inputs, method=lambda module, *x: getattr(module, part)(*x))


def _batches(rows: np.ndarray) -> np.ndarray:
    padding = [(0, -len(rows) % _BATCH), *[(0, 0)] * (rows.ndim - 1)]
    return np.pad(rows, padding).reshape(-1, _BATCH, *rows.shape[1:])
