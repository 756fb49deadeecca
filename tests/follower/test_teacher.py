import numpy as np
import pytest

from jaxhint.data import bundled, rooms
from jaxhint.data.generate.moves import DOWN, JUMP, LEFT, RIGHT
from jaxhint.data.text import words
from jaxhint.envs.ale import NOOP
from jaxhint.follower.montezuma import landmarks, q_learning
from jaxhint.follower.montezuma.descriptions import describe
from jaxhint.follower.montezuma.game import FEATURES, MOVES, Game, console
from jaxhint.follower.montezuma.teacher import Transitions


def game_from_power_on():
    console().power_on()
    return Game(console().ram(), np.random.default_rng(0))


def test_a_move_lasts_until_the_landing_and_a_long_fall_is_a_death():
    game = game_from_power_on()
    assert game.play(NOOP) == 1
    game.step(JUMP[NOOP])
    assert game.play(JUMP[NOOP]) > 3
    assert game.alive
    assert not rooms.is_airborne(game.ram)
    for _ in range(20):
        game.play(LEFT)
    assert not game.alive


@pytest.mark.parametrize(
    ("room", "landmark"),
    [
        (3, landmarks.LEFT_EXIT),
        (5, landmarks.RIGHT_EXIT),
        (0, landmarks.TOP_EXIT),
        (10, landmarks.BOTTOM_EXIT),
    ],
)
def test_a_change_of_room_reaches_its_exit_alone(room, landmark):
    before, after = np.zeros((2, 128), np.uint8)
    before[rooms.ROOM], after[rooms.ROOM] = 4, room
    assert landmarks.reached(before, after) == 1 << landmark


def test_the_teacher_knows_the_cycle_only_from_a_blink_that_it_saw():
    start = next(ram for ram in bundled.ssi_starts() if ram[rooms.ROOM] == 7).copy()
    start[0] = 100
    game, seen = Game(start, np.random.default_rng(0), as_envpool=True), []
    for _ in range(9):
        features = dict(zip(FEATURES, game.features(), strict=True))
        seen.append((features["blink"], features["steps since blink"]))
        game.step(NOOP)
    assert seen == [(1, 40)] * 6 + [(2, 0), (2, 1), (2, 2)]


def test_a_move_pays_the_steps_that_it_gains_and_a_death_costs():
    def at(*xs):
        features = np.zeros((len(xs), len(FEATURES)), np.uint8)
        features[:, list(FEATURES).index("x")] = xs
        return features

    # A leap from 10 to 40, a step out of the room, a leap back, and a fatal step.
    moves = np.uint8([MOVES.index(move) for move in (JUMP[RIGHT], RIGHT, JUMP[LEFT], LEFT)])
    played = Transitions(
        features=at(10, 40, 40, 10),
        next_features=at(40, 200, 10, 100),
        moves=moves,
        steps=np.uint8([8, 1, 8, 1]),
        reached=np.int32([0, 1 << landmarks.RIGHT_EXIT, 0, 0]),
        ended=np.array([False, True, False, True]),
    )
    distances = q_learning._distances(played)
    assert distances.at(at(10, 40))[:, landmarks.RIGHT_EXIT] == pytest.approx([13.4, 1.4])
    batch = q_learning._rewarded(played, distances)
    assert batch.rewards[:, landmarks.RIGHT_EXIT] == pytest.approx([0.32, 1, -0.5, -0.5])
    assert batch.discounts[:, landmarks.RIGHT_EXIT] == pytest.approx([0.96**8, 0, 0.96**8, 0])
    assert np.isnan(batch.rewards[:, landmarks.LEFT_EXIT]).all()


def test_a_description_keeps_the_order_and_never_drops_the_end():
    game, actions, rams = game_from_power_on(), [DOWN] * 18 + [LEFT] * 4, []
    for action in actions:
        game.step(action)
        rams.append(game.ram)
    sentences = describe(np.uint8(actions), np.array(rams), 60, np.random.default_rng(0))
    plain = [s for s in sentences if not {"not", "dont", "never"} & set(words(s))]
    assert len(set(plain)) > 40
    assert not any("right" in sentence for sentence in plain)
    both = [sentence for sentence in plain if "down" in sentence and "left" in sentence]
    assert len(both) > 20
    assert all(sentence.index("down") < sentence.index("left") for sentence in both)
