"""Estimates of the memory that training takes, a little above the peaks of real runs."""

from collections.abc import Sequence

import numpy as np

from jaxhint.core.environments import spec_of
from jaxhint.core.evaluation import EVALUATION_ENVS
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member
from jaxhint.files import MEGABYTE
from jaxhint.machine import cores
from jaxhint.methods.registry import method_of, read_by
from jaxhint.networks.classifier import WIDTH

BASE_BYTES = 650 * MEGABYTE  # a process with JAX and its compiled programs
_EMULATOR, _SMALL_ENVIRONMENT, _WORKER = 2 * MEGABYTE, 2**13, 70 * MEGABYTE
_ROW_OF_METRICS = 400


def wave_bytes(wave: Sequence[Member], learner: type[Learner] | None = None) -> int:
    first = wave[0]
    workers = cores() * _WORKER if first.task and first.task.start is not None else 0
    return len(wave) * member_bytes(first, learner) + workers


def pretraining_bytes(member: Member) -> int:
    """What H, R or recording an expert take first. The allocator keeps that memory."""
    table, sees_images = read_by(member.method, member.settings), spec_of(member).kind != "vector"
    classifier = (
        200 * MEGABYTE + 400 * table["classifier.pairs"] if "classifier.pairs" in table else 0
    )
    decoder = 400 * MEGABYTE * ("decoder.updates" in table)
    return classifier + decoder + 4 * MEGABYTE * table.get("cloning.episodes", 0) * sees_images


def member_bytes(member: Member, kind: type[Learner] | None = None) -> int:
    """`kind` is the learner of a run that has no method."""
    spec, steps = spec_of(member), member.settings.steps
    learner = (kind or method_of(member).learner).create(member, spec)
    samples, images = learner.envs * learner.rollout, spec.kind != "vector"
    observation = sum(np.asarray(part).nbytes for part in spec.split(spec.example()))
    # A rollout's observations, their copy in the update and the final ones; hints and carries.
    trajectory = samples * (
        3 * observation + 256 + 32 * WIDTH * images + 16 * learner.policy.network.gru
    )
    environments = (learner.envs + EVALUATION_ENVS) * (_EMULATOR if images else _SMALL_ENVIRONMENT)
    history = _ROW_OF_METRICS * steps // (samples * learner.updates_per_row) + 6 * steps * (
        not images
    )
    return 2**18 + learner.memory() + trajectory + environments + history
