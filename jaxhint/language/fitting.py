"""Fitting the reward classifier R and the hint decoder H."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.member import Member, keys
from jaxhint.core.optimizer import Optimizer, Scalars, Weights
from jaxhint.core.population import Population
from jaxhint.core.supervised import MAX_GRADIENT_NORM, Fit
from jaxhint.data import bundled
from jaxhint.data.compositions import compositions
from jaxhint.data.corpus import Corpus, described_actions, described_frames
from jaxhint.data.grounding import is_grounded
from jaxhint.data.pairs import Pairs, draw_spans, group_by, make_pairs, with_movement
from jaxhint.data.tallies import PARTS
from jaxhint.data.text import Vocabulary
from jaxhint.language.models import Classifier, Decoder
from jaxhint.language.pretrained import embed
from jaxhint.language.settings import SSIConfig
from jaxhint.losses import exact_peer_bc_loss
from jaxhint.networks.classifier import RewardClassifier
from jaxhint.networks.decoder import HintDecoder
from jaxhint.plugins import fingerprint

_LEARNING_RATE, _ORDERED_LEARNING_RATE = 3e-3, 1e-2
_SENTENCES, _PAIRS_EACH = 64, 16  # an update of R; the LSTM runs once for a sentence's pairs
_FRAMES = 64  # an update of H
_WORD_DROPOUT = 0.1
_EXAMPLES = 256
_HELD_OUT_SPANS = 20_000


def _classifier_loss(network: Any, params: Tree, batch: Any) -> Array:
    tokens, frequencies, related, present, xi = batch
    logits = network.apply(params, tokens, frequencies).ravel()
    two_way = jnp.stack([jnp.zeros_like(logits), logits], -1)
    return exact_peer_bc_loss(two_way, related.ravel().astype(int), xi, present.ravel())


def _decoder_loss(network: Any, params: Tree, batch: Any) -> Array:
    _, tokens = batch
    losses = optax.softmax_cross_entropy_with_integer_labels(network.apply(params, *batch), tokens)
    # The words, and the first padding, which ends the sentence.
    return losses.mean(where=jnp.cumsum(tokens == Vocabulary.PAD, axis=1) <= 1)


def _initialise(network: Any, key: Array, *inputs: Any) -> Weights:
    return Optimizer().init(network.init(key, *jax.tree.map(lambda x: x[:1], inputs)))


def _update(
    network: Any, loss: Any, peak: float, weights: Weights, batch: Any, progress: Array
) -> tuple[Weights, Scalars]:
    rate = peak * (1 - progress)
    return Optimizer().step(
        lambda p: (loss(network, p, batch), {}, None), weights, rate, MAX_GRADIENT_NORM
    )


class _LanguageFit(Fit):
    """One model. The first two arrays of a batch are the network's inputs."""

    def __init__(
        self,
        member: Member,
        network: Any,
        loss: Any,
        draw: Callable[[int], tuple],
        updates: int,
        rate: float = _LEARNING_RATE,
    ) -> None:
        one = Population(1)
        weights = one.program(_initialise, network)(
            *one.put((keys([member], "weights"), *draw(0)[:2]))
        )
        update = one.program(_update, network, loss, rate, donate=True)
        super().__init__(one, weights, update, draw, updates)

    @property
    def params(self) -> Tree:
        return jax.tree.map(lambda x: x[0], self.population.get(self.weights.params))


@functools.lru_cache(maxsize=4)
def classifier_vocabulary(corpus: Corpus, actions: str) -> Vocabulary:
    """The words that R will know."""
    made_up = compositions(parts, _PAIRS_EACH)[0] if (parts := PARTS[actions]) > 1 else []
    return Vocabulary.build([*corpus.sentences.tolist(), *made_up], corpus.min_count)


