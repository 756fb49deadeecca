"""A group of environments on the host, with its observations and its rollout on the device."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxhint.core import programs, timing
from jaxhint.core.environments import EpisodeCounter
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member
from jaxhint.core.population import Population
from jaxhint.core.programs import Constants, Group, Layout
from jaxhint.envs.base import Environments, Observation, Step
from jaxhint.networks import sharding
from jaxhint.plugins import is_plugin

# Frames [members, ..., 84, 84], whether each opens an episode, its saved start, and a number for
# the random stream, to the encoded hint of each that does: [members, ..., D].
WriteHints = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]

_GROUPS = 2
_ENDINGS_PER_TRANSFER = 1 / 64  # of a rollout's steps


def count_groups(member: Member, learner: Learner) -> int:
    """Into how many a member's environments are divided, so that emulation overlaps acting."""
    # On a CPU both want the same cores. Vectors cost less to step than a second call would, and a
    # user's environment holds the GIL.
    emulates = learner.setup.spec.kind != "vector" and not is_plugin(member.settings.env)
    overlaps = emulates and not sharding.on_cpu() and learner.rollout > 1
    return math.gcd(learner.envs // learner.agents, _GROUPS) if overlaps else 1


class EnvironmentGroup:
    """Environments are member-major. Only a packet goes up at each step, and only actions down."""

    def __init__(
        self,
        envs: Environments,
        shape: tuple[int, int],
        population: Population,
        layout: Layout,
        index: int = 0,
        repeat: int = 1,
    ) -> None:
        self.envs, self.shape, self.counter = envs, shape, EpisodeCounter(*shape, repeat)
        self._population, self._layout, self._index = population, layout, index
        self._device_index = population.put(np.full(shape[0], index, np.int32))
        self._act = population.program(programs.act, layout, donate=True)
        self._endings: list[tuple[np.ndarray, Observation]] = []
        self.hints: np.ndarray | None = None  # [N, D] those in force, for a policy that reads them
        self.played: list[list[np.ndarray]] | None = None  # if kept, for `take_played`
        self.device: Group
        self.step: Step
        self.actions: np.ndarray

    def arrive(self, observation: Observation, first: np.ndarray | bool = True) -> None:
        """Take the observations of a reset, or of a restored state, as the latest step's."""
        count = self.shape[0] * self.shape[1]
        always, zeros = np.ones(count, bool), np.zeros(count, np.float32)
        self.step = Step(observation, None, zeros, zeros, always & first, ~always, always)

    def upload(self) -> jax.Array:
        rows = self._layout.packet.pack(self.step, self.hints)
        return self._population.put_batch(rows.reshape(*self.shape, -1))

    def open(self, constants: Constants, state: Any, packet: jax.Array) -> None:
        program = self._population.program(programs.open_group, self._layout, self._index)
        self.device = program(constants, state, packet)

    def act(self, constants: Constants, state: Any, packet: jax.Array) -> None:
        timing.enter("acting")
        self.device, actions = self._act(self.device, constants, state, packet, self._device_index)
        self.actions = self._population.get(actions).ravel()

    def send(self) -> None:
        timing.enter("emulation")
        if self.played is not None:
            self.played.append(
                [self.step.observation.copy(), self.step.terminated | self.step.truncated]
            )
        self.envs.send(self.actions)

    def receive(self, time: int = 0) -> np.ndarray:
        """Wait for step `time` of the rollout. Returns each episode's return and length so far."""
        timing.enter("emulation")
        self.step = step = self.envs.receive()
        timing.enter("other")
        if self.played:
            self.played[-1].append(np.zeros(len(self.actions), int) + step.start)
        packet = self._layout.packet
        if packet.endings and not packet.holds_endings:
            ended = (step.terminated | step.truncated).nonzero()[0]
            if ended.size:
                self._endings.append(
                    (np.column_stack([0 * ended + time, ended]), step.final_observation)
                )
        return self.counter.add(step)

    def upload_endings(self, rollout: int) -> None:
        """The rollout's final frames, in transfers of one size, so that nothing compiles again."""
        if not self._endings:
            return
        places, endings = jax.tree.map(lambda *x: np.concatenate(x), *self._endings)
        self._endings.clear()
        member, places[:, 1] = np.divmod(places[:, 1], self.shape[1])
        rank = (member[:, None] == np.arange(self.shape[0])).cumsum(0)[
            np.arange(len(member)), member
        ] - 1
        size = max(1, int(rollout * self.shape[1] * _ENDINGS_PER_TRANSFER))
        transfers = rank.max() // size + 1

        def dealt(rows: np.ndarray, padding: int = 0) -> np.ndarray:
            table = np.full((transfers, self.shape[0], size, *rows.shape[1:]), padding, rows.dtype)
            table[rank // size, member, rank % size] = rows
            return table

        tables = dealt(places.astype(np.int32), rollout), jax.tree.map(dealt, endings)
        add = self._population.program(programs.add_endings, donate=True)
        for transfer in range(transfers):
            self.device = add(
                self.device,
                *self._population.put(jax.tree.map(operator.itemgetter(transfer), tables)),
            )

    def take_played(self) -> list[np.ndarray]:
        """Each step's frame, `first` flag and saved start since the last call: [members, T, E]."""
        steps, self.played = self.played or [], []
        return [np.stack(list(map(self.by_member, field)), 1) for field in zip(*steps, strict=True)]

    def by_member(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(*self.shape, *rows.shape[1:])


def join(groups: Sequence[Any]) -> Any:
    """Pytrees of [members, E, ...], as one of all the environments."""
    return jax.tree.map(lambda *parts: np.concatenate(parts, 1), *groups)
