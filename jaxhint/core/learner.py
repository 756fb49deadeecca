"""What the collector asks of a learner."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.member import Member
from jaxhint.core.optimizer import Optimizer, Scalars
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory
from jaxhint.envs.base import Spec
from jaxhint.networks.patches import GRIDS
from jaxhint.networks.policy import Policy
from jaxhint.plugins import options_of
from jaxhint.schema import Record

# Bytes. A weight has two moments and a gradient, and resuming holds two more copies.
WEIGHT_BYTES, ACTIVATION_BYTES = 48, 20

# (state, what `prepare` made, the number of this call among its kind) to the state and metrics
Update = Callable[[Any, Any, Array], tuple[Any, Scalars]]


class Setup(NamedTuple):
    """What all members of a wave share, and so fixes their compiled programs."""

    config: Record  # with its traced fields at their defaults
    policy: Policy
    optimizer: Optimizer
    spec: Spec


class Learner(struct.PyTreeNode):
    """A learning algorithm, written for one member as pure functions.

    A subclass names its `Config`, which has `envs` and `rollout`, and defines `init`, `act`,
    `update` and `params`. The collector jits and vmaps them, and saves the state between updates.
    """

    Config: ClassVar[type[Record]]
    table: ClassVar[str] = "options"  # where in the settings its `Config` is given
    reads: ClassVar[tuple[str, ...]] = ("network", "initial_policy")  # other settings that it uses
    updates_per_row: ClassVar[int] = 1  # of metrics
    needs_endings: ClassVar[bool] = True  # whether it reads `Trajectory.next_observations`
    fuses_steps: ClassVar[bool] = True  # with a rollout of 1, update and act in one program
    agents: ClassVar[int] = 1  # in a member, which take its environments in turn

    setup: Setup = struct.field(pytree_node=False)
    coefficients: dict[str, Array]  # the traced fields of its config
    xi: Array  # the weight of the peer term, if the method has one in the loss

    def init(self, key: Array, step: TimeStep) -> Any:
        """The state before training, given the first observations."""
        raise NotImplementedError

    def initial_carry(self) -> Tree:
        """[envs, ...]: what `act` is first given."""
        return self.policy.initial_carry(self.envs)

    def act(self, state: Any, carry: Tree, step: TimeStep, keys: Array) -> Decision:
        """Choose for each environment alone, with its own key: a call may hold only some."""
        raise NotImplementedError

    def update(self, state: Any, trajectory: Trajectory, key: Array) -> tuple[Any, Scalars]:
        """Learn from the latest `rollout` steps. The metrics include `loss`."""
        raise NotImplementedError

    def params(self, state: Any) -> Tree:
        """The parameters of `policy`, to evaluate and save. By default the state is `Weights`."""
        return state.params

    def with_params(self, state: Any, params: Tree) -> Any:
        """The state of a member that starts from a saved policy."""
        return state._replace(params=params)

    # A long update may be given as parts, between which an accelerator can act for other waves.

    def prepare(self, state: Any, trajectory: Trajectory, key: Array) -> Any:
        return trajectory, key

    def parts(self) -> list[tuple[Update, int]]:
        """Each function of the update, in order, and how many times it is called."""
        return [(lambda state, prepared, _: self.update(state, *prepared), 1)]

    @property
    def config(self) -> Any:
        return self.setup.config.model_copy(update=self.coefficients)

    @property
    def policy(self) -> Policy:
        return self.setup.policy

    @property
    def optimizer(self) -> Optimizer:
        return self.setup.optimizer

    @property
    def envs(self) -> int:
        return self.agents * self.config.envs

    @property
    def rollout(self) -> int:
        return self.config.rollout

    # The rest runs on the host.

    @classmethod
    def config_of(cls, member: Member) -> Any:
        if cls.table != "options":
            return getattr(member.settings, cls.table)
        options = {k: v for k, v in member.settings.options if k in cls.Config.model_fields}
        return cls.Config.parse(options, "options")

    @classmethod
    def create(cls, member: Member, spec: Spec, xi: float = 0.0) -> Self:
        """Raises `InputError` for settings that cannot run."""
        settings, config, traced = member.settings, cls.config_of(member), cls.Config.traced()
        shared = config.model_copy(update={k: cls.Config.model_fields[k].default for k in traced})
        optimizer = Optimizer(
            settings.optimizer,
            settings.auxiliary_losses,
            options_of(settings.optimizer, *settings.auxiliary_losses, given=settings.options),
        )
        setup = Setup(shared, cls.make_policy(member, spec), optimizer, spec)
        return cls(setup, {name: getattr(config, name) for name in traced}, np.float32(xi))  # type: ignore[arg-type]

    @classmethod
    def make_policy(cls, member: Member, spec: Spec) -> Policy:
        return Policy(member.settings.network, spec.num_actions)

    @classmethod
    def repeat(cls, member: Member) -> int:
        """Steps for which each decision is held."""
        return 1

    @classmethod
    def in_training(cls, member: Member) -> Member:
        """The member as its training environments see it."""
        return member

    def policies(self, state: Any) -> list[tuple[Policy, Tree]]:
        """Each agent of a member. They are saved only if there is one."""
        return [(self.policy, self.params(state))]

    def resumed(self, saved: Any) -> Any:
        """A population's state from a checkpoint, which may be of a run to fewer `steps`."""
        return saved

    def memory(self, batch: int | None = None) -> int:
        """A member's bytes beyond its trajectory, if it descends on `batch` samples at a time."""
        network, spec = self.policy.network, self.setup.spec
        if spec.kind == "vector":
            widths = network.mlp
            weights, activations = 2 * mlp_weights(spec.size, widths), spec.size + 2 * sum(widths)
        else:
            widths, area = (
                (network.dense,),
                max(1, math.prod(sorted(spec.parts[0][1])[-2:]) / 84**2),
            )
            grids = [area * side**2 * n for side, n in zip(GRIDS, network.channels, strict=True)]
            weights = int(grids[-1]) * network.dense + 2**17
            activations = int(sum(grids)) + spec.size // 8
        recurrent = 3 * network.gru * (max(widths, default=spec.size) + network.gru)
        batch = batch or self.envs * self.rollout
        per_sample = ACTIVATION_BYTES * (activations + 6 * network.gru)
        return int(self.agents * (WEIGHT_BYTES * (weights + recurrent) + batch * per_sample))


def mlp_weights(inputs: int, widths: tuple[int, ...]) -> int:
    return sum(a * b for a, b in zip((inputs, *widths), widths, strict=False))


def sample(keys: Array, logits: Array) -> Array:
    """An action for each environment, from its own key."""
    return jax.vmap(jax.random.categorical)(keys, logits)
