"""Trained networks as users hold them, each saved as one `.npz` file."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxhint import migrations
from jaxhint.arrays import Damaged, read_arrays, write_arrays
from jaxhint.core.environments import spec_of
from jaxhint.core.inputs import as_batch, as_pixels
from jaxhint.core.job import Tree
from jaxhint.core.member import Member
from jaxhint.envs.base import Spec
from jaxhint.envs.missions import read_missions
from jaxhint.errors import InputError
from jaxhint.files import check_size
from jaxhint.migrations import FORMAT
from jaxhint.networks.foreground import ForegroundQ
from jaxhint.networks.guided_q import GuidedQ
from jaxhint.networks.policy import Policy
from jaxhint.networks.q_network import GreedyQ
from jaxhint.networks.settings import Network
from jaxhint.networks.walkthrough import Walkthrough
from jaxhint.plugins import check_unedited, fingerprint, is_plugin, resolve

_ARCHITECTURES = {
    "actor-critic": Policy,
    "foreground-q": ForegroundQ,
    "greedy-q": GreedyQ,
    "guided-q": GuidedQ,
    "walkthrough": Walkthrough,
}
_HINT_LAYERS = {"hint", "hint_gain", "hint_gates"}
_ARCHITECTURE_NAMES = {kind: name for name, kind in _ARCHITECTURES.items()}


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
    def split(cls, policy: Policy, params: Tree, member: Member) -> list[Self]:
        """A population's policies, from its parameters on the host. `member` is any of them."""
        kind, spec = type(policy), spec_of(member)
        name = _ARCHITECTURE_NAMES.get(kind, f"{kind.__module__}:{kind.__qualname__}")
        seen = zip(spec.parts, spec.split(spec.example()), strict=True)
        about = {
            "architecture": name,
            "network": policy.network.model_dump(),
            "num_actions": policy.num_actions,
            "observation": [(key, part.shape, dtype) for (key, _, dtype), part in seen],
            "game": member.game,
            "code": {
                own: fingerprint(own) for own in (name, *policy.network.plugins) if is_plugin(own)
            },
        }
        leaves, structure = jax.tree.flatten(params)
        return [cls(jax.tree.unflatten(structure, own), about) for own in zip(*leaves, strict=True)]

    def describe(self) -> str:
        if "mean_return" not in self.about:
            return ""
        return "scores {mean_return:.1f} after {steps:,} steps".format(**self.about)

    def with_hint(self, encoded: np.ndarray) -> Self:
        """A policy that reads hints, as a plain one that has been given this encoded hint."""
        layers = dict(self.params["params"])
        read = {name: encoded @ layers.pop(name)["kernel"] for name in _HINT_LAYERS & layers.keys()}
        dense, gain = layers["WideDense_0"], 1 + read.get("hint_gain", np.zeros(1, np.float32))
        layers["WideDense_0"] = {
            "kernel": dense["kernel"] * gain[:, None],
            "bias": dense["bias"] * gain + read["hint"],
        }
        if "hint_gates" in read:
            gates = layers["GRU_0"]["input"]
            gates = gates | {"bias": gates["bias"] + read["hint_gates"]}
            layers["GRU_0"] = layers["GRU_0"] | {"input": gates}
        return type(self)({"params": layers}, self.about)

    def check_fit(self, policy: Policy, spec: Spec) -> None:
        """Refuse unless these could be the parameters of `policy` in such an environment."""
        params = jax.eval_shape(policy.initial_params, np.zeros(2, np.uint32), spec.example(1))
        wanted, saved = (flatten_dict(tree, sep="/") for tree in (params, self.params))
        for name in sorted(wanted.keys() | saved.keys()):
            if np.shape(wanted.get(name)) != np.shape(saved.get(name)):
                trained = {key: self.about[key] for key in ("game", "num_actions", "network")}
                raise InputError(
                    f"the saved policy does not fit this network and game: {name} differs."
                    f" It was trained with {trained}"
                )

    def repeated(self, members: int) -> tuple[Policy, Tree]:
        """The network, and the parameters of a population of copies."""
        return self.policy, jax.tree.map(lambda x: np.stack([x] * members), self.params)

    @functools.cached_property
    def policy(self) -> Policy:
        check_unedited(self.about["code"])
        kind = _ARCHITECTURES.get(name := self.about["architecture"]) or resolve(name)
        return kind(Network.parse(self.about["network"]), self.about["num_actions"])

    def __call__(
        self, observations: Any, carry: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Logits [N, A] for N observations, and the carry to pass with the next N."""
        observations = self._checked(observations)
        count = len(jax.tree.leaves(observations)[0])
        wanted = (count, *self._carry_shape)
        carry = np.zeros(wanted, np.float32) if carry is None else carry  # type: ignore[assignment]
        if np.shape(carry) != wanted:  # type: ignore[arg-type]
            raise InputError(f"the carry should have shape {wanted}, not {np.shape(carry)}")  # type: ignore[arg-type]
        with jax.transfer_guard_host_to_device("allow"):
            return self._logits(carry, observations, np.zeros((1, count), bool))

    @functools.cached_property
    def _carry_shape(self) -> tuple[int, ...]:
        return jax.eval_shape(lambda: self.policy.initial_carry(1)).shape[1:]

    @functools.cached_property
    def _logits(self) -> Callable:
        return functools.partial(_one_step(self.policy), jax.device_put(self.params))

    def act(
        self, observation: Any, carry: jax.Array | None, rng: np.random.Generator
    ) -> tuple[int, jax.Array]:
        """An action for one observation, sampled as in evaluation, and the next carry."""
        if isinstance(observation, dict):
            observation = {key: np.asarray(part)[None] for key, part in observation.items()}
        logits, carry = self(observation, carry)
        (row,) = jax.device_get(logits)
        return int(np.argmax(row + rng.gumbel(size=len(row)))), carry

    def _checked(self, observations: Any) -> Any:
        parts = {key: (tuple(shape), dtype) for key, shape, dtype in self.about["observation"]}
        if not parts:  # an early policy with a user's torso
            return as_pixels(given) if (given := np.asarray(observations)).ndim > 2 else given
        if "" in parts:
            return as_batch(observations, *parts[""])
        if not isinstance(observations, dict) or parts.keys() - observations.keys():
            raise InputError(f"expected a dict of {', '.join(parts)}")
        if "mission" in parts and np.shape(observations["mission"])[1:] != parts["mission"][0]:
            observations = observations | {"mission": read_missions(observations["mission"])}
        return {key: as_batch(observations[key], *form) for key, form in parts.items()}


@functools.lru_cache(maxsize=64)
def _one_step(policy: Policy) -> Callable:
    def step(*inputs: Any) -> tuple[jax.Array, jax.Array]:
        carry, logits, _ = policy.unroll(*inputs)
        return logits[0], carry

    return jax.jit(step)


def with_saved_weights(params: Tree, agents: Sequence[Agent | None]) -> Tree:
    """A population's `params` on the host, with each given agent's in its member's place."""
    wanted = flatten_dict(params, sep="/")
    for member, agent in enumerate(agents):
        for name, saved in flatten_dict(agent.params, sep="/").items() if agent else ():
            wanted[name][member] = saved
    return params