class ClassifierFit(_LanguageFit):
    def __init__(self, member: Member) -> None:
        settings, rng = member.settings.classifier, member.rng("pairs")
        corpus, self._held_out = described_actions(member.settings.data)
        swapped = rng.random(len(corpus.clip)) < settings.noise
        sentences = np.where(swapped, rng.permutation(corpus.sentences), corpus.sentences)
        vocabulary, parts = classifier_vocabulary(corpus, settings.actions), PARTS[settings.actions]
        corpus = dataclasses.replace(corpus, sentences=sentences)
        spans = draw_spans(corpus, settings.pairs // 2, rng, parts)
        # Random frequencies are soon told apart, and then teach nothing about the words.
        pairs = make_pairs(spans, rng, random_every=8 if parts > 1 else 2)
        texts = sentences.tolist()
        if parts > 1:
            made_up, more = compositions(parts, _PAIRS_EACH)
            more = more._replace(sentence=more.sentence + len(texts))
            pairs, texts = (
                Pairs(*map(np.concatenate, zip(pairs, more, strict=True))),
                texts + made_up,
            )
        groups = group_by(pairs.sentence, _PAIRS_EACH, rng)
        tokens = vocabulary.encode(texts)
        embedded = embed(texts) if settings.text_encoder == "minilm" else None
        self._about = {
            "source": corpus.source,
            "training_sentences": (moving := len(with_movement(corpus))),
            "motionless_sentences": len(corpus.clip) - moving,
            "held_out_sentences": len(self._held_out.clip),
            "vocabulary": vocabulary.words,
            "examples": rng.choice(sentences, _EXAMPLES).tolist(),
            "text_encoder": settings.text_encoder,
            "actions": settings.actions,
            "code": {name: fingerprint(name) for name in member.settings.plugins},
        }

        def draw(update: int) -> tuple:
            rng = member.rng("batches", update)
            rows = rng.choice(groups, (1, _SENTENCES))
            words = tokens[chosen := pairs.sentence[rows[..., 0]]]
            # Hints will hold words that R has never seen.
            dropped = (rng.random(words.shape) < _WORD_DROPOUT) & (words != Vocabulary.PAD)
            words[dropped & (chosen < len(sentences))[..., None]] = Vocabulary.UNKNOWN
            xi = np.array([settings.xi], np.float32)
            read = words if embedded is None else (words, embedded[chosen])
            return read, pairs.frequencies[rows], pairs.related[rows], rows >= 0, xi

        network = RewardClassifier(len(vocabulary), settings.text_encoder)
        rate = _ORDERED_LEARNING_RATE if parts > 1 else _LEARNING_RATE
        super().__init__(member, network, _classifier_loss, draw, settings.updates, rate)

    def export(self) -> list[Classifier]:
        model = Classifier(self.params, self._about)
        return [Classifier(model.params, model.about | score_classifier(model, self._held_out))]


def score_classifier(classifier: Classifier, corpus: Corpus) -> dict[str, float]:
    """Accuracy on pairs, and how often a clip's own sentence strictly outscores another clip's."""
    rng = np.random.default_rng(0)
    spans = draw_spans(corpus, _HELD_OUT_SPANS, rng, classifier.parts)
    pairs = make_pairs(spans, rng)
    encoded = classifier.encode(corpus.sentences.tolist())
    predicted = classifier.relate(encoded[pairs.sentence], pairs.frequencies) > 0
    own, other = (classifier.relate(encoded[i], spans.frequencies) for i in spans[:2])
    return {
        "accuracy": float(np.mean(predicted == pairs.related)),
        "ranking": float(np.mean(own > other)),
    }


class DecoderFit(_LanguageFit):
    def __init__(self, member: Member) -> None:
        corpus = described_frames(member.settings.data)
        vocabulary = Vocabulary.build(corpus.sentences.tolist(), corpus.min_count)
        tokens = vocabulary.encode(corpus.sentences.tolist())
        self._about = {"source": corpus.source, "vocabulary": vocabulary.words}
        self._example_frames = corpus.clips[
            member.rng("examples").choice(corpus.clip, _EXAMPLES), 0
        ]
        moments = corpus.clips.shape[1]

        def draw(update: int) -> tuple[np.ndarray, np.ndarray]:
            rng = member.rng("batches", update)
            rows = rng.integers(len(tokens), size=(1, _FRAMES))
            frames = corpus.clips[corpus.clip[rows], rng.integers(moments, size=rows.shape)]
            return frames[:, :, None], tokens[rows]

        network, updates = HintDecoder(len(vocabulary)), member.settings.decoder.updates
        super().__init__(member, network, _decoder_loss, draw, updates)

    def export(self) -> list[Decoder]:
        model = Decoder(self.params, self._about)
        temperature = SSIConfig().temperature
        examples = {"examples": model(self._example_frames, temperature)}
        return [Decoder(model.params, model.about | score_decoder(model, temperature) | examples)]


def score_decoder(decoder: Decoder, temperature: float) -> dict[str, float]:
    """The share of hints on held-out bundled states that name only things in the room, and the
    same for hints paired with shuffled states."""
    held_out = bundled.load_clips().held_out
    frames, ram = (moments[held_out, 0] for moments in bundled.render_frames())
    hints, shuffled = decoder(frames, temperature), np.random.default_rng(0).permutation(ram)
    return {
        "grounded": float(np.mean(list(map(is_grounded, hints, ram)))),
        "grounded_shuffled": float(np.mean(list(map(is_grounded, hints, shuffled)))),
    }
