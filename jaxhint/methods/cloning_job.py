"""Fitting clones to demonstrations on disk, and DAgger's rounds of recording more."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint.core.environments import spec_of
from jaxhint.core.evaluation import evaluate
from jaxhint.core.groups import EnvironmentGroup
from jaxhint.core.job import Evaluation, Metrics, Tree
from jaxhint.core.member import Member, keys
from jaxhint.core.models import Agent, with_saved_weights
from jaxhint.core.optimizer import Scalars, Weights
from jaxhint.core.population import Population, one_at_a_time
from jaxhint.core.supervised import Fit
from jaxhint.core.trajectory import TimeStep
from jaxhint.data.demonstrations import Demonstrations, recording
from jaxhint.learners.cloning import Batch, Cloning
from jaxhint.networks.policy import Policy


def record(
    members: Sequence[Member],
    folders: Sequence[Path],
    policies: Sequence[tuple[Policy, Tree]],
    episodes: int,
    purpose: str,
) -> None:
    """Save what the last of `policies` would do, on the play of the first."""
    spec, population = spec_of(members[0]), Population(len(members))

    def watch(group: EnvironmentGroup, playing: np.ndarray) -> None:
        seen, labels = population.get(
            (group.device.pending.observations, group.device.pending.extras)
        )
        rows = spec.to_rows(jax.tree.map(np.concatenate, seen))
        for env in np.flatnonzero(playing).tolist():
            recorders[env // group.shape[1]].add(rows[env], labels.flat[env], env)

    with ExitStack() as stack:
        recorders = [stack.enter_context(recording(folder)) for folder in folders]
        evaluate(members, policies, episodes, purpose, watch)


class _Dataset:
    """One member's demonstrations. Its labels are corrupted once, and stay that way."""

    def __init__(self, member: Member) -> None:
        self._member, self._spec = member, spec_of(member)
        self._parts: list[Demonstrations] = []
        self._actions = np.zeros(0, np.int32)

    def add(self, part: Demonstrations) -> None:
        rng, count = self._member.rng("label noise", len(self._parts)), self._spec.num_actions
        swapped = rng.random(len(part)) < self._member.settings.noise
        actions = (part.actions + swapped * rng.integers(1, count, len(part), np.int32)) % count
        self._parts.append(part)
        self._actions = np.concatenate([self._actions, actions])

    def draw(self, update: int) -> Batch:
        rng, size = self._member.rng("batches", update), self._member.settings.cloning.batch
        samples = np.sort(rng.integers(len(self._actions), size=size))
        starts = np.cumsum([0, *map(len, self._parts)])
        shares = zip(
            self._parts,
            np.split(samples, np.searchsorted(samples, starts[1:-1])),
            starts,
            strict=False,
        )
        rows, *more = (part.observations(share - start) for part, share, start in shares)
        rows = np.concatenate([rows, *more]) if more else rows
        arrays: Any = (
            np.ones((1, size), bool),
            self._actions[samples],
            rng.integers(2**32, size=2, dtype="u4"),
        )
        return Batch(self._spec.from_rows(rows), *arrays)


class Dagger(NamedTuple):
    expert: Agent
    folder: Callable[[Member, int], Path]  # for a member's play in a round


@one_at_a_time
def _initialise(learner: Cloning, key: Array) -> Weights:
    return learner.init(key, TimeStep(learner.setup.spec.example(1), *[None] * 3))  # type: ignore[arg-type]


def _fit(
    state: Weights, learner: Cloning, batch: Batch, progress: Array
) -> tuple[Weights, Scalars]:
    return learner.fit(state, batch, progress)


def trace(member: Member) -> None:
    """Run a user's torso, losses and optimiser on shapes alone, so that their faults show now."""
    spec, size = spec_of(member), member.settings.cloning.batch

    def one_update(learner: Cloning, key: Array) -> tuple[Weights, Scalars]:
        batch = Batch(spec.example(size), jnp.ones((1, size), bool), jnp.zeros(size, int), key)
        return learner.fit(_initialise(learner, key), batch, jnp.zeros(()))

    jax.eval_shape(one_update, Cloning.create(member, spec), np.zeros(2, np.uint32))


class CloningJob(Fit):
    """With `dagger`, each later round opens with the clones' own play, labelled by the expert."""

    def __init__(
        self,
        members: Sequence[Member],
        learner: Cloning,
        demonstrations: Demonstrations,
        initial: Sequence[Agent | None] = (),
        dagger: Dagger | None = None,
    ) -> None:
        self._members, self._policy, self._dagger, self._round = members, learner.policy, dagger, 0
        self._config = config = members[0].settings.cloning
        self._datasets = list(map(_Dataset, members))
        for dataset in self._datasets:
            dataset.add(demonstrations)
        population = Population(len(members), config.batch)
        learner = population.put(learner)
        weights = population.program(_initialise)(learner, population.put(keys(members, "weights")))
        if any(initial):
            params = with_saved_weights(population.get(weights.params), initial)
            weights = weights._replace(params=population.put(params))
        fit = population.program(_fit, donate=True)
        super().__init__(
            population,
            weights,
            update=lambda state, *inputs: fit(state, learner, *inputs),
            draw=self._batches,
            updates=math.ceil(members[0].settings.steps / config.batch),
            batch=config.batch,
        )

    def _batches(self, update: int) -> Batch:
        batches = (dataset.draw(update) for dataset in self._datasets)
        return jax.tree.map(lambda *x: np.stack(x) if len(x) > 1 else x[0][None], *batches)

    def _clones(self) -> tuple[Policy, Tree]:
        return self._policy, self.population.get(self.weights.params)

    def advance(self) -> Metrics:
        config, members = self._config, self._members
        if self._dagger and self._round < self.update * config.rounds // self.updates:
            folders = [self._dagger.folder(member, self._round + 1) for member in members]
            policies = self._clones(), self._dagger.expert.repeated(len(members))
            record(
                members,
                folders,
                policies,
                math.ceil(config.episodes / config.rounds),
                f"round {self._round}",
            )
            self._add_round()
        return super().advance()

    def _add_round(self) -> None:
        assert self._dagger is not None
        self._round += 1
        for member, dataset in zip(self._members, self._datasets, strict=True):
            dataset.add(Demonstrations(self._dagger.folder(member, self._round)))

    def state(self) -> Tree:
        return super().state() | {"round": np.int64(self._round)}

    def restore(self, state: Tree) -> None:
        super().restore(state)
        for _ in range(state["round"]):
            self._add_round()

    def evaluate(self) -> Evaluation:
        return evaluate(self._members, [self._clones()])

    def export(self) -> list[Agent]:
        return Agent.split(*self._clones(), self._members[0])
