"""Cloning the follower from described clips."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.optimizer import Scalars, Weights
from jaxhint.core.population import Population
from jaxhint.core.supervised import Fit
from jaxhint.data.clips import FACT_VALUES, Entry
from jaxhint.data.text import Vocabulary
from jaxhint.envs.ale import ACTION_NAMES
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.follower.batches import LANES, LENGTH, Batch, Batches
from jaxhint.follower.model import Follower
from jaxhint.follower.muon import MUON
from jaxhint.networks.classifier import SentenceEncoder
from jaxhint.networks.policy import Policy, SteeredPolicy
from jaxhint.networks.settings import Network

NETWORK = Network(channels=(16, 32, 32), edges=True, dense=256, gru=128)
_ACTIONS = len(ACTION_NAMES)
_LEARNING_RATE, _WARM_UP, _MAX_GRADIENT_NORM = 3e-3, 0.01, 1.0
# Cloning alone would count a wasted step and a fatal one as the same mistake.
_COST_WEIGHT, _FACT_WEIGHT = 3.0, 0.2
_HELD_OUT_EVERY, _HELD_OUT_BATCHES = 50, 40


class _Shape(NamedTuple):
    words: int
    facts: int

    @property
    def policy(self) -> Policy:
        """Facts are predicted by further logits, and being done by the value head."""
        return SteeredPolicy(NETWORK, _ACTIONS + self.facts * FACT_VALUES)


class _State(NamedTuple):
    weights: Weights
    carry: Array  # each lane's, after the last batch


def _initialise(shape: _Shape, key: Array, batch: Batch) -> _State:
    text_key, policy_key = jax.random.split(key)
    hints, text = SentenceEncoder(shape.words).init_with_output(text_key, batch.tokens[0])
    policy = shape.policy.initial_params(policy_key, batch.clips.frames[0, :, None], hints)
    weights = MUON.init({"text": text, "policy": policy})
    return _State(weights, shape.policy.initial_carry(LANES))


def _loss(shape: _Shape, params: Tree, carry: Array, batch: Batch) -> tuple[Array, dict, None]:
    clips, tokens = batch.clips, batch.tokens.reshape(2 * LANES, -1)
    encoded = SentenceEncoder(shape.words).apply(params["text"], tokens).reshape(2, LANES, -1)  # type: ignore[union-attr]
    hints = jnp.where(jnp.cumsum(batch.first, 0)[..., None] > 0, encoded[1], encoded[0])
    frames = clips.frames.reshape(-1, 1, FRAME_SIZE, FRAME_SIZE)
    carry, outputs, done = shape.policy.unroll(params["policy"], carry, frames, batch.first, hints)
    logits, facts = outputs[..., :_ACTIONS], outputs[..., _ACTIONS:]
    facts = facts.reshape(*clips.facts.shape, FACT_VALUES)
    terms = {
        "cloning": optax.softmax_cross_entropy(logits, jax.nn.one_hot(clips.actions, _ACTIONS)),
        "cost": (jax.nn.softmax(logits) * clips.costs).sum(-1),
        "facts": optax.softmax_cross_entropy(facts, jax.nn.one_hot(clips.facts, FACT_VALUES)).sum(
            -1
        ),
        "done": optax.sigmoid_binary_cross_entropy(done, clips.done),
        "accuracy": logits.argmax(-1) == clips.actions,
    }
    means = {name: jnp.mean(x, where=batch.present) for name, x in terms.items()}
    total = (
        means["cloning"]
        + _COST_WEIGHT * means["cost"]
        + _FACT_WEIGHT * (means["facts"] + 3 * means["done"])
    )
    return total, means | {"carry": carry}, None


def _update(
    shape: _Shape, peak: float, state: _State, batch: Batch, progress: Array
) -> tuple[_State, Scalars]:
    rate = peak * jnp.minimum(progress / _WARM_UP, 1) * jnp.minimum(1.5 * (1 - progress), 1)
    loss = functools.partial(_loss, shape, carry=state.carry, batch=batch)
    weights, metrics = MUON.step(loss, state.weights, rate, _MAX_GRADIENT_NORM)
    return _State(weights, metrics.pop("carry")), metrics


def _continuing(fresh: Tree, follower: Follower) -> Tree:
    """The parameters [1, ...] that `follower` was exported from. Those for facts start again."""
    saved = flatten_dict({name: follower.params[name] for name in fresh})
    saved |= flatten_dict({"policy": {"params": {"Dense_1": follower.params["done"]}}})
    params = flatten_dict(fresh)
    for path, values in saved.items():
        params[path][0, ..., : values.shape[-1]] = values
    return unflatten_dict(params)


class FollowerFit(Fit):
    """`steps` counts frames trained on. It goes on from `start`, with smaller steps, if given."""

    def __init__(
        self,
        entries: Sequence[Entry],
        game: str,
        frames: int,
        seed: int,
        start: Follower | None = None,
    ) -> None:
        # A few clips are all needed for training, and then also stand in for held-out ones.
        held_out = set(entries[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY])
        training = [entry for entry in entries if entry not in held_out]
        sentences = [sentence for entry in training for sentence in entry.sentences]
        least = 1 + min(len(sentences) // 1000, 4)
        self._vocabulary = start.vocabulary if start else Vocabulary.build(sentences, least)
        self._earlier = start.about["frames_trained_on"] if start else 0
        updates, one = -(-frames // (LANES * LENGTH)), Population(1)
        batches = Batches(training, self._vocabulary, updates, seed)
        self._held_out = Batches(
            sorted(held_out) or training, self._vocabulary, _HELD_OUT_BATCHES, 0
        )
        self._game, self._entries = game, entries
        self._shape = _Shape(len(self._vocabulary), batches(0).clips.facts.shape[-1])

        self._reader = ThreadPoolExecutor(1)
        read = functools.lru_cache(2)(lambda number: self._reader.submit(batches, number))

        def draw(number: int) -> Batch:
            batch = read(number)
            read(min(number + 1, updates - 1))  # while this one is trained on
            return jax.tree.map(lambda x: x[None], batch.result())

        key = np.random.default_rng(seed).integers(2**32, size=(1, 2), dtype=np.uint32)
        state = one.program(_initialise, self._shape)(*one.put((key, draw(0))))
        if start:
            weights = state.weights._replace(
                params=one.put(_continuing(one.get(state.weights.params), start))
            )
            state = state._replace(weights=weights)
        peak = _LEARNING_RATE / (2 if start else 1)
        update = one.program(_update, self._shape, peak, donate=True)
        super().__init__(one, state, update, draw, updates, LANES * LENGTH)

    def close(self) -> None:
        self._reader.shutdown()

    def _score(self, params: Tree) -> dict[str, float]:
        loss, carry, rows = (
            jax.jit(_loss, static_argnums=0),
            np.zeros((LANES, NETWORK.gru), "f4"),
            [],
        )
        for number in range(_HELD_OUT_BATCHES):
            rows.append(
                loss(self._shape, *jax.device_put((params, carry, self._held_out(number))))[1]
            )
            carry = rows[-1].pop("carry")
        rows = jax.device_get(rows)
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def export(self) -> list[Follower]:
        params = jax.tree.map(lambda x: x[0], self.population.get(self.weights.weights.params))
        about = {
            "vocabulary": self._vocabulary.words,
            "clips": len(self._entries),
            "steps": sum(entry.steps for entry in self._entries),
            "frames_trained_on": self._earlier + self.steps,
            **self._score(params),
            "policy": {
                "architecture": "actor-critic",
                "network": NETWORK.model_dump(),
                "num_actions": _ACTIONS,
                "observation": [("", (1, FRAME_SIZE, FRAME_SIZE), "uint8")],
                "game": self._game,
                "code": {},
            },
        }
        layers = params["policy"]["params"]
        layers["Dense_0"] = {name: x[..., :_ACTIONS] for name, x in layers["Dense_0"].items()}
        params["done"] = layers["Dense_1"]
        layers["Dense_1"] = jax.tree.map(np.zeros_like, layers["Dense_1"])  # no value was learned
        return [Follower(params, about)]
