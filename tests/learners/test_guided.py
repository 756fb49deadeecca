"""The follower as an option of Q(λ)."""

import chex
import jax
import numpy as np
import pytest

import jaxhint
from jaxhint.core.member import Member
from jaxhint.core.trajectory import TimeStep, Trajectory
from jaxhint.envs.tasks import Task
from jaxhint.methods.collecting import learner_for
from jaxhint.methods.registry import method_of
from jaxhint.settings import Settings

FRAMES = np.random.default_rng(0).integers(256, size=(4, 2, 1, 84, 84), dtype=np.uint8)
FOLLOW = 18


@pytest.fixture(scope="module")
def learner():
    settings = Settings(experiment="replay", replay={"envs": 2, "hidden": (), "capacity": 16})
    task = Task("any", "montezuma_revenge", ("go left",), None, b"")
    member = Member("hinted", 0, settings, task, "go left")
    return method_of(member).adapt(learner_for(member, method_of(member)), member, None)


def test_a_decision_ends_with_its_episode(learner):
    """One environment wins at once, and is then cut short in its next episode."""
    won, cut = np.array([[1, 0], [0, 0], [0, 0]]), np.array([[0, 0], [0, 0], [1, 1]])
    fields = dict.fromkeys(Trajectory.__dataclass_fields__) | {
        "observations": FRAMES[:3],
        "actions": np.full((3, 2), 5),
        "rewards": np.ones((3, 2)),
        "true_rewards": won,
        "terminated": won > 0,
        "truncated": cut > 0,
        "extras": (np.full((3, 2), FOLLOW), np.zeros((3, 2, 1))),
    }
    step = learner.decision(jax.tree.map(jax.numpy.asarray, Trajectory(**fields)))
    assert (step.actions.tolist(), step.rewards.tolist()) == ([FOLLOW] * 2, [1, 3])
    assert step.reached.tolist() == step.terminated.tolist() == [True, False]
    assert step.truncated.tolist() == [False, True]


def test_the_saved_policy_holds_its_choice_and_follows_at_every_step(learner):
    first = jax.numpy.ones((1, 2), bool)
    state = learner.init(jax.random.key(0), TimeStep(FRAMES[0], first[0], None, 0))
    ((policy, params),) = learner.policies(state)
    heads, unroll = params["params"]["chooser"]["params"]["Dense_0"], jax.jit(policy.unroll)
    guide, memory, carry = jaxhint.load_follower().given("go left"), None, policy.initial_carry(2)
    for t, preferred in enumerate([FOLLOW, 7, 7, 7]):
        heads["bias"] = np.eye(20, dtype="f4")[1 + preferred]
        carry, (logits,), _ = unroll(params, carry, FRAMES[t], first & (t == 0))
        followed, memory = guide(FRAMES[t], memory)
        if t < 3:
            np.testing.assert_allclose(logits, followed, atol=1e-2)
    assert jax.nn.softmax(logits)[:, 7].tolist() == [1, 1]


def test_the_control_with_no_hint_keeps_the_follower():
    settings = Settings(experiment="replay", hint_from="none")
    member = Member("hinted", 0, settings, Task("any", "montezuma_revenge", (), None, b""))
    control = method_of(member).adapt(learner_for(member, method_of(member)), member, None)
    chex.assert_trees_all_equal(control.guide, jaxhint.load_follower().given(None).params)
