from contextlib import closing

import chex
import jax
import numpy as np
import pytest

from jaxhint.core import collector
from jaxhint.core.collector import Collector, Practice
from jaxhint.core.environments import spec_of
from jaxhint.core.member import Member, stack
from jaxhint.envs.base import Environments, Spec, Step, atari_spec
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.learners.ppo import PPO
from jaxhint.settings import Settings

SEEN = []


class Watched(PPO):
    """Hands each trajectory, with the values of what its steps led to, to the test."""

    def prepare(self, state, trajectory, key):
        next_values = self._next_values(state.params, trajectory)
        jax.debug.callback(lambda *seen: SEEN.append(jax.device_get(seen)), trajectory, next_values)
        return super().prepare(state, trajectory, key)


class Sharp(Watched):
    """Large weights make any slip in the carry show."""

    def init(self, key, step):
        weights = super().init(key, step)
        scale = 20 if step.hints is None else 3
        return weights._replace(params=jax.tree.map(lambda x: scale * x, weights.params))


class Recall(Environments):
    """A cue, two blank steps, and then a reward for naming the cue. Observes [cue, time]."""

    spec = Spec((("", (2,), "float32"),), 2)

    def __init__(self, count, truncates=False):
        self.rng, self.truncates = np.random.default_rng(0), truncates
        self.time, self.cue = np.arange(count) % 3, np.zeros(count, int)

    def reset(self):
        return np.float32([(2 * self.cue - 1) * (self.time == 0), self.time]).T

    def send(self, actions):
        self.actions = actions

    def receive(self):
        self.time += 1
        over, final = self.time == 3, self.reset()
        reward = np.float32(over & (self.actions == self.cue))
        self.cue = np.where(over, self.rng.integers(2, size=len(over)), self.cue)
        self.time %= 3
        flags = over & (not self.truncates), over & self.truncates, over
        return Step(self.reset(), final[over], reward, reward, *flags)


class Sides(Recall):
    """The cue is a square on one side of the screen, which only the frame stack remembers."""

    spec = atari_spec(2, 4, ())

    def reset(self):
        frames = np.zeros((len(self.cue), 84, 84), np.uint8)
        for frame, cue, time in zip(frames, self.cue, self.time, strict=True):
            frame[30:50, 10 + 40 * cue : 30 + 40 * cue] = 255 * (time == 0)
        return frames


def member(seed=0, gru=8, **changes):
    values = {"envs": 4, "rollout": 8, "minibatches": 2, "epochs": 2} | changes
    network = {"gru": gru, "mlp": [8], "channels": [4, 4, 4], "dense": 16}
    return Member("true", seed, Settings(env="CartPole-v1", network=network, ppo=values))


def collect(members, kind=PPO, spec=None, **options):
    SEEN.clear()
    return Collector(
        members, stack(members, lambda m: kind.create(m, spec or spec_of(m))), **options
    )


@pytest.fixture
def recall(monkeypatch):
    def build(truncates=False, kind=PPO, game=Recall, **changes):
        monkeypatch.setattr(
            collector, "open_environments", lambda _, seeds, *__: game(seeds.size, truncates)
        )
        return collect([member(**changes)], kind, game.spec)

    return build


def test_a_gru_learns_to_remember(recall):
    job = recall(learning_rate=0.02)
    rows = [job.advance() for _ in range(120)][-20:]
    assert sum(r["return_sum"] for r in rows) / sum(r["episodes"] for r in rows) > 0.9


def test_it_learns_from_pixels(recall):
    job = recall(game=Sides, gru=0, learning_rate=0.003, envs=8, rollout=6)
    rows = [job.advance() for _ in range(70)][-10:]
    assert sum(r["return_sum"] for r in rows) / sum(r["episodes"] for r in rows) > 0.9


