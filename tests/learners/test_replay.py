import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxhint.core.environments import spec_of
from jaxhint.core.member import Member
from jaxhint.envs.tasks import Task
from jaxhint.learners.exploration import Bursts, PixelCounts, draw
from jaxhint.learners.q_lambda import QLambda
from jaxhint.learners.replay import ReplayBuffer, Steps
from jaxhint.networks.foreground import SIDE, coarsen
from jaxhint.settings import Settings

KEY = jax.random.key(0)


def filled(count, wins=(), deaths=()):
    """A ring of 8 rows. Each frame is its step's number; only environment 1 ever ends."""

    def step(t):
        won, ended = (jnp.array([False, t in times]) for times in (wins, (*wins, *deaths)))
        return Steps(jnp.full(2, t), jnp.arange(2), won * 1.0, won, ended, jnp.zeros(2, bool))

    replay = ReplayBuffer.empty(step(0), 8)
    for t in range(count):
        replay = replay.add(step(t))
    return replay


@pytest.mark.parametrize(("count", "starts"), [(5, range(3)), (8, range(6)), (19, range(11, 17))])
def test_samples_are_consecutive_held_steps_of_one_environment(count, starts):
    steps, _ = filled(count).sample(KEY, 500, 3, 0.25)
    assert set(steps.frames[0].tolist()) == set(starts)
    assert (np.diff(steps.frames, axis=0) == 1).all() and not np.diff(steps.actions, axis=0).any()
    assert set(steps.actions[0].tolist()) == {0, 1}


def test_successes_come_from_the_winning_episode_until_it_is_overwritten():
    steps, won = filled(12, wins=[9], deaths=[6]).sample(KEY, 200, 2, 1.0)
    assert won[0].all() and (steps.reached[0] == (steps.frames[0] == 9)).all()
    assert set(steps.frames[0].tolist()) == {7, 8, 9} and steps.actions.all()
    assert not filled(18, wins=[9], deaths=[6]).won.any()


def test_draws_follow_the_odds_and_never_take_odds_of_zero():
    drawn = draw(jnp.array([0, 1, 0, 3, 0]), jnp.arange(400) / 400)
    assert np.bincount(drawn, minlength=5).tolist() == [0, 100, 0, 300, 0]


def test_a_burst_holds_its_action_until_it_or_the_episode_ends():
    bursts, greedy = Bursts(jnp.full(4, 7), jnp.array([2, 2, 0, 0]), jnp.ones(4)), jnp.full(4, 1)
    first, chance = jnp.array([False, True, False, False]), jnp.array([1, 0, 0, 1])
    chosen = bursts.choose(jax.random.split(KEY, 4), greedy, first, chance, jnp.eye(18)[4])
    assert (chosen.actions.tolist(), chosen.left[:3].tolist()) == ([7, 1, 1, 4], [1, 0, 0])


def sprite(*columns):
    frame = np.zeros((SIDE, SIDE), np.uint8)
    for column in columns:
        frame[10:12, column : column + 2] = 200
    return frame


def test_novelty_is_that_of_the_rarest_cell_and_ends_at_the_reach():
    counts = PixelCounts.starting_at(sprite(0)).add(np.stack([sprite(0)] * 9 + [sprite(4)] * 16))
    frames = np.stack([sprite(0), sprite(4), sprite(0, 4), sprite(8), sprite() + 100])
    np.testing.assert_allclose(counts.novelty(frames, 0.25), [1 / 3, 1 / 4, 1 / 3, 1, 0], 1e-6)
    assert counts.novelty(frames, 1)[-1] == 1


def test_coarsening_takes_block_means_and_leaves_small_frames_alone():
    frames = np.random.default_rng(0).integers(256, size=(3, 84, 84), dtype=np.uint8)
    small = coarsen(frames, SIDE)
    np.testing.assert_array_equal(small, frames.reshape(3, SIDE, 2, SIDE, 2).sum((2, 4)) // 4)
    np.testing.assert_array_equal(coarsen(small, SIDE), small)


def test_the_loss_is_the_error_to_pengs_return_and_spares_the_background():
    settings = Settings(replay={"hidden": (), "gamma": 0.9, "trace": 0.8})
    member = Member("sparse", 0, settings, Task("any", "montezuma_revenge", (), None, b""))
    learner = QLambda.create(member, spec_of(member)._replace(num_actions=2))
    frames = np.zeros((5, 1, 1, SIDE, SIDE), np.uint8)
    params = learner.policy.initial_params(KEY, frames[0])
    params["params"]["Dense_0"]["bias"] = jnp.array([4.0, 1, -1])  # Q = 0.5 and 0.3 everywhere
    params["params"]["Dense_0"]["kernel"] += 1
    actions, reached, truncated = np.array([[0, 1, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0]])[
        ..., None
    ]
    steps = Steps(frames, actions, reached * 1.0, reached > 0, reached > 0, truncated > 0)
    gradients, metrics = jax.grad(
        lambda params: learner.loss(params, steps, steps.rewards[:-1], steps.reached)[:2],
        has_aux=True,
    )(params)
    returns = np.array([0.9 * (0.2 * 0.5 + 0.8 * 1), 1, 0.9 * 0.5, 0.9 * 0.5])
    imitation = 0.05 * (0.5 - 0.3) / 4  # one of the four steps won, by the worse action
    expected = np.mean((returns - [0.5, 0.3, 0.3, 0.5]) ** 2) + imitation
    assert metrics["loss"] == pytest.approx(expected, 1e-4)
    assert not gradients["params"]["background"].any()
