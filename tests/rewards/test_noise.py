import dataclasses
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxhint.core.environments import spec_of
from jaxhint.core.member import Member, keys, stack
from jaxhint.core.stages import Stages
from jaxhint.core.trajectory import Trajectory
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.learners.ppo import PPO
from jaxhint.methods.collecting import learner_for, noise_for
from jaxhint.methods.peer import noise_methods
from jaxhint.rewards.noise import MajorityVote, Peer, noise_stages
from jaxhint.settings import Settings

T, E = 2500, 8
TWO, THREE = (-1.0, 1.0), (-1.0, 0.0, 1.0)
GAMES = {TWO: "CartPole-v0", THREE: "Pong-v5"}
METHODS = noise_methods(PPO)
apply = jax.jit(jax.vmap(Stages.apply, (0, 0, None)))


def member_of(method, levels, **settings):
    return Member(method, 0, Settings(env=GAMES[levels], **settings))


def stages_of(member):
    method = METHODS[member.method]
    return noise_for(member, method, learner_for(member, method))


def trajectory(rewards, observations):
    unread = dict.fromkeys(field.name for field in dataclasses.fields(Trajectory))
    return Trajectory(**unread).replace(
        observations=observations,
        actions=np.zeros(rewards.shape, int),
        true_rewards=rewards,
        stacked=observations.ndim > 3,
    )


def run(noise, levels, rewards, observations):
    """The stages and rewards of all five methods, as one population."""
    members = [member_of(method, levels, noise=noise, xi=0.25) for method in METHODS]
    stages = Stages(stack(members, stages_of))
    stages, rewards, _ = apply(stages, keys(members, "test"), trajectory(rewards, observations))
    return stages.noise, dict(zip(METHODS, np.asarray(rewards), strict=True))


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
    surrogate = stages_of(member_of("surrogate-estimated", TWO))[1]
    surrogate = surrogate.replace(vote=surrogate.vote.replace(pairs=np.full((2, 2), 2**29)))
    experience = trajectory(np.ones((1, 1)), np.ones((1, 1, 1)))
    assert jax.jit(Stages.apply)(Stages((surrogate,)), jax.random.key(0), experience)[1] == 1


@pytest.mark.parametrize(("noise", "levels"), [(0.5, TWO), (2 / 3, THREE)])
def test_a_singular_known_matrix_is_refused(noise, levels):
    with pytest.raises(InputError, match="cannot invert"):
        stages_of(member_of("surrogate", levels, noise=noise))
    assert stages_of(member_of("noisy", levels, noise=noise))[0].rate == noise


def test_a_rollout_without_a_peer_is_refused():
    member = member_of("peer", TWO, ppo={"envs": 1, "rollout": 1})
    with pytest.raises(InputError, match="minibatches"):
        stages_of(member)
    # A user's learner need not refuse so short a rollout itself.
    with pytest.raises(InputError, match="at least 2"):
        noise_for(member, METHODS["peer"], SimpleNamespace(envs=1, rollout=1))


def test_only_the_peer_term_works_on_rewards_of_unknown_levels():
    assert noise_stages((), rate=0, surrogate=None, xi=0.25) == (Peer(0.25),)
    for rate, surrogate in (0.2, None), (0, "estimated"):
        with pytest.raises(InputError, match="its levels"):
            noise_stages((), rate, surrogate, xi=0)


def test_reward_levels():
    games = ("CartPole-v0", "Acrobot-v1", "MountainCar-v0", "Pong-v5")
    levels = [spec_of(Member("true", 0, Settings(env=env))).reward_levels for env in games]
    assert levels == [TWO, (-1, 0), (-1, 0), THREE]
    task = Task("any", "montezuma_revenge", (), None, None)
    assert spec_of(Member("true", 0, Settings(), task)).reward_levels == (0, 1)
