"""Behavioural cloning and DAgger, plain or with the peer loss."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint.data.demonstrations import Demonstrations, recording
from jaxhint.envs.base import Environments, Step
from jaxhint.losses import corrupt, exact_peer_bc_loss, peer_bc_loss, symmetric_confusion
from jaxhint.networks.policy import Observations, Policy
from jaxhint.training.acting import Actor, evaluate_policy, initial_params
from jaxhint.training.episodes import Act, evaluate
from jaxhint.training.job import Evaluation, Metrics, Tree
from jaxhint.training.member import Member, keys
from jaxhint.training.models import Agent, load_weights
from jaxhint.training.population import ObservationSet
from jaxhint.training.supervised import Fit


class Lesson(NamedTuple):
    observations: Observations  # T·E of them
    first: Any  # [T, E]
    actions: Any  # [T·E]
    xi: Any  # []
    key: Any


def _logits(policy: Policy, params: Tree, lesson: Lesson) -> Array:
    carry = jnp.zeros((lesson.first.shape[1], policy.network.gru))
    _, logits, _ = policy.unroll(params, carry, lesson.observations, lesson.first)
    return logits.reshape(-1, policy.num_actions)


def sampled_loss(policy: Policy, params: Tree, lesson: Lesson) -> tuple[Array, dict[str, Array]]:
    loss = peer_bc_loss(lesson.key, _logits(policy, params, lesson), lesson.actions, lesson.xi)
    return loss, {"loss": loss}


def exact_loss(policy: Policy, params: Tree, lesson: Lesson) -> tuple[Array, dict[str, Array]]:
    loss = exact_peer_bc_loss(_logits(policy, params, lesson), lesson.actions, lesson.xi)
    return loss, {"loss": loss}


def record(
    members: Sequence[Member],
    folders: Sequence[Path],
    expert: Agent,
    episodes: int,
    purpose: str,
    driver: tuple[Policy, Tree] | None = None,
) -> None:
    """Save the expert's sampled actions on its own play, or, for DAgger, on the `driver`'s."""
    labels, expert_params = np.zeros(0, int), expert.repeated(len(members))

    def make_act(count: int) -> Act:
        label = Actor(expert.policy, keys(members, f"{purpose} labels"), count).bound_to(
            expert_params
        )
        drive = driver and Actor(driver[0], keys(members, f"{purpose} play"), count).bound_to(
            driver[1]
        )

        def act(observation: np.ndarray, first: np.ndarray) -> np.ndarray:
            nonlocal labels
            labels = label(observation, first)
            return drive(observation, first) if drive else labels

        return act

    def watch(_: Environments, observation: np.ndarray, step: Step, playing: np.ndarray) -> None:
        for env in np.flatnonzero(playing).tolist():
            recorders[env * len(members) // len(playing)].add(observation[env], labels[env], env)

    with ExitStack() as stack:
        recorders = [stack.enter_context(recording(folder)) for folder in folders]
        evaluate(members, make_act, episodes, purpose, watch)


class _Textbook:
    """One member's demonstrations. Its labels are corrupted once, and stay that way."""

    def __init__(self, member: Member, num_actions: int) -> None:
        self._member = member
        self._confusion = symmetric_confusion(num_actions, member.settings.noise)
        self._parts: list[Demonstrations] = []
        self._actions = np.zeros(0, np.int32)

    def add(self, part: Demonstrations) -> None:
        actions = part.actions
        if self._member.settings.noise:
            key = keys([self._member], f"label noise {len(self._parts)}")[0]
            # Every new length would be compiled anew, so lengths are rounded up to a power of 2.
            padded = jnp.asarray(np.resize(actions, 1 << len(actions).bit_length()))
            actions = np.asarray(corrupt(key, padded, self._confusion))[: len(actions)]
        self._parts.append(part)
        self._actions = np.concatenate([self._actions, actions])

    def draw(self, update: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = self._member.rng("batches", update)
        samples = np.sort(
            rng.integers(len(self._actions), size=self._member.settings.cloning.batch)
        )
        starts = np.cumsum([0, *map(len, self._parts)])
        shares = np.split(samples, np.searchsorted(samples, starts[1:-1]))
        observations = [
            part.observations(share - start)
            for part, share, start in zip(self._parts, shares, starts, strict=False)
        ]
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        return np.concatenate(observations), self._actions[samples], key


class Dagger(NamedTuple):
    expert: Agent
    folder: Callable[[Member, int], Path]  # for a member's play in a round


class CloningJob(Fit):
    """`xi` [members] is 0 for plain cloning. With `dagger`, each round after the first opens with
    the clones' own play, labelled by the expert."""

    def __init__(
        self,
        members: Sequence[Member],
        demonstrations: Demonstrations,
        num_actions: int,
        xi: np.ndarray,
        initial: Sequence[Agent | None] = (),
        dagger: Dagger | None = None,
    ) -> None:
        settings, cloning = members[0].settings, members[0].settings.cloning
        self._members, self._dagger, self._round = members, dagger, 0
        self._xi, self._example = xi.astype(np.float32), demonstrations.example
        # Batches are single steps, which leave a GRU nothing to remember.
        self.policy = Policy(settings.network.model_copy(update={"gru": 0}), num_actions)
        self._textbooks = [_Textbook(member, num_actions) for member in members]
        for textbook in self._textbooks:
            textbook.add(demonstrations)
        super().__init__(
            self.policy,
            exact_loss if cloning.peer == "exact" else sampled_loss,
            load_weights(initial_params(self.policy, members, demonstrations.example), initial),
            np.array([member.settings.cloning.learning_rate for member in members]),
            self._lesson,
            updates=math.ceil(settings.steps / cloning.batch),
            batch=cloning.batch,
        )

    def _lesson(self, update: int) -> Lesson:
        drawn = zip(*(textbook.draw(update) for textbook in self._textbooks), strict=True)
        observations, actions, key = map(np.stack, drawn)
        seen = ObservationSet(observations, self.policy.convolves).all()
        return Lesson(seen, np.ones_like(actions[:, None], bool), actions, self._xi, key)

    def advance(self) -> Metrics:
        cloning = self._members[0].settings.cloning
        if self._dagger and self._round < self.update * cloning.rounds // self.updates:
            folders = [self._dagger.folder(member, self._round + 1) for member in self._members]
            episodes, clones = (
                math.ceil(cloning.episodes / cloning.rounds),
                (self.policy, self.weights.params),
            )
            record(
                self._members,
                folders,
                self._dagger.expert,
                episodes,
                f"round {self._round}",
                clones,
            )
            self._add_round()
        return super().advance()

    def _add_round(self) -> None:
        assert self._dagger is not None
        self._round += 1
        for member, textbook in zip(self._members, self._textbooks, strict=True):
            textbook.add(Demonstrations(self._dagger.folder(member, self._round)))

    def state(self) -> Tree:
        return super().state() | {"round": np.int64(self._round)}

    def restore(self, state: Tree) -> None:
        super().restore(state)
        for _ in range(state["round"]):
            self._add_round()

    def evaluate(self) -> Evaluation:
        return evaluate_policy(self.policy, self.weights.params, self._members)

    def export(self) -> list[Agent]:
        return Agent.split(self.policy, self.weights.params, self._members[0], self._example)