def test_frames_are_stacked_on_the_device_as_the_host_would(recall):
    recall(truncates=True, kind=Watched, game=Sides, gru=0).advance()
    ((t, _),) = SEEN
    lit = t.observations[:, 0].any((2, 3)).astype(int)
    assert lit[:4].tolist() == [[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 0, 0], [1, 1, 1, 1]]
    led_to = jax.device_put(t).next_observations[:, 0].any((2, 3)).astype(int)
    assert led_to[:3].tolist() == [[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]


def test_truncation_bootstraps_from_the_final_observation_and_resets_the_carry(recall):
    job = recall(truncates=True, kind=Watched)
    agent = job.export()[0]
    job.advance()
    ((t, next_values),) = SEEN
    seen, values = t.observations[:, 0], t.extras["values"][:, 0]

    def value(*observations):
        inputs = np.float32(observations), np.zeros((len(observations), 1), bool)
        return agent.policy.apply(agent.params, np.zeros((1, 8), np.float32), *inputs)[2][
            -1, 0
        ].item()

    assert t.truncated[:, 0].tolist() == [False, False, True] * 2 + [False, False]
    assert next_values[2, 0] == pytest.approx(value(*seen[:3], [0, 3]), abs=1e-5)
    assert values[3] == pytest.approx(value(seen[3]), abs=1e-5)
    assert next_values[1, 0] == pytest.approx(values[2], abs=1e-5)


@pytest.mark.parametrize("sizes", [{}, {"envs": 1, "minibatches": 4}, {"gru": 0}])
def test_the_ratio_is_one_before_the_first_step_across_episode_ends(recall, sizes):
    job = recall(kind=Sharp, learning_rate=0, **sizes)
    assert [abs(job.advance()["kl"][0]) < 1e-6 for _ in range(2)] == [True, True]


def test_a_reader_keeps_a_hint_for_its_episode_and_replays_it_in_the_update():
    def write(frames, first, starts, step):
        return np.full((*first.shape, 128), 1 + step, np.float32)

    network = {"channels": [4, 4, 4], "dense": 8}
    own = {"envs": 2, "rollout": 8, "epochs": 1, "minibatches": 2, "learning_rate": 0}
    task = Task("anywhere", "montezuma_revenge", (), None, None)
    reader = Member("SSI", 0, Settings(network=network, ppo=own), task)
    with closing(collect([reader], Sharp, practice=Practice(write, 128, segments=[3]))) as job:
        assert abs(job.advance()["kl"][0]) < 1e-6
    assert SEEN[0][0].hints[:, 0, 0].tolist() == [1, 1, 1, 4, 4, 4, 7, 7]


def test_every_step_counted_is_a_real_one():
    job = collect([member()], Watched)
    rows = [job.advance() for _ in range(8)]
    assert sum(row["episodes"] for row in rows) > 4
    # CartPole pays 1 for each real step, and EnvPool 0 for a reset step.
    assert [(t.rewards == 1).all() for t, _ in SEEN] == [True] * 8
    assert sum(row["length_sum"] for row in rows) + job.state()["running"][..., 1].sum() == 8 * 32


class WildAfterTheEnd(PPO):
    def _next_values(self, params, trajectory):
        return jax.numpy.where(trajectory.terminated, 1e6, super()._next_values(params, trajectory))


def test_what_follows_a_termination_changes_no_gradient(recall):
    jobs = recall(), recall(kind=WildAfterTheEnd)
    assert all(job.advance()["episodes"] > 0 for job in jobs)
    chex.assert_trees_all_close(*(job.export()[0].params for job in jobs), atol=1e-6)


def test_a_member_learns_the_same_in_a_population_as_alone():
    own = member(3, learning_rate=0.01, gamma=0.9)
    alone, together = collect([own]), collect([member(0), own, member(1, clip=0.05)])
    for _ in range(6):
        assert alone.advance()["length_sum"][0] == together.advance()["length_sum"][1]
    chex.assert_trees_all_close(alone.export()[0].params, together.export()[1].params, atol=1e-4)


def test_long_training_compiles_nothing_new_and_holds_no_more_arrays():
    job, compiles = collect([member()]), []
    job.advance(), job.advance()
    jax.monitoring.register_event_duration_secs_listener(lambda *event, **_: compiles.append(event))
    held = len(jax.live_arrays())
    for _ in range(50):
        job.advance()
    assert compiles == []
    assert len(jax.live_arrays()) <= held


def test_minibatches_keep_time_in_order():
    def sequences(**sizes):
        return PPO.create(member(**sizes), Recall.spec).sequences().tolist()

    assert sequences(envs=2, rollout=3) == [[0, 2, 4], [1, 3, 5]]
    assert sequences(envs=1, rollout=4) == [[0, 1], [2, 3]]
    with pytest.raises(InputError, match="do not split into 3"):
        sequences(minibatches=3)
