"""Checks and options that several recipes share."""

import functools
from typing import Any

import jax
import numpy as np

from jaxhint.envs.pool import check_env
from jaxhint.envs.saved_starts import check_task
from jaxhint.networks.policy import Policy
from jaxhint.places import located
from jaxhint.plugins import call_plugin
from jaxhint.settings import Network
from jaxhint.training.acting import initialise
from jaxhint.training.episodes import spaces
from jaxhint.training.job import Tree
from jaxhint.training.member import Member
from jaxhint.training.models import Agent
from jaxhint.training.ppo import sequence_length
from jaxhint.training.rewards import Experience, RewardStage, apply_stages


def initial_policy(member: Member) -> Agent | None:
    path = member.settings.initial_policy
    return Agent.load(path) if path else None


def own_stages(member: Member) -> tuple[RewardStage, ...]:
    """The user's stages. Each name is a function from a member to its stage."""
    return tuple(call_plugin(name, member) for name in member.settings.reward_stages)


def check_world(member: Member) -> None:
    if member.settings.env:
        check_env(member.settings.env)
    elif member.task and member.task.start:
        check_task(member.task, member.settings.saved_start)


def check_ppo(member: Member) -> None:
    check_world(member)
    sequence_length(member.settings)
    initial_policy(member)
    own_stages(member)
    if member.settings.network.torso != "auto":
        call_plugin(member.settings.network.torso)


def admit_world(member: Member) -> None:
    """Open its environment once, which shows a task that is over as soon as it starts."""
    if member.task and member.task.source == "user":
        spaces(member)


def admit_policy(member: Member, network: Network | None = None) -> None:
    """Trace its network and its own stages, whose faults would otherwise show in mid-study."""
    admit_world(member)
    settings = member.settings
    if not (settings.initial_policy or settings.plugins):
        return
    example, num_actions = spaces(member)
    params = parameter_shapes(Policy(network or settings.network, num_actions), example)
    if agent := initial_policy(member):
        with located("initial_policy"):
            agent.check_fit(params)
    admit_stages(member, (settings.ppo.rollout, settings.ppo.envs))


def admit_stages(member: Member, shape: tuple[int, int]) -> None:
    if member.settings.reward_stages:
        example, _ = spaces(member)
        like: Any = jax.ShapeDtypeStruct
        observations = like((*shape, *example.shape), example.dtype)
        experience = Experience(observations, like(shape, np.int32), like(shape, bool))
        inputs = jax.random.PRNGKey(0), like(shape, np.float32), experience
        jax.eval_shape(apply_stages, own_stages(member), *inputs)


def parameter_shapes(policy: Policy, example: np.ndarray) -> Tree:
    return jax.eval_shape(
        functools.partial(initialise, policy), jax.random.PRNGKey(0), example, None
    )
