"""PeerBC: train an imperfect expert, record its play, and clone it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxhint.data.demonstration_files import check_source, read_steps
from jaxhint.data.demonstrations import Demonstrations, is_recorded, recording
from jaxhint.envs.names import bare_name
from jaxhint.errors import InputError
from jaxhint.experiments.common import admit_policy, check_ppo, initial_policy, parameter_shapes
from jaxhint.experiments.recipe import Method, Recipe, Workspace
from jaxhint.files import locked
from jaxhint.places import located
from jaxhint.settings import Cloning, Settings
from jaxhint.training.cloning import CloningJob, Dagger, record
from jaxhint.training.episodes import spaces
from jaxhint.training.job import Metrics, Tree
from jaxhint.training.member import Member
from jaxhint.training.models import Agent
from jaxhint.training.ppo import PPOJob

# The mean scores of the published experts.
_EXPERT_SCORES = {"Pong-v5": 15.1, "Boxing-v5": 67.5, "Enduro-v5": 150.1, "Freeway-v5": 21.9}
_RECENT_EPISODES = 20


class ExpertJob(PPOJob):
    """PPO for one member, stopped once its recent episodes reach the target score."""

    def __init__(self, member: Member) -> None:
        super().__init__([member])
        self._recent = np.full(_RECENT_EPISODES, np.nan)

    @property
    def finished(self) -> bool:
        target = self.settings.cloning.expert_score
        return super().finished or (target is not None and self._recent.mean() >= target)

    def advance(self) -> Metrics:
        metrics = super().advance()
        episodes = int(metrics["episodes"][0])
        scores = np.repeat(metrics["return_sum"] / max(episodes, 1), episodes)
        self._recent = np.append(self._recent, scores)[-_RECENT_EPISODES:]
        return metrics

    def state(self) -> Tree:
        return super().state() | {"recent": self._recent}

    def restore(self, state: Tree) -> None:
        super().restore(state)
        self._recent = state["recent"]

    def export(self) -> list[Agent]:
        (agent,), returns = super().export(), self.evaluate().returns
        played = self.members[0].task.name if self.members[0].task else self.settings.env
        score = {
            "played": played,
            "steps": self.steps,
            "mean_return": returns.mean(),
            "return_std": returns.std(),
        }
        return [Agent(agent.params, agent.about | score)]


def _teacher(member: Member, method: str, **cloning: object) -> Member:
    """A stand-in with only what the expert and its demonstrations depend on. Seeds share them."""
    own = member.settings.cloning
    score = (
        _EXPERT_SCORES.get(member.settings.env or "")
        if own.expert_score is None
        else own.expert_score
    )
    changes = {name: getattr(Settings(), name) for name in ("noise", "xi", "initial_policy")}
    changes |= {
        "steps": own.expert_steps,
        "cloning": Cloning.parse(
            {"expert_score": score, "expert_steps": own.expert_steps, **cloning}
        ),
    }
    return Member(method, 0, member.settings.model_copy(update=changes), member.task)


def _expert(member: Member, workspace: Workspace) -> Agent:
    if path := member.settings.cloning.expert:
        return Agent.load(path)
    return workspace.models(Agent, [_teacher(member, "expert")], lambda m: ExpertJob(*m))[0]


def _demonstrations(member: Member, workspace: Workspace) -> Demonstrations:
    own = member.settings.cloning
    named = {name: getattr(own, name) for name in ("demonstrations", "expert", "episodes")}
    teacher = _teacher(member, "demonstrations", **named)
    folder = workspace.path(teacher)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock"):
        if is_recorded(folder):
            return Demonstrations(folder)
        if own.demonstrations:
            with recording(folder) as recorder:
                for observation, action in read_steps(own.demonstrations, *spaces(member)):
                    recorder.add(observation, action)
        else:
            record([teacher], [folder], _expert(member, workspace), own.episodes, "demonstrations")
    return Demonstrations(folder)


def _prepare(members: Sequence[Member], workspace: Workspace) -> None:
    for member in {(m.settings, m.task): m for m in members}.values():
        if not member.settings.cloning.demonstrations:
            _expert(member, workspace)
        _demonstrations(member, workspace)


def _build_bc(
    members: Sequence[Member], workspace: Workspace, dagger: Dagger | None = None
) -> CloningJob:
    xi = np.array([m.settings.xi if m.method.startswith("peer") else 0 for m in members])
    demonstrations = _demonstrations(members[0], workspace)
    initial = list(map(initial_policy, members))
    return CloningJob(members, demonstrations, spaces(members[0])[1], xi, initial, dagger)


def _build_dagger(members: Sequence[Member], workspace: Workspace) -> CloningJob:
    def folder(member: Member, number: int) -> Path:
        return workspace.path(member) / f"round-{number}"

    return _build_bc(members, workspace, Dagger(_expert(members[0], workspace), folder))


def _check(member: Member) -> None:
    check_ppo(member)
    own = member.settings.cloning
    if own.expert:
        Agent.load(own.expert)
    elif own.demonstrations and member.method.endswith("dagger"):
        raise InputError(
            "DAgger asks an expert for labels: give cloning.expert with the demonstrations"
        )


def _admit(member: Member) -> None:
    own = member.settings.cloning
    admit_policy(member, member.settings.network.model_copy(update={"gru": 0}))
    if own.demonstrations:
        check_source(own.demonstrations, member.game, *spaces(member), own.lossy_frames)
    if own.expert:
        expert, (example, num_actions) = Agent.load(own.expert), spaces(member)
        with located("cloning.expert"):
            if bare_name(game := expert.about["game"] or member.game) != bare_name(member.game):
                raise InputError(f"it plays {game}, not {member.game}")
            policy = expert.policy.clone(num_actions=num_actions)
            expert.check_fit(parameter_shapes(policy, example))


_BC = ("network", "ppo", "cloning", "noise", "initial_policy")
METHODS: Recipe = {
    "bc": Method(_BC, _build_bc, _check, _admit, _prepare),
    "peer-bc": Method((*_BC, "xi"), _build_bc, _check, _admit, _prepare),
    "dagger": Method(_BC, _build_dagger, _check, _admit, _prepare),
    "peer-dagger": Method((*_BC, "xi"), _build_dagger, _check, _admit, _prepare),
}
