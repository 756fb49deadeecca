"""The recipe behind `learn45-best`: Q(λ) from replay, with exploration that a hint may steer."""

from collections.abc import Sequence

import numpy as np

from jaxhint.errors import InputError
from jaxhint.experiments.common import admit_world, check_world
from jaxhint.experiments.hints import admit_hint, classifier
from jaxhint.experiments.recipe import Method, Recipe, Workspace
from jaxhint.networks.classifier import NUM_ACTIONS
from jaxhint.settings import Replay
from jaxhint.training.member import Member
from jaxhint.training.models import Classifier
from jaxhint.training.q_lambda import QLambdaJob


def _prepare(members: Sequence[Member], workspace: Workspace) -> None:
    for settings in dict.fromkeys(m.settings for m in members if m.method == "hinted"):
        classifier(settings, workspace)


def _build(members: Sequence[Member], workspace: Workspace) -> QLambdaJob:
    def habit(member: Member) -> np.ndarray:
        uniform = np.full(NUM_ACTIONS, 1 / NUM_ACTIONS)
        if member.method == "sparse":
            return uniform
        share, judge = member.settings.replay.hint_share, classifier(member.settings, workspace)
        return (1 - share) * uniform + share * judge.habit(member.hint or "")

    return QLambdaJob(members, habit)


def _check(member: Member) -> None:
    settings, own = member.settings, member.settings.replay
    if member.task is None or member.task.start is None:
        raise InputError("experiment=replay needs `tasks` that each have a `start`")
    check_world(member)
    if own.horizon <= (idle := settings.saved_start.idle_steps[1]):
        raise InputError(f"replay.horizon: up to {idle} idle steps count towards it; give more")
    if own.capacity <= own.length:
        raise InputError(f"replay.capacity: should be more than replay.length, {own.length}")
    if settings.classifier.model:
        Classifier.load(settings.classifier.model)


def _admit_hinted(member: Member) -> None:
    admit_world(member)
    admit_hint(member)


_SPARSE = tuple(f"replay.{name}" for name in Replay.model_fields if name != "hint_share")
METHODS: Recipe = {
    "sparse": Method(_SPARSE, _build, _check, admit_world, _prepare),
    "hinted": Method(("replay", "classifier"), _build, _check, _admit_hinted, _prepare),
}
