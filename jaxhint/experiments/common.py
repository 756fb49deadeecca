"""Checks and options that several recipes share."""

from jaxhint.envs.saved_starts import check_task
from jaxhint.plugins import call_plugin
from jaxhint.training.member import Member
from jaxhint.training.models import Agent
from jaxhint.training.ppo import sequences
from jaxhint.training.rewards import RewardStage


def initial_policy(member: Member) -> Agent | None:
    path = member.settings.initial_policy
    return Agent.load(path) if path else None


def own_stages(member: Member) -> tuple[RewardStage, ...]:
    """The user's stages. Each name is a function from a member to its stage."""
    return tuple(call_plugin(name, member) for name in member.settings.reward_stages)


def check_world(member: Member) -> None:
    if member.settings.env:
        from jaxhint.envs.pool import check_env

        check_env(member.settings.env)
    elif member.task and member.task.start:
        check_task(member.task, member.settings.saved_start)


def check_ppo(member: Member) -> None:
    check_world(member)
    sequences(member.settings)
    initial_policy(member)
    own_stages(member)
    if member.settings.network.torso != "auto":
        call_plugin(member.settings.network.torso)
