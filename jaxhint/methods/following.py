"""Policies that read a hint: the follower, as it is and as the start of PPO, and BabyAI's."""

import dataclasses
import functools
from pathlib import Path

from jaxhint.core.environments import atari_game, spec_of
from jaxhint.core.member import Member
from jaxhint.core.models import Agent
from jaxhint.envs.ale import ACTION_NAMES
from jaxhint.envs.base import Spec
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.missions import has_missions
from jaxhint.errors import InputError
from jaxhint.files import check_size
from jaxhint.follower.model import SHIPPED, Follower
from jaxhint.language.settings import split_hints
from jaxhint.learners.ppo import PPO
from jaxhint.methods.collecting import collect
from jaxhint.methods.language_models import check_has_hint, place_of
from jaxhint.methods.method import Method, Methods, Workspace
from jaxhint.networks.policy import Policy
from jaxhint.networks.walkthrough import Walkthrough
from jaxhint.places import located


def follower_of(member: Member) -> Follower:
    check_size(path := Path(member.settings.follower.model or SHIPPED), limit_mb=4096)
    return _load(path, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=2)
def _load(path: Path, _modified: int) -> Follower:
    return Follower.load(path)


class FollowerPPO(PPO):
    """PPO with the follower's own network."""

    reads = ("follower", "hint_from")

    @classmethod
    def make_policy(cls, member: Member, spec: Spec) -> Policy:
        return Policy(follower_of(member).network, spec.num_actions)


def _following(member: Member, _: Workspace) -> Agent:
    return follower_of(member).given(member.given_hint, member.settings.follower.temperature)


class WalkthroughPPO(FollowerPPO):
    """It never learns, since its place in the list is no differentiable thing."""

    @classmethod
    def make_policy(cls, member: Member, spec: Spec) -> Policy:
        return Walkthrough(follower_of(member).network, spec.num_actions)


def _walking_through(member: Member, _: Workspace) -> Agent:
    settings = member.settings
    rooms = list(map(split_hints, settings.walkthrough.rooms))
    if settings.hint_from != "own":
        hints = [hint * (settings.hint_from == "other") for room in rooms for hint in room]
        shuffled = iter(member.rng("other hint").permutation(hints).tolist())
        rooms = [[next(shuffled) for _ in room] for room in rooms]
    return follower_of(member).walking_through(rooms, settings.follower.temperature)


def _check_walkthrough(member: Member) -> None:
    _check_game(member)
    if atari_game(member) != MONTEZUMA or member.settings.atari.episodic_life:
        raise InputError(f"a walkthrough needs {MONTEZUMA}, and atari.episodic_life=false")
    if not member.settings.walkthrough.rooms:
        raise InputError("walkthrough.rooms: give the hints of one or more rooms")
    with located("walkthrough.rooms"):
        for room in member.settings.walkthrough.rooms:
            for hint in split_hints(room):
                follower_of(member).check_readable(hint)


def _check_game(member: Member) -> None:
    if (game := atari_game(member)) != (known := follower_of(member).game):
        raise InputError(
            f"the follower knows {known}, not {game or member.game}: train one with"
            " `jaxhint follower`, and give it as follower.model"
        )
    if member.settings.atari.frame_stack != 1:
        raise InputError("atari.frame_stack: the follower sees one frame at a time")
    if spec_of(member).num_actions != len(ACTION_NAMES):
        raise InputError("the follower has all 18 actions: set atari.full_action_space=true")


def _check(member: Member) -> None:
    check_has_hint(member)
    _check_game(member)


def check_follower_can_read(member: Member) -> None:
    if member.settings.hint_from == "own":
        with located(place_of(member)):
            follower_of(member).check_readable(member.hint or "")


def _check_missions(member: Member) -> None:
    if not has_missions(spec_of(member)):
        raise InputError(f"method 'missions' needs a BabyAI or MiniGrid `env`, not {member.game}")


_TRAINED = Method(
    FollowerPPO,
    collect,
    ("noise", "reward_stages"),
    initial=_following,
    noisy=True,
    check=_check,
    admit=check_follower_can_read,
)
METHODS: Methods = {
    "follower": dataclasses.replace(
        _TRAINED, reads=(), noisy=False, learns=False, shared_by_a_wave=lambda member: "untrained"
    ),
    "follower-ppo": _TRAINED,
    "walkthrough": Method(
        WalkthroughPPO,
        collect,
        ("walkthrough",),
        initial=_walking_through,
        learns=False,
        check=_check_walkthrough,
    ),
    "missions": Method(PPO, collect, ("reward_stages", "hint_from"), check=_check_missions),
}
