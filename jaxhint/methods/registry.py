"""The methods of each `experiment`, and the settings that each reads."""

import functools
from collections.abc import Sequence
from typing import Any

from jaxhint.core.job import AgentJob
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member
from jaxhint.errors import InputError, unknown
from jaxhint.learners.ppo import PPO
from jaxhint.methods import exploring, following, hints, peer, peer_bc
from jaxhint.methods.method import Method, Methods, Workspace
from jaxhint.plugins import declared_options, is_plugin, resolve
from jaxhint.settings import Settings, as_flat, nest, within

EXPERIMENTS: dict[str, Methods] = {
    "ppo": {**hints.PPO_METHODS, **following.METHODS, **peer.noise_methods(PPO)},
    "dqn": peer.DQN_METHODS,
    "replay": exploring.METHODS,
    "cloning": peer_bc.METHODS,
    "co-training": peer.CO_TRAINING_METHODS,
}
_COMMON = (
    *("experiment", "env", "data", "steps", "eval_episodes", "goal_on_room_change"),
    *("atari", "saved_start", "optimizer", "auxiliary_losses"),
)


def method_named(name: str, experiment: str) -> Method:
    if is_plugin(experiment):
        methods = _methods_for(resolve(experiment), experiment)
    elif not (methods := EXPERIMENTS.get(experiment, {})):
        raise unknown("experiment", experiment, [*EXPERIMENTS, "tie-breaking"])
    if name not in methods:
        raise unknown(f"{experiment} method", name, methods)
    return methods[name]


@functools.cache
def _methods_for(learner: Any, name: str) -> Methods:
    if not (
        isinstance(learner, type) and issubclass(learner, Learner) and hasattr(learner, "Config")
    ):
        raise InputError(
            f"experiment: {name} should be a subclass of jaxhint.Learner, with a Config"
        )
    return {**hints.shaping_methods(learner), **peer.noise_methods(learner)}


def method_of(member: Member) -> Method:
    method = method_named(member.method, member.settings.experiment)
    return method.variant(member) or method


def job_for(members: Sequence[Member], workspace: Workspace) -> AgentJob:
    return method_of(members[0]).job([(member, method_of(member)) for member in members], workspace)


def read_by(name: str, settings: Settings) -> dict[str, Any]:
    """The settings that a method can depend on, by dotted name, with its plugins' options."""
    method, flat = method_named(name, settings.experiment), as_flat(settings)
    learner = method.learner
    names = (*_COMMON, learner.table, *learner.reads, *method.reads)
    table = {
        k: v
        for k, v in flat.items()
        if within(k, names) and not within(k, (*method.ignores, "options"))
    }
    functions = table["optimizer"], *table["auxiliary_losses"], *table.get("reward_stages", ())
    declared = {k: v for f in filter(is_plugin, functions) for k, v in declared_options(f).items()}
    if learner.table == "options":
        declared |= {key: field.default for key, field in learner.Config.model_fields.items()}
    return table | {
        f"options.{k}": _option(k, flat.get(f"options.{k}", v), v) for k, v in declared.items()
    }


def _option(name: str, value: Any, default: Any) -> Any:
    """`value` as the type of its default. TOML reads 1 as an integer, and 5e5 as a float."""
    numbers = {type(value), type(default)} == {int, float}
    if numbers and (isinstance(default, float) or value.is_integer()):
        return type(default)(value)
    if not numbers and type(value) is not type(default):
        raise InputError(f"options.{name}: should be like its default, {default!r}, not {value!r}")
    return value


def settings_for(name: str, settings: Settings) -> Settings:
    """Those that the method reads, and defaults for the rest."""
    return Settings.parse(nest(read_by(name, settings)))
