"""A method as data, and what it may ask of the sweep."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from jaxhint.core.job import AgentJob, Job
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member
from jaxhint.core.models import Agent, Model


@dataclass(frozen=True)
class Prerequisite:
    """A model that is trained before the members that build on it."""

    kind: type[Model]
    # The run that makes a member's model, the file that it is given in, or None if it needs none.
    # Equal runs share a model, so give them only the settings that it depends on.
    source: Callable[[Member], Member | str | None]
    job: Callable[[Sequence[Member], "Workspace"], Job]
    needs: tuple["Prerequisite", ...] = ()
    learner: type[Learner] | None = None  # if its runs play, and so can share a wave


class Workspace(Protocol):
    def model(self, prerequisite: Prerequisite, member: Member) -> Any:
        """A member's model, which has been trained by now."""

    def path(self, member: Member) -> Path:
        """A place in the run folder for data that belongs to this member."""


@dataclass(frozen=True)
class Method:
    """Members whose methods have the same `learner` and `job` can share a wave."""

    learner: type[Learner]
    job: Callable[[Sequence[tuple[Member, "Method"]], Workspace], AgentJob]
    reads: tuple[str, ...] = ()  # settings, beyond the common ones and its learner's
    ignores: tuple[str, ...] = ()  # those among them that it does not read after all
    needs: tuple[Prerequisite, ...] = ()
    starts_from: Prerequisite | None = None  # one for each seed, which serves all tasks and hints
    noisy: bool = False  # its rewards are corrupted
    surrogate: Literal["known", "estimated"] | None = None  # the confusion matrix that it inverts
    peer: Literal["reward", "potential", "loss"] | None = None  # where ξ applies
    hint_reward: bool = False
    adapt: Callable[[Any, Member, Workspace], Learner] = lambda learner, member, workspace: learner
    initial: Callable[[Member, Workspace], Agent] | None = None  # in place of `initial_policy`
    learns: bool = True
    variant: Callable[[Member], "Method | None"] = lambda member: None  # that stands in for it
    shared_by_a_wave: Callable[[Member], Hashable] = lambda member: None  # beyond static settings
    check: Callable[[Member], object] = lambda member: None  # refuses what cannot run
    admit: Callable[[Member], object] = lambda member: None  # and what should not join a folder

    def xi(self, member: Member, place: str) -> float:
        return member.settings.xi if self.peer == place else 0.0


Methods = Mapping[str, Method]
