"""Refusing a member that cannot run, or should not join a folder, before anything is written."""

from contextlib import closing

import jax
import numpy as np

from jaxhint.core import programs
from jaxhint.core.environments import open_environments, spec_of
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member, stack
from jaxhint.core.packets import Packet
from jaxhint.core.stages import Stages
from jaxhint.envs.saved_starts import check_task
from jaxhint.errors import InputError
from jaxhint.methods.collecting import (
    collect,
    initial_policy,
    is_noisy,
    learner_for,
    noise_for,
    users_stages,
)
from jaxhint.methods.language_models import check_has_hint, check_r_can_read
from jaxhint.methods.method import Prerequisite
from jaxhint.methods.registry import method_of
from jaxhint.places import located
from jaxhint.plugins import resolve


def check(member: Member) -> None:
    method, task = method_of(member), member.task
    if method.hint_reward:
        check_has_hint(member)
    if task and task.start:
        check_task(task, member.settings.saved_start)
    for name in member.settings.plugins:
        resolve(name)
    learner = learner_for(member, method)
    if is_noisy(member, method):
        noise_for(member, method, learner)
    users_stages(member)
    method.check(member)
    _check_given_files(member, method.needs)
    initial_policy(member)


def _check_given_files(member: Member, needs: tuple[Prerequisite, ...]) -> None:
    for prerequisite in needs:
        if isinstance(source := prerequisite.source(member), str):
            prerequisite.kind.load(source)
        elif source:
            _check_given_files(source, prerequisite.needs)


def admit(member: Member) -> None:
    method, learner = method_of(member), learner_for(member, method_of(member))
    if member.task and member.task.source == "user":  # it may be over as soon as it starts
        with closing(open_environments([member], np.zeros((1, 1), int))) as envs:
            envs.reset()
    if agent := initial_policy(member):
        with located("initial_policy"):
            agent.check_fit(learner.policy, spec_of(member))
    if method.hint_reward:
        check_r_can_read(member)
    if member.settings.plugins and method.job is collect:
        _trace(member, learner)
    method.admit(member)


def _trace(member: Member, learner: Learner) -> None:
    """Run the user's code on shapes alone, so that its faults show now and not in mid-study."""
    layout = programs.Layout(Packet(spec_of(member), endings=True))

    def one_update(learner: Learner, stages: Stages) -> dict:
        packet = jax.numpy.zeros((learner.envs, layout.packet.size), np.uint8)
        state = programs.initialise(layout, learner, jax.random.PRNGKey(0), [packet])
        key = jax.numpy.zeros(programs.KEY_WORDS, np.uint32)
        constants = programs.Constants(learner, key, jax.numpy.ones(()))
        group = programs.open_group(layout, 0, constants, state, packet)
        changing = programs.Training(state, stages), [group]
        return programs.learn(layout, changing, constants, [packet], None)[1]

    inputs = jax.tree.map(
        lambda x: x[0], stack([member], lambda m: (learner, Stages(users=users_stages(m))))
    )
    if "loss" not in jax.eval_shape(one_update, *inputs):
        raise InputError(
            f"{member.settings.experiment}: the metrics of its update should include `loss`"
        )
