"""Every setting of one member, with its type, range and default."""

import functools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from jaxhint.schema import Count, Fraction, Natural, Positive, Real, Record, Weight, Whole


class Network(Record):
    torso: str = "auto"
    """`auto` (a CNN on frames, an MLP on vectors), or `module:Class` for your own."""
    channels: tuple[Count, Count, Count] = (32, 64, 32)
    """Channels of the 8×8/4, 4×4/2 and 3×3/1 convolutions."""
    edges: bool = False
    """Blind the first convolution to rows of one grey, and give it a gain of 4."""
    dense: Count = 512
    """Width of the layer after the convolutions."""
    mlp: tuple[Count, ...] = (64, 64)
    """Hidden widths on vector observations."""
    gru: Natural = 128
    """Width of the GRU; 0 makes the policy feed-forward."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """Precision of the convolutions and the dense layer. Weights are always float32."""

    @property
    def plugins(self) -> tuple[str, ...]:
        return () if self.torso == "auto" else (self.torso,)


class Atari(Record):
    frame_stack: Annotated[Count, Field(le=16)] = 1
    """Grey 84×84 frames in an observation."""
    frame_skip: Annotated[Count, Field(le=60)] = 4
    """Frames for which EnvPool holds an action."""
    sticky_actions: Fraction = 0.0
    """Chance that EnvPool repeats the previous frame's action."""
    noop_max: Natural = 30
    """EnvPool opens a game with up to this many idle frames, and always with one."""
    episodic_life: bool = True
    """In whole games, a lost life ends the learner's episode. Scores still cover whole games."""
    fire_reset: bool = True
    """In whole games, FIRE is pressed before each of the learner's episodes, if the game has it."""
    full_action_space: bool = False
    """In whole games, all 18 actions in place of the game's minimal set. Tasks always have 18."""
    clip_rewards: bool = True
    """In whole games, the learner gets each reward's sign. Scores are never clipped."""
    max_frames: Count = 108_000
    """A whole game is cut after this many frames, at any frame skip."""


class SavedStart(Record):
    frame_skip: tuple[Count, Count] = (2, 4)
    """An action is held for a random number of frames in this inclusive range."""
    sticky_actions: Fraction = 0.25
    """Chance that a frame repeats the previous frame's action."""
    idle_steps: tuple[Natural, Natural] = (9, 38)
    """An episode opens with a random number of idle steps in this inclusive range."""


class PPO(Record):
    envs: Annotated[Count, Field(le=4096)] = 8
    """Environments for each member."""
    rollout: Annotated[Count, Field(le=65536)] = 32
    """Steps of each environment between updates."""
    epochs: Count = 4
    """Passes over a rollout."""
    minibatches: Count = 4
    """Gradient steps in a pass."""
    learning_rate: Weight = 7e-4
    """Adam's step size."""
    anneal: bool = False
    """Lower the learning rate linearly to 0 at `steps`."""
    gamma: Fraction = 0.99
    """Discount, for returns and for the hint reward."""
    gae_lambda: Fraction = 0.95
    """GAE's λ; 1 gives bootstrapped returns."""
    clip: Positive = 0.2
    """Clipping range of the probability ratio."""
    value_weight: Weight = 0.5
    """Weight of the squared value error."""
    entropy_weight: Weight = 0.01
    """Weight of the entropy bonus."""
    max_gradient_norm: Positive = 0.5
    """Gradients are clipped to this global norm."""


class DQN(Record):
    dueling: bool = False
    """Split the head into a value and advantages. Targets are always Double DQN's."""
    hidden: tuple[Count, ...] = (16, 16, 16)
    """Widths of the ReLU layers."""
    learning_rate: Weight = 1e-3
    """Adam's step size."""
    gamma: Fraction = 0.99
    """Discount."""
    batch: Annotated[Whole, Field(ge=3, le=65536)] = 32
    """Transitions in an update; a peer term needs three."""
    replay: Count = 50_000
    """Transitions kept."""
    warmup: Natural = 10
    """Steps before the first update."""
    target_rate: Fraction = 0.01
    """Soft update rate of the target network."""
    temperature: Positive = 1.0
    """Temperature of Boltzmann exploration."""
    peer: Literal["reward", "second-step"] = "reward"
    """The poster's peer reward, or the released code's second gradient step."""


class Replay(Record):
    envs: Annotated[Count, Field(le=4096)] = 8
    """Environments for each member. One update follows each decision in all of them."""
    repeat: Annotated[Count, Field(le=60)] = 3
    """Steps for which a decision is held. Each counts towards `steps`."""
    horizon: Count = 300
    """Training episodes are cut at this many steps. Evaluation keeps the task's limit."""
    hidden: tuple[Count, ...] = (128, 128)
    """Widths of the hidden layers."""
    capacity: Annotated[Count, Field(le=2**17)] = 2048
    """Decisions kept for each environment."""
    batch: Annotated[Count, Field(le=4096)] = 16
    """Sequences in an update."""
    length: Annotated[Count, Field(le=256)] = 8
    """Decisions in a sequence."""
    learning_rate: Weight = 5e-4
    """Adam's step size."""
    gamma: Fraction = 0.98
    """Discount for each decision."""
    trace: Fraction = 0.8
    """λ of the returns; 0 is one-step Q-learning."""
    bursts: Fraction = 0.15
    """Chance that a burst of one random action starts; environments have from 2 to ¼ times this."""
    novelty: Weight = 0.05
    """Bonus for a sight never seen before."""
    reach: Fraction = 0.25
    """No bonus where more than this share of the frame differs from the start's."""
    successes: Fraction = 0.25
    """Share of sequences drawn from successful episodes."""
    hint_share: Fraction = 0.6
    """Share of bursts whose action comes from the hint."""


