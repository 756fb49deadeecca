import chex
import jax
import numpy as np
import optax
import pytest
from jaxhint.training import ppo
from jaxhint.training.descent import StepSize, descend, with_moments
from jaxhint.training.ppo import PPOJob, sequences

from jaxhint.core.member import Member
from jaxhint.envs.base import Step
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.networks.policy import Observations
from jaxhint.settings import Settings


class Recall:
    """A cue, two blank steps, and then a reward for naming the cue. Observes [cue, time]."""

    num_actions = 2

    def __init__(self, count, truncates):
        self.rng, self.truncates = np.random.default_rng(0), truncates
        self.time, self.cue = np.arange(count) % 3, np.zeros(count, int)

    def reset(self):
        return np.float32([(2 * self.cue - 1) * (self.time == 0), self.time]).T

    def step(self, actions):
        self.time += 1
        over, final = self.time == 3, self.reset()
        reward = np.float32(over & (actions == self.cue))
        self.cue = np.where(over, self.rng.integers(2, size=len(over)), self.cue)
        self.time %= 3
        flags = over & (not self.truncates), over & self.truncates, over
        return Step(self.reset(), final, reward, reward, *flags, 0 * self.cue, None)


def member(seed=0, gru=8, **changes):
    values = {"envs": 4, "rollout": 8, "minibatches": 2, "epochs": 2} | changes
    network = {"gru": gru, "mlp": [8]}
    return Member("true", seed, Settings(env="CartPole-v1", network=network, ppo=values))


@pytest.fixture
def recall(monkeypatch):
    def build(truncates=False, **changes):
        monkeypatch.setattr(
            ppo, "open_environments", lambda _, count, *__: Recall(count, truncates)
        )
        return PPOJob([member(**changes)])

    return build


def test_a_gru_learns_to_remember(recall):
    job = recall(learning_rate=0.02)
    rows = [job.advance() for _ in range(120)][-20:]
    assert sum(r["return_sum"] for r in rows) / sum(r["episodes"] for r in rows) > 0.9


def test_truncation_bootstraps_from_the_final_observation_and_resets_the_carry(recall):
    job = recall(truncates=True)
    t = jax.tree.map(lambda x: x[0, :, 0], job.collect())
    agent = job.export()[0]

    def value(*observations):
        seen, first = Observations(np.float32(observations)), np.zeros((len(observations), 1), bool)
        return agent.policy.apply(agent.params, np.zeros((1, 8), np.float32), seen, first)[2][
            -1, 0
        ].item()

    assert t.truncated.tolist() == [False, False, True] * 2 + [False, False]
    assert t.next_values[2] == pytest.approx(value(*t.observations[:3], [0, 3]), abs=1e-5)
    assert t.values[3] == pytest.approx(value(t.observations[3]), abs=1e-5)
    assert t.next_values[1] == t.values[2]


@pytest.mark.parametrize("sizes", [{}, {"envs": 1, "minibatches": 4}, {"gru": 0}])
def test_the_ratio_is_one_before_the_first_step_across_episode_ends(recall, sizes):
    job = recall(learning_rate=0, **sizes)
    # Sharp weights make any slip in the carry show.
    job.weights = with_moments(jax.tree.map(lambda x: 20 * x, job.weights.params))
    assert [abs(job.advance()["kl"][0]) < 1e-6 for _ in range(2)] == [True, True]


def test_a_reader_keeps_a_hint_for_its_episode_and_replays_it_in_the_update():
    def prompt(observations, first, step):
        return np.full((*first.shape, 128), 1 + step, np.float32)

    network = {"channels": [4, 4, 4], "dense": 8}
    own = {"envs": 2, "rollout": 8, "epochs": 1, "minibatches": 2, "learning_rate": 0}
    task = Task("anywhere", "montezuma_revenge", (), None, None)
    reader = Member("SSI", 0, Settings(network=network, ppo=own), task)
    job = PPOJob([reader], ppo.Variation(segment=3, prompt=prompt))
    job.weights = with_moments(jax.tree.map(lambda x: 3 * x, job.weights.params))
    trajectory = job.collect()
    assert trajectory.hints[0, :, 0, 0].tolist() == [1, 1, 1, 4, 4, 4, 7, 7]
    assert abs(job.learn(trajectory)["kl"][0]) < 1e-6
    assert job.learn(trajectory._replace(hints=trajectory.hints[:, ::-1]))["kl"][0] > 1e-5


def test_every_step_counted_is_a_real_one():
    job = PPOJob([member()])
    trajectories = [job.collect() for _ in range(8)]
    totals = job.rollout.tally.flush()
    assert totals["episodes"] > 4
    # CartPole pays 1 for each real step, and EnvPool 0 for a reset step.
    assert all((t.rewards == 1).all() for t in trajectories)
    assert totals["length_sum"] + job.rollout.tally.running[1].sum() == 8 * 32


def test_what_follows_a_termination_changes_no_gradient(recall):
    jobs = recall(), recall()
    t = jobs[0].collect()
    jobs[0].learn(t)
    jobs[1].learn(t._replace(next_values=np.where(t.terminated, 1e6, t.next_values)))
    assert t.terminated.any()
    chex.assert_trees_all_equal(jobs[0].weights, jobs[1].weights)


def test_a_member_learns_the_same_in_a_population_as_alone():
    own = member(3, learning_rate=0.01, gamma=0.9)
    alone, together = PPOJob([own]), PPOJob([member(0), own, member(1, clip=0.05)])
    for _ in range(6):
        assert alone.advance()["length_sum"][0] == together.advance()["length_sum"][1]
    chex.assert_trees_all_close(alone.export()[0].params, together.export()[1].params, atol=1e-4)


def test_long_training_compiles_nothing_new_and_holds_no_more_arrays():
    job, compiles = PPOJob([member()]), []
    job.advance(), job.advance()
    jax.monitoring.register_event_duration_secs_listener(lambda *event, **_: compiles.append(event))
    held = len(jax.live_arrays())
    for _ in range(50):
        job.advance()
    assert compiles == []
    assert len(jax.live_arrays()) <= held


def test_minibatches_keep_time_in_order():
    assert sequences(member(envs=2, rollout=3).settings).tolist() == [[0, 2, 4], [1, 3, 5]]
    assert sequences(member(envs=1, rollout=4).settings).tolist() == [[0, 1], [2, 3]]
    with pytest.raises(InputError, match="do not split into 3"):
        sequences(member(minibatches=3).settings)


def cubic(_, params, batch):
    return (batch * params**3).sum(), {}


def test_a_step_is_optax_adam_after_clipping():
    expected, batch = np.float32([1, -2, 0.01]), np.float32([3, 1, 2])
    weights, size = (
        with_moments(jax.numpy.array(expected[None])),
        StepSize(*np.float32([[0.1], [15]])),
    )
    adam = optax.chain(optax.clip_by_global_norm(15), optax.adam(0.1, eps=1e-5))
    state = adam.init(expected)
    for _ in range(5):
        weights, _ = descend(cubic, None, weights, size, batch[None])
        updates, state = adam.update(3 * batch * expected**2, state)
        expected = expected + updates
    np.testing.assert_allclose(weights.params[0], expected, atol=1e-5)
