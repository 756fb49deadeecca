"""What a kind of study tells the sweep runner, and what it may ask of it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from jaxhint.training.job import Exporter, Learner
from jaxhint.training.member import Member
from jaxhint.training.models import Model

M = TypeVar("M", bound=Model)


class Workspace(Protocol):
    def models(
        self,
        kind: type[M],
        members: Sequence[Member],
        build: Callable[[Sequence[Member]], Exporter],
    ) -> list[M]:
        """Each member's model: from the run folder, from the cache, or trained now and kept.

        Equal members share a model, so give them only the settings that it depends on.
        """

    def path(self, member: Member) -> Path:
        """A place in the run folder for data that belongs to this member."""


class Method(NamedTuple):
    """Members of a method differ only in the settings that it `reads`, beyond the common ones.

    Methods with the same `build` can share a population. `check` refuses what cannot run, and
    `admit` what should not join a folder. `prepare` trains what the members build on.
    """

    reads: tuple[str, ...]
    build: Callable[[Sequence[Member], Workspace], Learner]
    check: Callable[[Member], object]
    admit: Callable[[Member], object]
    prepare: Callable[[Sequence[Member], Workspace], object] = lambda members, workspace: None
    pretrained_by_seed: bool = False  # one pre-training for each seed serves all tasks and hints


Recipe = Mapping[str, Method]
