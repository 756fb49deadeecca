from contextlib import closing

import jax
import numpy as np
import pytest
from flax import struct

from jaxhint.core.member import Member
from jaxhint.envs.base import Spec
from jaxhint.learners.dqn import DQN, Transitions
from jaxhint.methods import collecting
from jaxhint.methods.registry import job_for, method_of
from jaxhint.settings import Settings


def member(method="true", seed=0, steps=450, env="CartPole-v0", **dqn):
    settings = Settings(
        experiment="dqn", env=env, steps=steps, noise=0.2, xi=0.5, eval_episodes=4, dqn=dqn
    )
    return Member(method, seed, settings)


def replayed(rows):
    return Transitions(*np.split(rows[..., :-3], 2, -1), *np.moveaxis(rows[..., -3:], -1, 0))


def train(members, saved=None):
    """The final state, and each call's metrics."""
    with closing(job_for(members, None)) as job:
        if saved:
            job.restore(saved)
        rows = []
        while not job.finished:
            rows.append(job.advance())
        assert job.steps == members[0].settings.steps
        return job.state(), rows


def population(steps=450, learning_rate=1e-3):
    return [
        member("surrogate-estimated", 1, steps, dueling=True),
        member("peer", 2, steps, learning_rate=learning_rate),
        member("peer", 3, steps, warmup=250),
    ]


@pytest.fixture(scope="module")
def trained():
    return train(population())


def update_by_hand(**dqn):
    """One update of a linear network whose values are the same in every state."""
    online, target = (
        {"params": {"q": {"layer_0": np.float32([[0, 0], [0, left], [0, right]])}}}
        for left, right in ((1, 2), (30, 10))
    )
    states = np.zeros((3, 1), np.float32)
    batch = Transitions(states, states, np.array([0, 1, 1]), np.float32([1, -1, 3]), np.eye(3)[2])
    own = member(gamma=0.5, learning_rate=0.1, target_rate=0.5, hidden=(), **dqn)
    learner = DQN.create(own, Spec((("", (1,), "float32"),), 2), method_of(own).xi(own, "loss"))
    weights, target, metrics = jax.jit(DQN.learn)(
        learner, learner.optimizer.init(online), target, batch
    )
    biases = jax.tree.map(lambda layer: layer[1:, 1] if layer.ndim else layer, (target, weights))
    target, online, count, momentum, _ = jax.tree.leaves(biases)
    return metrics["loss"], online, target, count, momentum


def test_double_q_update_by_hand():
    # The online network picks action 1, which the target values at 10; the last step is terminal.
    loss, online, target, count, _ = update_by_hand(method="noisy")
    assert loss == pytest.approx((5**2 + 2**2 + 1**2) / 6)
    np.testing.assert_allclose([online, target], [[1.1, 2.1], [15.55, 6.05]], rtol=1e-5)
    assert count == 1


def test_peer_reward_by_hand():
    # The peers are 3, 1 and −1.
    loss, _, _, count, _ = update_by_hand(method="peer")
    assert loss == pytest.approx((3.5**2 + 1.5**2 + 1.5**2) / 6)
    assert count == 1


def test_second_step_by_hand():
    loss, online, target, count, momentum = update_by_hand(method="peer", peer="second-step")
    first, second = np.array([-5, -2 - 1]) / 3, -0.5 * np.array([-6.9, -3.9 + 3.1]) / 3
    assert loss == pytest.approx(5)
    assert count == 2
    np.testing.assert_allclose(momentum, 0.09 * first + 0.1 * second, rtol=1e-4)
    np.testing.assert_allclose(target, (online + np.array([15.55, 6.05])) / 2, rtol=1e-5)


def test_metrics_and_warmup(trained):
    state, rows = trained[0]["learner"], trained[1]
    assert len(rows) == 3
    assert state.weights.optimizer.count.tolist() == [440, 440, 200]
    assert (rows[0]["loss"] > 0).tolist() == [True, True, False]
    steps = replayed(state.replay)
    np.testing.assert_array_equal(sum(row["episodes"] for row in rows), steps.terminated.sum(1))
    assert np.mean(steps.rewards[1:] == -1) == pytest.approx(0.2, abs=0.04)


def test_a_member_learns_the_same_alone(trained):
    together, alone = trained[0]["learner"], train(population()[2:])[0]["learner"]
    np.testing.assert_array_equal(alone.replay, together.replay[2:])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b[2:], atol=1e-4), alone, together)


def test_a_diverging_member_harms_no_other(trained):
    state, rows = train(population(learning_rate=1e30))
    assert np.isfinite(rows[-1]["loss"]).tolist() == [True, False, True]
    both = state["learner"], trained[0]["learner"]
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a[::2], b[::2]), *both)


def test_a_restored_job_continues_exactly_and_to_more_steps(trained):
    saved, early_rows = train(population(steps=310))
    state, rows = train(population(), saved)
    jax.tree.map(np.testing.assert_array_equal, state, trained[0])
    episodes = sum(row["episodes"] for row in early_rows + rows)
    np.testing.assert_array_equal(episodes, sum(row["episodes"] for row in trained[1]))


class Doubling(struct.PyTreeNode):
    def __call__(self, key, rewards, experience):
        return self, 2 * rewards


def test_replay_wraps_and_a_time_out_bootstraps_from_its_last_observation(monkeypatch):
    monkeypatch.setattr(collecting, "users_stages", lambda member: (Doubling(),))
    state, rows = train([member(env="MountainCar-v0", steps=210, replay=50, hidden=())])
    steps = replayed(np.roll(state["learner"].replay[0], -10, axis=0))  # 160 to 209
    assert rows[0]["length_sum"] == 200
    assert not steps.terminated.any()
    assert (steps.rewards == -2).all()
    restarts = (steps.next_observations[:-1] != steps.observations[1:]).any(1)
    assert (160 + np.flatnonzero(restarts)).tolist() == [199]


def test_learns_cartpole():
    members = [member(seed=seed, steps=4000, dueling=seed % 2 == 1) for seed in range(3)]
    with closing(job_for(members, None)) as job:
        while not job.finished:
            job.advance()
        returns = job.evaluate().returns
    assert returns.shape == (3, 4)
    assert returns.mean() > 140  # random play scores 22
