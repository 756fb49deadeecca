import jax
import numpy as np
import pytest
from jaxhint.training.noisy_rewards import METHODS, MajorityVote, noise_stages, reward_levels
from jaxhint.training.rewards import Experience, apply_stages

from jaxhint.core.member import Member, keys, stack
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.settings import PPO, Settings

T, E = 2500, 8
TWO, THREE = (-1.0, 1.0), (-1.0, 0.0, 1.0)
apply = jax.jit(jax.vmap(apply_stages, (0, 0, None, None)))


def run(noise, levels, rewards, observations):
    """The stages and rewards of all five methods, as one population."""
    members = [Member(method, 0, Settings(noise=noise, xi=0.25)) for method in METHODS]
    stages = stack(members, lambda member: noise_stages(member, levels))
    experience = Experience(observations, np.zeros(rewards.shape, int), rewards < -9)
    stages, rewards = apply(stages, keys(members, "test"), rewards, experience)
    return stages, dict(zip(METHODS, np.asarray(rewards), strict=True))


def test_every_method_in_one_population():
    clean = np.random.default_rng(0).choice(TWO, (T, E), p=[0.3, 0.7])
    _, rewards = run(0.2, TWO, clean, clean[..., None])
    np.testing.assert_array_equal(rewards["true"], clean)
    assert np.mean(rewards["noisy"] != clean) == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(rewards["surrogate"], rewards["noisy"] / 0.6, rtol=1e-6)
    assert np.unique(rewards["peer"] - rewards["noisy"]).tolist() == [-0.25, 0.25]
    means = [rewards["surrogate-estimated"][clean == level].mean() for level in TWO]
    np.testing.assert_allclose(means, TWO, atol=0.03)


def test_frames_that_look_alike_vote_together():
    rng = np.random.default_rng(0)
    bright = rng.integers(2, size=(50, E))
    frames = rng.integers(8, size=(50, E, 1, 84, 84), dtype=np.uint8)
    frames[bright == 1, :, :12, 24:36] = 200
    stages, rewards = run(0.2, THREE, bright.astype(float), frames)
    votes, pairs = (np.asarray(leaf[1]) for leaf in jax.tree.leaves(stages[1].vote))
    assert np.count_nonzero(votes.sum(1)) == 2
    expected = [[np.sum((bright == i) & (rewards["noisy"] == j)) for j in THREE] for i in THREE]
    assert pairs.tolist() == expected
    np.testing.assert_array_equal(rewards["true"], bright)


def test_votes_count_the_same_one_by_one_as_together():
    cells, seen = np.array([[0, 0, 0, 1, 2, 1], [0, 1, 1, 0, 1, 0]])
    vote = empty = MajorityVote(np.zeros((3, 2), np.int32), np.zeros((2, 2), np.int32))
    add = jax.jit(MajorityVote.add)
    for cell, level in zip(cells[:, None], seen[:, None], strict=True):
        vote = add(vote, cell, level)
    assert vote.pairs.tolist() == add(empty, cells, seen).pairs.tolist() == [[2, 0], [1, 3]]


def test_a_singular_estimate_leaves_rewards_as_they_are():
    surrogate = noise_stages(Member("surrogate-estimated", 0, Settings()), TWO)[1]
    surrogate = surrogate.replace(vote=surrogate.vote.replace(pairs=np.full((2, 2), 2**29)))
    one = np.ones((1, 1))
    experience = Experience(one[..., None], one.astype(int), one > 0)
    assert jax.jit(apply_stages)([surrogate], jax.random.key(0), one, experience)[1] == 1


@pytest.mark.parametrize(("noise", "levels"), [(0.5, TWO), (2 / 3, THREE)])
def test_a_singular_known_matrix_is_refused(noise, levels):
    with pytest.raises(InputError, match="cannot invert"):
        noise_stages(Member("surrogate", 0, Settings(noise=noise)), levels)
    assert noise_stages(Member("noisy", 0, Settings(noise=noise)), levels)[0].rate == noise


def test_a_rollout_without_a_peer_is_refused():
    with pytest.raises(InputError, match="at least 2"):
        noise_stages(Member("peer", 0, Settings(ppo=PPO(envs=1, rollout=1))), TWO)


def test_reward_levels():
    games = ("CartPole-v0", "Acrobot-v1", "MountainCar-v0", "Pong-v5")
    levels = [reward_levels(Member("true", 0, Settings(env=env))) for env in games]
    assert levels == [TWO, (-1, 0), (-1, 0), THREE]
    task = Task("any", "montezuma_revenge", (), None, None)
    assert reward_levels(Member("true", 0, Settings(), task)) == (0, 1)
