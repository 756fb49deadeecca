"""PeerRL: PPO or DQN on rewards that are flipped at random, with and without remedies."""

from collections.abc import Sequence

from jaxhint.errors import InputError
from jaxhint.experiments.common import (
    admit_policy,
    admit_stages,
    check_ppo,
    check_world,
    initial_policy,
    own_stages,
)
from jaxhint.experiments.recipe import Method, Recipe, Workspace
from jaxhint.settings import DQN
from jaxhint.training.dqn import DQNJob
from jaxhint.training.member import Member
from jaxhint.training.noisy_rewards import noise_stages, reward_levels
from jaxhint.training.ppo import PPOJob, Variation
from jaxhint.training.rewards import RewardStage


def _build_ppo(members: Sequence[Member], _: Workspace) -> PPOJob:
    clean = all(member.method == "true" for member in members)

    def stages(member: Member) -> tuple[RewardStage, ...]:
        return *(() if clean else noise_stages(member, reward_levels(member))), *own_stages(member)

    return PPOJob(members, Variation(stages, list(map(initial_policy, members))))


def _build_dqn(members: Sequence[Member], _: Workspace) -> DQNJob:
    return DQNJob(members, own_stages)


def _check_ppo(member: Member) -> None:
    check_ppo(member)
    noise_stages(member, reward_levels(member))


def _check_dqn(member: Member) -> None:
    check_world(member)
    if member.sees_frames:
        raise InputError("DQN plays games with vector observations; use experiment=ppo for Atari")
    noise_stages(member, reward_levels(member))


def _admit_dqn(member: Member) -> None:
    admit_stages(member, (1, 1))


_READS = {
    "true": (),
    "noisy": ("noise",),
    "surrogate": ("noise",),
    "surrogate-estimated": ("noise",),
    "peer": ("noise", "xi"),
}
_PPO = ("network", "ppo", "initial_policy", "reward_stages")
_DQN = ("reward_stages", *(f"dqn.{name}" for name in DQN.model_fields if name != "peer"))
PPO_METHODS: Recipe = {
    name: Method((*_PPO, *reads), _build_ppo, _check_ppo, admit_policy)
    for name, reads in _READS.items()
}
DQN_METHODS: Recipe = {
    name: Method(
        (*_DQN, *reads, *["dqn.peer"] * (name == "peer")), _build_dqn, _check_dqn, _admit_dqn
    )
    for name, reads in _READS.items()
}