class Shaping(Record):
    weight: Weight = 1.0
    """λ, the weight of the hint reward in task training."""
    potential: Literal["probability", "released"] = "probability"
    """R's probability, as in the paper, or the released code's ratio in [−1, 1]."""


class SSI(Record):
    steps: Count = 500_000
    """Agent steps of SSI. Unless set, it is cut to `steps`."""
    segment: Count = 40
    """On EnvPool, H writes a new hint after this many steps."""
    hints: Literal["decoder", "published"] = "decoder"
    """On saved starts: hints from H, or the 499 published pairs, which need `data`."""
    temperature: Weight = 0.5
    """Temperature at which H samples its hints; 0 is greedy."""
    noise: Fraction = 0.0
    """Share of hints swapped for another state's."""
    reads_hint: bool = False
    """In SSI the policy also sees R's encoding of the hint; on a task it is given the task's."""


class Classifier(Record):
    model: str | None = None
    """A saved R to use, instead of training one."""
    pairs: Annotated[Whole, Field(ge=16, le=10_000_000)] = 160_000
    """(sentence, action frequency) pairs, half of them positive."""
    updates: Count = 600
    """Gradient steps."""
    noise: Fraction = 0.0
    """Share of descriptions swapped for another clip's."""
    xi: Weight = 0.0
    """ξ of the peer loss; 0 is plain cross-entropy."""


class Decoder(Record):
    model: str | None = None
    """A saved H to use, instead of training one."""
    updates: Count = 800
    """Gradient steps."""


class Cloning(Record):
    demonstrations: str | None = None
    """An `.npz` file or a Minari dataset; unset means that a PPO expert is trained and recorded."""
    lossy_frames: bool = False
    """Accept a Minari dataset whose frames were stored as JPEG."""
    expert: str | None = None
    """A saved policy to use as the expert, instead of training one."""
    expert_score: Real | None = None
    """The expert stops training once its recent episodes average this score."""
    expert_steps: Count = 2_000_000
    """The expert stops training here at the latest."""
    episodes: Count = 100
    """Episodes of the expert to record."""
    batch: Annotated[Whole, Field(ge=3, le=65536)] = 128
    """Samples in an update; a peer term needs three."""
    learning_rate: Weight = 1e-4
    """Adam's step size."""
    rounds: Count = 10
    """DAgger's rounds of collecting and fitting."""
    peer: Literal["sampled", "exact"] = "sampled"
    """Draw peers at random, or take the peer term's expectation over the batch."""


class CoTraining(Record):
    schedule: Literal["constant", "rising", "falling", "rising-falling"] = "constant"
    """The shape of ξ within its window."""
    window: tuple[Fraction, Fraction] = (0.0, 1.0)
    """The part of training in which ξ applies, as shares of `steps`."""


class Settings(Record):
    experiment: Literal["ppo", "dqn", "replay", "cloning", "co-training", "tie-breaking"] = "ppo"
    """The recipe, which decides the valid `methods`."""
    env: str | None = None
    """An EnvPool id such as `Pong-v5`, played whole. Give this or `tasks`."""
    data: str | None = None
    """A folder with the public LEARN files; unset means the bundled data."""
    steps: Count = 100_000
    """Agent steps for each member; in cloning, samples trained on."""
    noise: Fraction = 0.0
    """Chance that a reward (PPO, DQN) or a demonstrated action (cloning) is corrupted."""
    xi: Weight = 0.2
    """ξ, the weight of the peer term."""
    eval_episodes: Annotated[Count, Field(le=100_000)] = 32
    """Fresh episodes played by the final policy."""
    goal_on_room_change: bool = False
    """Count a goal on the frame of a room change in which the position is still the old room's."""
    initial_policy: str | None = None
    """A saved policy to start from, instead of random weights."""
    reward_stages: tuple[str, ...] = ()
    """Your own reward stages, each `module:name`, applied after the method's."""
    network: Network = Network()
    atari: Atari = Atari()
    saved_start: SavedStart = SavedStart()
    ppo: PPO = PPO()
    dqn: DQN = DQN()
    replay: Replay = Replay()
    shaping: Shaping = Shaping()
    ssi: SSI = SSI()
    classifier: Classifier = Classifier()
    decoder: Decoder = Decoder()
    cloning: Cloning = Cloning()
    co_training: CoTraining = CoTraining()

    @property
    def plugins(self) -> tuple[str, ...]:
        """The user's code, each as `module:name`."""
        return (*self.network.plugins, *self.reward_stages)

    @property
    def repeat(self) -> int:
        """Steps for which the agent holds each decision."""
        return self.replay.repeat if self.experiment == "replay" else 1


# These name files. A study has one of each, known by its checksum, so the files may move.
PATHS = (
    "data",
    "initial_policy",
    "classifier.model",
    "decoder.model",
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
