import numpy as np
import pytest

from jaxhint.data import rooms
from jaxhint.data.grounding import is_grounded
from jaxhint.data.suites import load_tasks
from jaxhint.envs.ale import Console


def start_of(name):
    return np.frombuffer(load_tasks([name], None)[0].start, np.uint8)


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("1", {"gate", "jewel", "ladder"}),
        ("4", {"ladder", "spider"}),
        ("6", {"ladder", "skull"}),
        ("7", {"bridge", "jewel", "ladder", "pit", "platform"}),
        ("10", {"ladder", "snake"}),
        ("14", {"key", "platform", "rope"}),
        ("15", {"platform", "rope"}),
    ],
)
def test_what_is_in_a_room(task, names):
    assert rooms.names_in(start_of(task)) == names


def test_the_first_room_at_power_on():
    ram = Console("montezuma_revenge").ram()
    assert rooms.names_in(ram) == {"conveyor", "door", "key", "ladder", "platform", "rope", "skull"}
    for task in load_tasks("first-room", None):
        assert all(is_grounded(hint, ram) for hint in task.hints)


def test_both_snakes_are_located():
    assert [t.left for t in rooms.things_in(start_of("10")) if t.name == "snake"] == [18, 50]


@pytest.mark.parametrize(
    ("sentence", "grounded"),
    [
        ("go left", True),
        ("Wait for the LASERS, then get the gem.", True),
        ("climb down the ladder and jump over the skulls", False),
        ("avoid the enemy", False),
        ("collect the item", True),
        ("get the key", False),
    ],
)
def test_sentences_in_the_room_with_gates_and_a_jewel(sentence, grounded):
    assert is_grounded(sentence, start_of("1")) is grounded


def test_the_learn_hints_fit_their_starts():
    for task in load_tasks("learn", None):
        assert all(is_grounded(hint, start_of(task.name)) for hint in task.hints), task.name
