"""Hints that steer Q(λ)'s exploration and leave its reward alone."""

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
    if not (member.given_hint and settings.replay.hint_share):
        return None
    knows_the_game = settings.guide == "follower" and follower_of(member).game == atari_game(member)
    return "follower" if knows_the_game else "classifier"


def _guided(learner: QLambda, member: Member, workspace: Workspace) -> QLambda:
    hint, settings = member.given_hint or "", member.settings
    if (guide := _guide(member)) == "follower":
        agent = follower_of(member).given(hint, settings.follower.temperature)
        return GuidedQLambda(**vars(learner), guide=agent.policy, guide_params=agent.params)
    if guide == "classifier":
        prior = workspace.model(CLASSIFIER, member).action_prior(hint)
        share = settings.replay.hint_share
        return learner.replace(action_prior=(1 - share) / len(prior) + share * prior)
    return learner


def _admit(member: Member) -> None:
    if guide := _guide(member):
        (check_follower_can_read if guide == "follower" else check_r_can_read)(member)


_IF_R_GUIDES = dataclasses.replace(
    CLASSIFIER, source=lambda m: CLASSIFIER.source(m) if _guide(m) == "classifier" else None
)
METHODS: Methods = {
    "sparse": Method(
        QLambda,
        collect,
        ("reward_stages",),
        ignores=("replay.hint_share",),
        shared_by_a_wave=lambda member: False,
    ),
    "hinted": Method(
        QLambda,
        collect,
        ("reward_stages", "hint_from", "guide", "follower", "classifier"),
        needs=(_IF_R_GUIDES,),
        adapt=_guided,
        shared_by_a_wave=lambda member: _guide(member) == "follower",
        admit=_admit,
    ),
}
