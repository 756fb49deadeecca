"""Hints that guide Q(λ) and leave its reward alone."""

import dataclasses

from jaxhint.core.environments import atari_game
from jaxhint.core.member import Member
from jaxhint.learners.guided import GuidedQLambda
from jaxhint.learners.q_lambda import QLambda
from jaxhint.methods.collecting import collect
from jaxhint.methods.following import check_follower_can_read, follower_of
from jaxhint.methods.language_models import CLASSIFIER, check_r_can_read
from jaxhint.methods.method import Method, Methods, Workspace


def _guide(member: Member) -> str | None:
    settings = member.settings
    # The follower's skill helps whatever it is told, so the control with no hint keeps it.
    if not (settings.replay.hint_share and (member.given_hint or settings.hint_from == "none")):
        return None
    if settings.guide == "follower" and follower_of(member).game == atari_game(member):
        return "follower"
    return "classifier" if member.given_hint else None


def _with_the_follower(learner: GuidedQLambda, member: Member, _: Workspace) -> QLambda:
    temperature = member.settings.follower.temperature
    return learner.guided_by(follower_of(member).given(member.given_hint, temperature))


def _with_r(learner: QLambda, member: Member, workspace: Workspace) -> QLambda:
    if not _guide(member):
        return learner
    prior = workspace.model(CLASSIFIER, member).action_prior(member.given_hint)
    share = member.settings.replay.hint_share
    return learner.replace(action_prior=(1 - share) / len(prior) + share * prior)


def _admit(member: Member) -> None:
    if _guide(member):
        check_r_can_read(member)


_IF_R_GUIDES = dataclasses.replace(
    CLASSIFIER, source=lambda m: CLASSIFIER.source(m) if _guide(m) == "classifier" else None
)
_FOLLOWING = Method(
    GuidedQLambda,
    collect,
    adapt=_with_the_follower,
    shared_by_a_wave=lambda member: repr(follower_of(member).network),
    admit=check_follower_can_read,
)
METHODS: Methods = {
    "sparse": Method(QLambda, collect, ("reward_stages",), ignores=("replay.hint_share",)),
    "hinted": Method(
        QLambda,
        collect,
        ("reward_stages", "hint_from", "guide", "follower", "classifier"),
        needs=(_IF_R_GUIDES,),
        adapt=_with_r,
        variant=lambda member: _FOLLOWING if _guide(member) == "follower" else None,
        admit=_admit,
    ),
}
