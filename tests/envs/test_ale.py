import numpy as np
import pytest

from jaxhint.envs.ale import ACTION_NAMES, Console, shrink
from jaxhint.errors import InputError


@pytest.mark.parametrize("shape", [(210, 160), (84, 84), (50, 31)])
def test_shrink_takes_the_mean_of_each_pixels_area(shape):
    grey = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    rows = grey.repeat(84, axis=0).reshape(84, shape[0], -1).sum(axis=1)
    sums = rows.repeat(84, axis=1).reshape(84, 84, -1).sum(axis=2)
    np.testing.assert_array_equal(shrink(grey), np.rint(sums / grey.size))


def test_actions_are_named_in_ales_order():
    assert ACTION_NAMES[:6] == ("NOOP", "FIRE", "UP", "RIGHT", "LEFT", "DOWN")
    assert ACTION_NAMES[17:] == ("DOWNLEFTFIRE",)


@pytest.mark.parametrize(
    ("game", "message"), [("pang", "did you mean 'pong'"), ("joust", "cannot play 'joust'")]
)
def test_a_game_that_would_end_the_process_is_refused(game, message):
    with pytest.raises(InputError, match=message):
        Console(game)


@pytest.mark.parametrize("game", ["montezuma_revenge", "freeway", "seaquest"])
def test_ram_alone_continues_a_game(game):
    console = Console(game)
    actions = np.random.default_rng(0).integers(18, size=30).tolist()

    def play():
        for action in actions:
            console.act(action, 3)
        return console.ram(), console.screen()

    middle, _ = play()
    console.act(0)
    expected = play()
    console.load_ram(middle)
    np.testing.assert_equal(play(), expected)
