"""Every setting of one member, with its type, range and default."""

import functools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from jaxhint.envs.settings import Atari, SavedStart
from jaxhint.errors import InputError
from jaxhint.language.settings import (
    ClassifierConfig,
    DecoderConfig,
    FollowerConfig,
    ShapingConfig,
    SSIConfig,
    WalkthroughConfig,
)
from jaxhint.learners.cloning import CloningConfig
from jaxhint.learners.co_training import CoTrainingConfig
from jaxhint.learners.dqn import DQNConfig
from jaxhint.learners.ppo import PPOConfig
from jaxhint.learners.q_lambda import ReplayConfig
from jaxhint.networks.settings import Network
from jaxhint.plugins import built_in_or_plugin, is_plugin
from jaxhint.schema import Count, Fraction, Record, Traced, Weight


def _sorted_pairs(table: Any) -> Any:
    """So that settings can be hashed."""
    for name, value in dict(table).items():
        if not isinstance(value, int | float | str):
            raise InputError(f"{name}: should be a number, a flag or a string, not {value!r:.80}")
    return sorted(dict(table).items())


Options = Annotated[
    tuple[tuple[str, Any], ...],
    BeforeValidator(_sorted_pairs),
    PlainSerializer(lambda pairs: dict(pairs)),
]


class Settings(Record):
    experiment: str = "ppo"
    """The learner, which decides the valid `methods`; `module:Class` for your own."""
    env: str | None = None
    """An EnvPool id such as `Pong-v5`, or `module:function` for Gymnasium. Or give `tasks`."""
    data: str | None = None
    """A folder of the public LEARN files, or a list of your own clips; unset means the bundled."""
    steps: Count = 100_000
    """Agent steps for each member; in cloning, samples trained on."""
    noise: Traced[Fraction] = 0.0
    """Chance that a reward (PPO, DQN) or a demonstrated action (cloning) is corrupted."""
    xi: Traced[Weight] = 0.2
    """ξ, the weight of the peer term."""
    eval_episodes: Annotated[Count, Field(le=100_000)] = 32
    """Fresh episodes played by the final policy."""
    goal_on_room_change: bool = False
    """Count a goal on the frame of a room change in which the position is still the old room's."""
    hint_from: Traced[Literal["own", "other", "none"]] = "own"
    """The hint that a method is given: the task's own or, as controls, another task's or none."""
    guide: Traced[Literal["follower", "classifier"]] = "follower"
    """What reads the hint for `hinted`; always R in a game new to the follower."""
    initial_policy: str | None = None
    """A saved policy to start from, instead of random weights."""
    reward_stages: tuple[str, ...] = ()
    """Your own reward stages, each `module:name`, applied after the method's."""
    auxiliary_losses: tuple[str, ...] = ()
    """Your own terms for the learner's loss, each `module:function`."""
    optimizer: Annotated[str, AfterValidator(built_in_or_plugin("module:function", "adam"))] = (
        "adam"
    )
    """`adam`, or `module:function` from a learning rate to an optax transformation."""
    options: Options = ()
    """`options.NAME` is a setting of your own learner, stage, loss or optimiser."""
    network: Network = Network()
    atari: Atari = Atari()
    saved_start: SavedStart = SavedStart()
    ppo: PPOConfig = PPOConfig()
    dqn: DQNConfig = DQNConfig()
    replay: ReplayConfig = ReplayConfig()
    shaping: ShapingConfig = ShapingConfig()
    ssi: SSIConfig = SSIConfig()
    classifier: ClassifierConfig = ClassifierConfig()
    decoder: DecoderConfig = DecoderConfig()
    follower: FollowerConfig = FollowerConfig()
    walkthrough: WalkthroughConfig = WalkthroughConfig()
    cloning: CloningConfig = CloningConfig()
    co_training: CoTrainingConfig = CoTrainingConfig()

    @property
    def plugins(self) -> tuple[str, ...]:
        """The user's code, each as `module:name`."""
        chosen = self.experiment, self.env, self.optimizer, self.classifier.text_encoder
        own = *self.network.plugins, *self.reward_stages, *self.auxiliary_losses
        return (*filter(is_plugin, chosen), *own)  # type: ignore[arg-type]


# These name files. A study has one of each, known by its checksum, so the files may move.
PATHS = (
    "data",
    "initial_policy",
    "classifier.model",
    "decoder.model",
    "follower.model",
    "cloning.demonstrations",
    "cloning.expert",
)


def flatten(tables: Mapping[str, Any]) -> dict[str, Any]:
    """{"ppo": {"clip": 0.1}} as {"ppo.clip": 0.1}."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    tables: dict[str, Any] = {}
    for key, value in flat.items():
        *outer, last = key.split(".")
        functools.reduce(lambda table, name: table.setdefault(name, {}), outer, tables)[last] = (
            value
        )
    return tables


@functools.lru_cache(maxsize=2**14)
def as_flat(settings: Settings) -> Mapping[str, Any]:
    """Every setting by its dotted name, as JSON holds it."""
    return flatten(settings.model_dump(mode="json"))


def within(key: str, names: Iterable[str]) -> bool:
    """Whether a dotted key is one of `names`, or lies in a table that is."""
    return any(key == name or key.startswith(f"{name}.") for name in names)
