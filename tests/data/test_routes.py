import copy
import json
from pathlib import Path

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.suites import load_tasks
from jaxhint.envs.ale import NOOP, Console
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.settings import SavedStart

RECORDED = json.loads(Path(__file__).with_name("routes.json").read_text())
LEARN_TASKS = [*map(str, range(1, 16)), "3-take", "7-take"]


def replay(tasks, routes):
    """For each task, the step at which its first episode ended and the reward that it paid."""
    protocol = SavedStart(
        frame_skip=(RECORDED["frame_skip"],) * 2,
        idle_steps=(RECORDED["idle_steps"],) * 2,
        sticky_actions=0.0,
    )
    longest = max(map(len, routes.values()))
    actions = [[int(digit, 18) for digit in routes[t.name].ljust(longest, "0")] for t in tasks]
    envs = SavedStarts([Slot((task,), seed=0) for task in tasks], protocol, workers=1)
    try:
        envs.reset()
        steps = [copy.deepcopy(envs.step(column)) for column in np.transpose(actions)]
    finally:
        envs.close()
    ends = np.argmax([step.game_over for step in steps], axis=0)
    return {task.name: (ends[i] + 1, steps[ends[i]].reward[i]) for i, task in enumerate(tasks)}


def paid_at_their_last_step(routes):
    return {name: (len(route), 1.0) for name, route in routes.items()}


def test_every_bundled_task_is_solved_by_its_route():
    tasks = load_tasks("first-room", None) + load_tasks(LEARN_TASKS, None)
    assert replay(tasks, RECORDED["bundled"]) == paid_at_their_last_step(RECORDED["bundled"])


def test_every_published_task_is_solved_by_its_route(learn_data):
    tasks = load_tasks(LEARN_TASKS, learn_data)
    assert replay(tasks, RECORDED["published"]) == paid_at_their_last_step(RECORDED["published"])


def test_falling_to_ones_death_on_a_goal_does_not_meet_it():
    (task,) = load_tasks(["right-platform"], None)
    console = Console(task.game)
    in_mid_air = console.ram()
    in_mid_air[[rooms.X, rooms.Y]] = 129, 226
    console.load_ram(in_mid_air)
    for _ in range(40):
        console.act(NOOP)
        assert not task.goal.holds(console.ram())
    assert rooms.position(console.ram()) == (1, 129, 192)
    assert console.ram()[rooms.LIVES] == 4


def test_bundled_starts_match_the_published_ones(learn_data):
    same = [rooms.ROOM, rooms.X, rooms.Y, rooms.LIVES, rooms.INVENTORY, rooms.KEYS]
    same += [rooms.OBJECT, rooms.REMAINING]
    ours, theirs = (
        [[task.start[address] for address in same] for task in load_tasks("learn", data)]
        for data in (None, learn_data)
    )
    assert ours == theirs
