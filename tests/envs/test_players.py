"""The protocol, in this process and against a console that never restores a state."""

import functools

import numpy as np
import pytest

from jaxhint.envs import players
from jaxhint.envs.ale import Console
from jaxhint.envs.goals import Condition, Goal
from jaxhint.envs.players import RESULT, Openings, Players, Rules, Start
from jaxhint.envs.recording import record_start
from jaxhint.errors import InputError

GAME = "montezuma_revenge"
NOOP, RIGHT, LEFT, DOWN = 0, 3, 4, 5
X, Y, LIVES, CLOCK = 42, 43, 58, 0
PUBLISHED = Rules(frame_skip=(2, 4), sticky_actions=0.25, idle_steps=(9, 38))
FIXED = Rules(frame_skip=(4, 4), sticky_actions=0.0, idle_steps=(2, 2))
POWER_ON = Start("task", GAME, None, None, 1000)
loaded_once = functools.cache(Console)


@pytest.fixture(autouse=True)
def share_consoles(monkeypatch):
    """Quicker, and every test then inherits another's left-over screen."""
    monkeypatch.setattr(players, "Console", loaded_once)


def play(starts, rules, actions, seed=0):
    """The result after the reset, then after each action."""
    results = np.zeros(1, RESULT)
    group = Players([(starts, seed)], rules, results)
    group.reset()
    history = [results.copy()]
    for action in actions:
        group.step([action])
        history.append(results.copy())
    return np.concatenate(history)


def test_frames_and_ram_are_those_of_uninterrupted_play():
    actions = [DOWN] * 12 + [RIGHT] * 4
    history = play([POWER_ON], FIXED, actions)
    console = Console(GAME)
    console.act(NOOP, 1 + 2 * 4)
    np.testing.assert_array_equal(history["frame"][0], console.frame())
    for action, result in zip(actions, history[1:], strict=True):
        console.act(action, 4)
        np.testing.assert_array_equal(result["ram"], console.ram())
        np.testing.assert_array_equal(result["frame"], console.frame())


def test_a_repeat_is_that_many_steps_and_stops_at_the_episodes_end():
    start = POWER_ON._replace(goal=Goal((Condition(Y, 0, 200),)))
    single = play([start], PUBLISHED, [DOWN] * 15)
    (end,) = np.flatnonzero(single["reward"])
    for repeat in (2, 3, 5):
        held = play([start], PUBLISHED._replace(repeat=repeat), [DOWN] * -(-end // repeat))
        np.testing.assert_array_equal(held, single[[*range(0, end, repeat), end]])


def test_the_goal_pays_and_the_next_episode_has_a_fresh_screen():
    start = POWER_ON._replace(goal=Goal((Condition(Y, 0, 200),)))
    history = play([start], FIXED, [DOWN] * 10)
    (end,) = np.flatnonzero(history["terminated"])
    assert np.flatnonzero(history["reward"]).tolist() == [end]
    assert history["ram"][end, Y] <= 200 < history["ram"][end - 1, Y]
    np.testing.assert_array_equal(history["frame"][end], history["frame"][0])
    assert (history["final_frame"][end] != history["frame"][0]).any()
    assert not history["truncated"].any()


def test_a_lost_life_terminates_without_pay_even_at_the_goal():
    start = POWER_ON._replace(goal=Goal((Condition(LIVES, 4, 4),)))
    history = play([start], FIXED, [LEFT] * 12)
    assert history["ram"][history["terminated"], LIVES].tolist() == [4]
    assert not history["reward"].any()


def test_idle_steps_count_towards_the_limit_which_truncates():
    history = play([POWER_ON._replace(max_steps=7)], FIXED, [NOOP] * 11)
    assert np.flatnonzero(history["truncated"]).tolist() == [5, 10]
    assert not history["terminated"].any()


def test_idle_steps_and_frame_skips_cover_their_ranges():
    rules = PUBLISHED._replace(idle_steps=(1, 4))
    history = play([POWER_ON._replace(max_steps=5)], rules, [NOOP] * 200)[1:]
    assert set(np.diff(np.flatnonzero(history["truncated"]))) == {1, 2, 3, 4}
    skips = np.diff(history["ram"][:, CLOCK])[~history["truncated"][:-1]]
    assert set(skips) == {2, 3, 4}


def test_actions_stick_at_the_given_rate_but_not_across_episodes():
    rules = Rules(frame_skip=(1, 1), sticky_actions=0.25, idle_steps=(0, 0))
    history = play([POWER_ON._replace(max_steps=1)], rules, [RIGHT] * 400)[1:]
    # Each episode is one frame after an idle one. A left-over RIGHT would make 94% of them move.
    assert np.mean(history["ram"][:, X] > 77) == pytest.approx(0.75, abs=0.06)


def test_each_episode_draws_a_start_and_reports_it():
    low = record_start(GAME, [DOWN] * 4).ram
    starts = [POWER_ON._replace(ram=ram, max_steps=3) for ram in (None, low)]
    history = play(starts, FIXED, [NOOP] * 40)[1:]
    assert set(zip(history["start"], history["ram"][:, Y], strict=True)) == {(0, 235), (1, low[Y])}


def test_idling_stops_short_of_a_death():
    falling = POWER_ON._replace(ram=record_start(GAME, [LEFT] * 4).ram)
    history = play([falling], PUBLISHED, [NOOP] * 60)
    assert history["terminated"].sum() > 5
    assert set(history["ram"][history["terminated"], LIVES]) == {4}


def test_a_start_that_is_already_over_is_refused():
    with pytest.raises(InputError, match="'task' is over as soon as it starts"):
        play([POWER_ON._replace(goal=Goal((Condition(Y, 235, 235),)))], FIXED, [])


def test_hundreds_of_starts_keep_fewer_states_for_the_same_openings():
    dense, sparse = Openings(PUBLISHED, num_starts=1), Openings(PUBLISHED, num_starts=500)

    def opening(openings, frames):
        console = openings.console(GAME)
        openings.after(POWER_ON, frames).play(console, POWER_ON)
        return console.ram(), console.screen()

    for frames in (0, 7, 8, 77, 152):
        np.testing.assert_equal(opening(sparse, frames), opening(dense, frames))
    assert len(sparse.after(POWER_ON, 7).actions) == 8
    assert len(dense.after(POWER_ON, 7).actions) == 1
