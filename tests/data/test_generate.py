import numpy as np
import pytest

from jaxhint.data import bundled, rooms
from jaxhint.data.generate.__main__ import generate
from jaxhint.data.generate.events import Detail, find_events
from jaxhint.data.generate.moves import DOWN, LEFT, RIGHT, Move, join, perform
from jaxhint.data.generate.starts import reach_learn_starts
from jaxhint.data.suites import load_tasks
from jaxhint.envs.ale import NOOP, Console


@pytest.fixture(scope="module")
def console():
    return Console("montezuma_revenge")


def test_seed_0_begins_with_the_shipped_clips(console):
    fresh = generate(console, seed=0, count=30)
    with np.load(bundled.ASSET) as shipped:
        for name in ("start_ram", "actions", "moment_ram", "sentences"):
            np.testing.assert_array_equal(fresh[name], shipped[name][: len(fresh[name])])


def test_the_search_reaches_the_shipped_starts(console):
    reached = {ram.tobytes() for ram in reach_learn_starts(console).values()}
    assert reached == {task.start for task in load_tasks("learn", None)}


def test_a_fatal_move_gives_no_play(console):
    console.power_on()
    assert perform(console, Move(LEFT, 40)) is None


def test_events_of_the_way_to_the_rope(console):
    console.power_on()
    moves = Move(NOOP, 40), Move(DOWN, 34), Move(RIGHT, 24), Move(RIGHT, 10, jump=True)
    play = join([perform(console, move) for move in moves])
    assert rooms.is_on_rope(play.ram[-1])
    wait, climb, walk = find_events(play, play.settled())
    assert (wait.kind, wait.frames) == ("wait", 40)
    assert (climb.kind, climb.direction) == ("ladder", "down")
    assert Detail("to", "conveyor") in climb.setting
    assert (walk.direction, walk.jumps, walk.deeds) == ("right", 1, [Detail("onto", "rope")])
