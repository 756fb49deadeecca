"""The follower on tasks: as it is, and as the start of PPO."""

import dataclasses
import functools
from pathlib import Path

from jaxhint.core.member import Member
from jaxhint.core.models import Agent
from jaxhint.envs.base import Spec
from jaxhint.errors import InputError
from jaxhint.files import check_size
from jaxhint.follower.model import SHIPPED, Follower
from jaxhint.learners.ppo import PPO
from jaxhint.methods.collecting import collect
from jaxhint.methods.method import Method, Methods, Workspace
from jaxhint.networks.policy import Policy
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


def _check(member: Member) -> None:
    follower = follower_of(member)
    if member.task is None:
        raise InputError(f"method {member.method!r} needs `tasks` with hints, not `env`")
    if member.task.game != follower.game:
        raise InputError(
            f"task {member.task.name!r} is in {member.task.game}, and the follower knows"
            f" {follower.game}: train one with `jaxhint follower`, and give it as follower.model"
        )
    if member.settings.atari.frame_stack != 1:
        raise InputError("atari.frame_stack: the follower sees one frame at a time")


def _admit(member: Member) -> None:
    if member.task and member.settings.hint_from == "own":
        with located(f"task {member.task.name!r}"):
            follower_of(member).check_readable(member.hint or "")


_TRAINED = Method(
    FollowerPPO,
    collect,
    ("noise", "reward_stages"),
    initial=_following,
    noisy=True,
    check=_check,
    admit=_admit,
)
METHODS: Methods = {
    "follower": dataclasses.replace(
        _TRAINED, reads=(), noisy=False, learns=False, shared_by_a_wave=lambda member: "untrained"
    ),
    "follower-ppo": _TRAINED,
}
