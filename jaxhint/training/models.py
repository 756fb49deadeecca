"""Trained networks as users hold them: a policy, H and R, each saved as one `.npz` file."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxhint import migrations
from jaxhint.arrays import Damaged, read_arrays, write_arrays
from jaxhint.data.text import Vocabulary
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.errors import InputError
from jaxhint.files import check_size
from jaxhint.migrations import FORMAT
from jaxhint.networks.classifier import NUM_ACTIONS, RewardClassifier
from jaxhint.networks.decoder import HintDecoder, decode
from jaxhint.networks.foreground import ForegroundQ
from jaxhint.networks.policy import Observations, Policy
from jaxhint.networks.q_network import GreedyQ
from jaxhint.plugins import check_unedited, fingerprint
from jaxhint.settings import Network
from jaxhint.training.inputs import as_batch, as_pixels
from jaxhint.training.job import Tree
from jaxhint.training.member import Member
from jaxhint.training.population import to_devices

_ARCHITECTURES = {"actor-critic": Policy, "foreground-q": ForegroundQ, "greedy-q": GreedyQ}
_ARCHITECTURE_NAMES = {kind: name for name, kind in _ARCHITECTURES.items()}
_BATCH = 16  # H and R always run on this many rows, so each compiles once
_GUESSES = 4096


class DamagedModel(InputError):
    pass


@dataclass(frozen=True, eq=False)
class Model:
    params: Tree
    about: dict[str, Any]  # as JSON: what is needed to rebuild the network, and its provenance

    kind: ClassVar[str]

    def describe(self) -> str:
        """A line on where it came from and how good it is, if there is anything to say."""
        return ""

    def save(self, path: Path) -> None:
        header = json.dumps({"format": FORMAT, "kind": self.kind, **self.about})
        write_arrays(path, {"header": header, **flatten_dict(self.params, sep="/")})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        check_size(Path(path), limit_mb=4096)
        try:
            arrays = read_arrays(Path(path))
            about = json.loads(str(arrays.pop("header")))
            written, kind = about.pop("format"), about.pop("kind")
        except (Damaged, KeyError, ValueError):
            raise DamagedModel(f"{path}: not a model saved by jaxhint, or damaged") from None
        if written > FORMAT:
            raise InputError(f"{path}: saved by a newer jaxhint")
        if kind != cls.kind:
            raise InputError(f"{path}: holds a {kind}, not a {cls.kind}")
        about = migrations.model_header(written, kind, about, arrays)
        return cls(unflatten_dict(arrays, sep="/"), about)


class Agent(Model):
    """One member's policy."""

    kind = "policy"

    @classmethod
    def split(cls, policy: Policy, params: Tree, member: Member, example: np.ndarray) -> list[Self]:
        """A population's policies. `member` is any of them, and `example` an observation."""
        about = {
            "architecture": _ARCHITECTURE_NAMES[type(policy)],
            "network": policy.network.model_dump(),
            "num_actions": policy.num_actions,
            "observation": example.shape,
            "game": member.game,
            "code": {name: fingerprint(name) for name in policy.network.plugins},
        }
        leaves, structure = jax.tree.flatten(jax.tree.map(np.array, params))
        return [cls(jax.tree.unflatten(structure, own), about) for own in zip(*leaves, strict=True)]

    def describe(self) -> str:
        if "mean_return" not in self.about:
            return ""
        return "scores {mean_return:.1f} after {steps:,} steps".format(**self.about)

    def told(self, encoded: np.ndarray) -> Self:
        """A policy that reads hints, as a plain one that has been given this encoded hint."""
        layers = dict(self.params["params"])
        dense, shift = layers["WideDense_0"], encoded @ layers.pop("hint")["kernel"]
        layers["WideDense_0"] = dense | {"bias": dense["bias"] + shift}
        return type(self)({"params": layers}, self.about)

    def check_fit(self, params: Tree) -> None:
        """Refuse unless one member's `params`, or their shapes, could be replaced by these."""
        wanted, saved = (flatten_dict(tree, sep="/") for tree in (params, self.params))
        for name in sorted(wanted.keys() | saved.keys()):
            if np.shape(wanted.get(name)) != np.shape(saved.get(name)):
                trained = {key: self.about[key] for key in ("game", "num_actions", "network")}
                raise InputError(
                    f"the saved policy does not fit this network and game: {name} differs."
                    f" It was trained with {trained}"
                )

    def repeated(self, members: int) -> Tree:
        """The parameters, for a population of copies."""
        return to_devices(jax.tree.map(lambda x: np.stack([x] * members), self.params))

    @functools.cached_property
    def policy(self) -> Policy:
        check_unedited(self.about["code"])
        kind = _ARCHITECTURES[self.about["architecture"]]
        return kind(Network.parse(self.about["network"]), self.about["num_actions"])

    def __call__(
        self, observations: np.ndarray, carry: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Logits [N, A] for N observations, and the carry to pass with the next N."""
        if shape := self.about["observation"]:
            observations = as_batch(observations, tuple(shape))
        elif np.ndim(observations) > 2:
            observations = as_pixels(np.asarray(observations))
        wanted = len(observations), self.policy.network.gru
        carry = jax.numpy.zeros(wanted) if carry is None else carry
        if np.shape(carry) != wanted:
            raise InputError(f"the carry should have shape {wanted}, not {np.shape(carry)}")
        seen, first = Observations(observations), np.zeros((1, len(observations)), bool)
        carry, logits, _ = _apply(self.policy, None, self.params, carry, seen, first)
        return logits[0], carry


def load_weights(params: Tree, agents: Sequence[Agent | None]) -> Tree:
    """A population's `params`, with those of each given agent in its member's place."""
    if not any(agents):
        return params
    params = jax.tree.map(np.array, params)
    wanted = flatten_dict(params, sep="/")
    for member, agent in enumerate(agents):
        for name, saved in flatten_dict(agent.params, sep="/").items() if agent else ():
            wanted[name][member] = saved
    return params


class _Linguist(Model):
    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(tuple(self.about["vocabulary"]))


class Decoder(_Linguist):
    """H."""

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
                self.params,
                np.array([seed, i], np.uint32),
                batch[:, None],
                float(temperature),
            )
            for i, batch in enumerate(_batches(frames))
        ]
        ids, attention = (np.concatenate(x)[: len(frames)] for x in zip(*parts, strict=True))
        hints = [self.vocabulary.decode(row) for row in ids]
        return hints, attention.reshape(*ids.shape, 7, 7)

    def __call__(self, frames: np.ndarray, temperature: float = 0.0, seed: int = 0) -> list[str]:
        """A hint for each frame: greedy, or sampled at a temperature above 0."""
        return self.attend(frames, temperature, seed)[0]


class Classifier(_Linguist):
    """R."""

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

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """[N, 128]."""
        network, tokens = RewardClassifier(len(self.vocabulary)), self.vocabulary.encode(sentences)
        parts = [_apply(network, "encode", self.params, batch) for batch in _batches(tokens)]
        return np.concatenate(parts)[: len(tokens)]

    @functools.cached_property
    def encoded_examples(self) -> np.ndarray:
        """A sample of the sentences that R was trained on, to serve as mismatched hints."""
        return self.encode(self.about["examples"])

    def relate(self, encoded: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Logits [N] for encoded sentences and action frequencies [N, 18]."""
        network = RewardClassifier(len(self.vocabulary))
        return np.asarray(_apply(network, "relevance", self.params, encoded, frequencies))

    def habit(self, sentence: str) -> np.ndarray:
        """The action frequencies [18] that a sentence suggests.

        This is their posterior mean, from a prior that favours a few actions, and R's odds.
        """
        guesses = np.random.default_rng(0).dirichlet(np.full(NUM_ACTIONS, 0.1), _GUESSES)
        logits = self.relate(self.encode([sentence]), guesses.astype(np.float32))
        return np.average(guesses, 0, np.exp(logits - logits.max()))

    def __call__(self, sentence: str, actions: Sequence[int]) -> float:
        """The probability that the ALE actions fit the sentence."""
        self.vocabulary.check_readable(sentence)
        return self.relevance(sentence, actions)

    def relevance(self, sentence: str, actions: Sequence[int]) -> float:
        if not len(actions) or min(actions) < 0 or max(actions) >= NUM_ACTIONS:
            raise InputError(f"give one or more actions from 0 to {NUM_ACTIONS - 1}")
        frequencies = np.bincount(actions, minlength=NUM_ACTIONS) / len(actions)
        return float(jax.nn.sigmoid(self.relate(self.encode([sentence]), frequencies[None])[0]))


@jax.jit(static_argnums=(0, 1))
def _apply(network: Any, part: str | None, params: Tree, *inputs: Any) -> Any:
    method = part and (lambda module, *inputs: getattr(module, part)(*inputs))
    return network.apply(params, *inputs, method=method)


def _batches(rows: np.ndarray) -> np.ndarray:
    padding = [(0, -len(rows) % _BATCH), *[(0, 0)] * (rows.ndim - 1)]
    return np.pad(rows, padding).reshape(-1, _BATCH, *rows.shape[1:])
