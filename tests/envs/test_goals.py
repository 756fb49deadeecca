import numpy as np

from jaxhint.envs.goals import Condition, Goal

GOAL = Goal((Condition(3, 4, 4, name="room"), Condition(42, 72, 82), Condition(49, 0, 0, True)))


def test_a_goal_needs_every_condition_and_keeps_leading_axes():
    ram = np.zeros((2, 4, 128), np.uint8)
    ram[..., 3], ram[..., 42], ram[..., 49] = 4, [71, 72, 82, 83], [[7], [0]]
    assert GOAL.holds(ram).tolist() == [[False, True, True, False], [False] * 4]
    assert GOAL.holds(ram[0, 1])
    assert not GOAL.holds(ram[1, 1])


def test_a_goal_reads_as_its_conditions():
    assert str(GOAL) == "room = 4, RAM[42] in 72..82, RAM[49] != 0"
    assert [GOAL.bounds(address) for address in (42, 43, 49)] == [(72, 82), None, None]
