"""The one loop that plays and learns: it owns the environments, episode counts and resuming."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxhint.core import programs, timing
from jaxhint.core.environments import environment_seeds, open_environments
from jaxhint.core.evaluation import evaluate
from jaxhint.core.groups import EnvironmentGroup, WriteHints, count_groups, join
from jaxhint.core.job import Evaluation, Metrics, Tree
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member, keys
from jaxhint.core.models import Agent, with_saved_weights
from jaxhint.core.packets import Packet
from jaxhint.core.population import Population
from jaxhint.core.programs import KEY_WORDS, Constants, Layout, Training
from jaxhint.core.stages import Stages
from jaxhint.core.threads import side_by_side
from jaxhint.envs.tasks import Task
from jaxhint.envs.wrappers import Replayed, Segmented
from jaxhint.networks import sharding


class Practice(NamedTuple):
    """Episodes with hints of their own, in place of a member's task."""

    write_hints: WriteHints
    hint_width: int  # above 0 if the policy reads them, so that they are needed as it plays
    starts: tuple[Task, ...] = ()  # to draw from; without any, play goes on in segments
    segments: Sequence[int] = ()  # each member's steps for one hint


class Collector:
    """A population in training. `learner` and `stages` hold each member's, stacked."""

    def __init__(
        self,
        members: Sequence[Member],
        learner: Learner,
        stages: Stages = Stages(),  # noqa: B008
        initial: Sequence[Agent | None] = (),
        practice: Practice | None = None,
        learns: bool = True,
    ) -> None:
        self.members, self.steps, self._practice, self._learns = members, 0, practice, learns
        self._learner, self._repeat = learner, learner.repeat(members[0])
        self._steps_per_decision = learner.envs // learner.agents * self._repeat
        groups = count_groups(members[0], learner)
        self._population = population = Population(
            len(members), learner.envs // learner.agents // groups
        )
        packet = Packet(
            learner.setup.spec,
            hint_width=practice.hint_width if practice else 0,
            endings=learner.needs_endings or bool(stages.users),
        )
        self._layout = Layout(packet, groups)
        decisions = np.full(
            len(members), members[0].settings.steps / self._steps_per_decision, "f4"
        )
        self._constants = population.put(
            Constants(learner, keys(members, "training", KEY_WORDS), decisions)
        )
        self._groups: list[EnvironmentGroup] = []
        self._open(at_step=0)
        packets = self._arrive([group.envs.reset() for group in self._groups])
        initialise = population.program(programs.initialise, self._layout)
        state = initialise(
            self._constants.learner, population.put(keys(members, "weights")), packets
        )
        if any(initial):
            saved = population.get(state)
            state = population.put(
                learner.with_params(saved, with_saved_weights(learner.params(saved), initial))
            )
        self._training = Training(state, population.put(stages))
        for group, packet_of_group in zip(self._groups, packets, strict=True):
            group.open(self._constants, state, packet_of_group)
        self._act(packets)
        self._calls = population.put(
            [np.full(len(members), i, "i4") for i in range(self._calls_in_parts())]
        )

    def _calls_in_parts(self) -> int:
        """0 if the update is one program. A long one would keep an accelerator from acting for
        other waves, and inside a loop XLA:CPU differentiates a dense convolution very slowly."""
        learner, calls = self._learner, max(calls for _, calls in self._learner.parts())
        kind, plain = learner.setup.spec.kind, not learner.policy.network.plugins
        quick_in_a_loop = kind == "vector" or (
            kind == "atari" and plain and not self._population.is_split
        )
        return 0 if calls == 1 or (sharding.on_cpu() and quick_in_a_loop) else calls

    def _open(self, at_step: int) -> None:
        self.close()
        learner, practice, spec = self._learner, self._practice, self._learner.setup.spec
        members = list(map(learner.in_training, self.members))
        seeds = environment_seeds(members, learner.envs, "training", at_step)
        self._opened_at, self._groups = at_step, []
        for index, share in enumerate(np.split(seeds, self._layout.groups, axis=1)):
            envs = open_environments(
                members, share, practice.starts if practice else (), self._repeat
            )
            if practice and not practice.starts:
                envs = Segmented(envs, np.repeat(practice.segments, share.shape[1]))
            elif spec.kind == "vector":
                envs = Replayed(envs, share.size, spec.num_actions)
            shape = len(members), share.shape[1]
            self._groups.append(
                EnvironmentGroup(envs, shape, self._population, self._layout, index, self._repeat)
            )
            if practice and not practice.hint_width:
                self._groups[-1].played = []

    def _arrive(
        self, observations: Sequence[Any], firsts: Sequence[Any] = (True, True)
    ) -> list[jax.Array]:
        for group, observation, first in zip(self._groups, observations, firsts, strict=False):
            group.arrive(observation, first)
        return [self._upload(group, self._clock) for group in self._groups]

    @property
    def _clock(self) -> int:
        return self.steps // self._steps_per_decision

    def _upload(self, group: EnvironmentGroup, clock: int) -> jax.Array:
        if self._practice and self._practice.hint_width:
            first = group.step.terminated | group.step.truncated
            frames, opening = map(group.by_member, (group.step.observation, first))
            stream = clock * len(self._groups) + self._groups.index(group)
            written = self._practice.write_hints(frames, opening, 0 * opening, stream).reshape(
                len(first), -1
            )
            group.hints = (
                written if group.hints is None else np.where(first[:, None], written, group.hints)
            )
        return group.upload()

    def _act(self, packets: Sequence[jax.Array]) -> None:
        for group, packet in zip(self._groups, packets, strict=True):
            group.act(self._constants, self._training.learner, packet)

    @property
    def finished(self) -> bool:
        return self.steps >= self.members[0].settings.steps

    @property
    def devices(self) -> list[str]:
        return self._population.devices

    def advance(self) -> Metrics:
        logged = defaultdict(list)
        for _ in range(self._learner.updates_per_row):
            for metrics in self._learn(*self._play()):
                for name, values in metrics.items():
                    logged[name].append(values)
            self.steps += self._steps_per_decision * self._rollout
            if self.finished:
                break
        means = {
            name: np.mean(values, 0) for name, values in self._population.get(dict(logged)).items()
        }
        counts = [group.counter.flush() for group in self._groups]
        timing.enter("other")
        return (
            jax.tree.map(lambda *parts: sum(parts), *counts)
            | {"loss": np.zeros(len(self.members))}
            | means
        )

    @functools.cached_property
    def _rollout(self) -> int:
        return self._learner.rollout

    def _play(self) -> tuple[list[jax.Array], jax.Array | None]:
        """One rollout. Returns its last packets, and its hints if the policy did not need them."""
        practice, clock = self._practice, self._clock
        packets = side_by_side(self._play_group, self._groups)
        timing.enter("updating")
        if not practice or practice.hint_width:
            return packets, None
        played = zip(*(group.take_played() for group in self._groups), strict=True)
        frames, first, starts = (np.concatenate(parts, 2) for parts in played)
        return packets, self._population.put(practice.write_hints(frames, first, starts, clock))

    def _play_group(self, group: EnvironmentGroup) -> jax.Array:
        for time in range(self._rollout):
            group.send()
            group.receive(time)
            packet = self._upload(group, self._clock + time + 1)
            if time < self._rollout - 1:
                group.act(self._constants, self._training.learner, packet)
        group.upload_endings(self._rollout)
        return packet

    def _learn(
        self, packets: list[jax.Array], hints: jax.Array | None
    ) -> list[dict[str, jax.Array]]:
        program, history = self._population.program, []
        changing = self._training, [group.device for group in self._groups]
        inputs = changing, self._constants, packets, hints
        if not self._learns:
            self._act(packets)
            return []
        if fused := self._fused:
            (self._training, (self._groups[0].device,)), metrics, actions = fused(*inputs)
            self._groups[0].actions = self._population.get(actions).ravel()
            return [metrics]
        if not self._calls:
            (training, groups), metrics = program(programs.learn, self._layout, donate=True)(
                *inputs
            )
        else:
            (training, groups), prepared, metrics = program(
                programs.prepare, self._layout, donate=True
            )(*inputs)
            state = training.learner
            for part, (_, calls) in enumerate(self._learner.parts()):
                for call in self._calls[:calls]:
                    update = program(programs.update_part, part, donate=True)
                    state, latest = update(state, self._constants.learner, prepared, call)
                    history.append(jax.block_until_ready(latest))  # another wave's turn
            training = training._replace(learner=state)
        self._training = training
        for group, device in zip(self._groups, groups, strict=True):
            group.device = device
        self._act(packets)
        return [metrics, *history]

    @functools.cached_property
    def _fused(self) -> Callable | None:
        if self._rollout == 1 and not self._calls and self._learner.fuses_steps:
            return self._population.program(programs.learn_and_act, self._layout, donate=True)
        return None

    def evaluate(self) -> Evaluation:
        policies = self._learner.policies(self._training.learner)
        played = [
            evaluate(self.members, [(policy, self._population.get(params))], repeat=self._repeat)
            for policy, params in policies
        ]
        return Evaluation(*join(played))

    def export(self) -> list[Agent]:
        (policy, params), *others = self._learner.policies(self._training.learner)
        return [] if others else Agent.split(policy, self._population.get(params), self.members[0])

    def state(self) -> Tree:
        groups, get = self._groups, self._population.get
        # Member-major over all groups, so that the snapshot suits any grouping.
        snapshots = [np.array(group.envs.snapshot(), object) for group in groups]
        parts = join([s.reshape(len(self.members), -1) for s in snapshots]).ravel()
        return {
            "steps": np.int64(self.steps),
            **get(self._training)._asdict(),
            "pending": join([get(group.device.pending) for group in groups]),
            "decided": np.True_,
            "running": join([group.by_member(group.counter.running.T) for group in groups]),
            "envs": {
                "opened_at": np.int64(self._opened_at),
                "sizes": np.array(list(map(len, parts)), np.int64),
                "bytes": np.frombuffer(b"".join(parts), np.uint8),
            },
        }

    def restore(self, state: Tree) -> None:
        """Episodes go on where their environments can be restored, and otherwise start afresh."""
        put, saved = self._population.put, state["envs"]
        self.steps, restorable = int(state["steps"]), saved["sizes"].size > 0
        self._training = put(Training(self._learner.resumed(state["learner"]), state["stages"]))
        devices = [group.device for group in self._groups]
        # New seeds, or the resumed run would play the first run's opening episodes again.
        if (at_step := int(saved["opened_at"]) if restorable else self.steps) != self._opened_at:
            self._open(at_step)
        parts = [part.tobytes() for part in np.split(saved["bytes"], saved["sizes"].cumsum()[:-1])]
        decided = restorable and bool(state["decided"])
        observations, firsts = [], []
        for index, (group, device) in enumerate(zip(self._groups, devices, strict=True)):
            own = slice(index * group.shape[1], (index + 1) * group.shape[1])
            pending, running = jax.tree.map(
                operator.itemgetter(np.s_[:, own]), (state["pending"], state["running"])
            )
            clock = np.full(len(self.members), self._clock - (not decided), np.int32)
            group.device = device._replace(pending=put(pending), clock=put(clock))
            group.actions = pending.actions.ravel()
            group.hints = None if pending.hints is None else np.concatenate(pending.hints)
            firsts.append(pending.first.ravel() | (not restorable))
            if restorable:
                snapshot = np.array(parts, object).reshape(len(self.members), -1)[:, own].ravel()
                observations.append(group.envs.restore(snapshot.tolist(), group.counter.add))
                group.counter.flush()
                if not group.counter.running.any():  # a replay has counted for itself
                    group.counter.running = np.concatenate(running).T.copy()
            else:
                observations.append(group.envs.reset())
            group.arrive(observations[-1], firsts[-1])
        if not decided:
            self._act(self._arrive(observations, firsts))

    def close(self) -> None:
        for group in self._groups:
            group.envs.close()
