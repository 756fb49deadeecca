"""PeerBC: train an imperfect expert, record its play, and clone it."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxhint.core.collector import Collector
from jaxhint.core.environments import spec_of
from jaxhint.core.job import Metrics, Tree
from jaxhint.core.member import Member, stack
from jaxhint.core.models import Agent
from jaxhint.data.demonstration_files import check_source, read_steps
from jaxhint.data.demonstrations import Demonstrations, is_recorded, recording
from jaxhint.envs.names import bare_name
from jaxhint.errors import InputError
from jaxhint.files import locked
from jaxhint.learners.cloning import Cloning, CloningConfig
from jaxhint.learners.ppo import PPO
from jaxhint.methods.cloning_job import CloningJob, Dagger, record, trace
from jaxhint.methods.collecting import Wave, initial_policy, learner_for
from jaxhint.methods.method import Method, Methods, Prerequisite, Workspace
from jaxhint.places import located
from jaxhint.settings import Settings

# The mean scores of the published experts.
_EXPERT_SCORES = {"Pong-v5": 15.1, "Boxing-v5": 67.5, "Enduro-v5": 150.1, "Freeway-v5": 21.9}
_RECENT_EPISODES = 20
_OF_THE_CLONE = ("noise", "xi", "initial_policy", "optimizer", "auxiliary_losses", "options")


class ExpertJob(Collector):
    """PPO for one member, stopped once its recent episodes reach the target score."""

    def __init__(self, member: Member) -> None:
        super().__init__([member], stack([member], lambda m: PPO.create(m, spec_of(m))))
        self._recent = np.full(_RECENT_EPISODES, np.nan)

    @property
    def finished(self) -> bool:
        target = self.members[0].settings.cloning.expert_score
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
        (agent,), (member,), returns = super().export(), self.members, self.evaluate().returns
        score = {
            "played": member.task.name if member.task else member.game,
            "steps": self.steps,
            "mean_return": returns.mean(),
            "return_std": returns.std(),
        }
        return [Agent(agent.params, agent.about | score)]


def _shared_run(member: Member, name: str, **cloning: object) -> Member:
    """A run with only what the expert and its demonstrations depend on. Seeds share them."""
    config = member.settings.cloning
    score = _EXPERT_SCORES.get(member.game) if config.expert_score is None else config.expert_score
    expert = {"expert_score": score, "expert_steps": config.expert_steps}
    changes = {name: getattr(Settings(), name) for name in _OF_THE_CLONE}
    changes |= {"steps": config.expert_steps, "cloning": CloningConfig.parse(expert | cloning)}
    return Member(name, 0, member.settings.model_copy(update=changes), member.task)


def _expert_source(member: Member) -> Member | str | None:
    config = member.settings.cloning
    return config.expert or (None if config.demonstrations else _shared_run(member, "expert"))


EXPERT = Prerequisite(Agent, _expert_source, lambda runs, _: ExpertJob(*runs))


def _demonstrations(member: Member, workspace: Workspace) -> Demonstrations:
    config, spec = member.settings.cloning, spec_of(member)
    named = {name: getattr(config, name) for name in ("demonstrations", "expert", "episodes")}
    folder = workspace.path(run := _shared_run(member, "demonstrations", **named))
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock"):
        if is_recorded(folder):
            return Demonstrations(folder)
        if config.demonstrations:
            with recording(folder) as recorder:
                for observation, action in read_steps(config.demonstrations, spec):
                    recorder.add(observation, action)
        else:
            expert = workspace.model(EXPERT, member).repeated(1)
            record([run], [folder], [expert], config.episodes, "demonstrations")
    return Demonstrations(folder)


def _clone(wave: Wave, workspace: Workspace, dagger: Dagger | None = None) -> CloningJob:
    methods, members = dict(wave), [member for member, _ in wave]
    learner = stack(members, lambda member: learner_for(member, methods[member]))
    assert isinstance(learner, Cloning)
    initial = list(map(initial_policy, members))
    return CloningJob(members, learner, _demonstrations(members[0], workspace), initial, dagger)


def _clone_in_rounds(wave: Wave, workspace: Workspace) -> CloningJob:
    def folder(member: Member, number: int) -> Path:
        return workspace.path(member) / f"round-{number}"

    return _clone(wave, workspace, Dagger(workspace.model(EXPERT, wave[0][0]), folder))


def _check(member: Member) -> None:
    if isinstance(expert := _expert_source(member), Member):
        PPO.create(expert, spec_of(member))


def _check_dagger(member: Member) -> None:
    _check(member)
    if _expert_source(member) is None:
        raise InputError(
            "DAgger asks an expert for labels: give cloning.expert with the demonstrations"
        )


def _admit(member: Member) -> None:
    config, spec = member.settings.cloning, spec_of(member)
    if member.settings.plugins:
        trace(member)
    if config.demonstrations:
        check_source(config.demonstrations, member.game, spec, config.lossy_frames)
    if config.expert:
        expert = Agent.load(config.expert)
        with located("cloning.expert"):
            if bare_name(game := expert.about["game"] or member.game) != bare_name(member.game):
                raise InputError(f"it plays {game}, not {member.game}")
            expert.check_fit(expert.policy.clone(num_actions=spec.num_actions), spec)


_BC = Method(
    Cloning,
    _clone,
    reads=("noise",),
    needs=(EXPERT,),
    shared_by_a_wave=lambda member: (member.task, _expert_source(member)),  # its demonstrations
    check=_check,
    admit=_admit,
)
_DAGGER = dataclasses.replace(_BC, job=_clone_in_rounds, check=_check_dagger)
METHODS: Methods = {
    "bc": _BC,
    "peer-bc": dataclasses.replace(_BC, reads=("noise", "xi"), peer="loss"),
    "dagger": _DAGGER,
    "peer-dagger": dataclasses.replace(_DAGGER, reads=("noise", "xi"), peer="loss"),
}
