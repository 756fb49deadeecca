"""Rewrite routes.json: `python tests/data/record_routes.py FOLDER_WITH_THE_PUBLIC_LEARN_FILES`.

A route is one base-18 digit for each step's action.
"""

import json
import sys
from pathlib import Path

import numpy as np

from jaxhint.data.generate.search import find_route
from jaxhint.data.suites import load_tasks
from jaxhint.envs.ale import NOOP, Console
from jaxhint.envs.goals import MONTEZUMA

FRAME_SKIP, IDLE_STEPS = 4, 9
LEARN_TASKS = [*map(str, range(1, 16)), "3-take", "7-take"]


def route_to(console, goal):
    return "".join(np.base_repr(action, 18) for action in find_route(console, goal, FRAME_SKIP))


def first_room_routes(console):
    """Each goal lies on the way to the next."""
    console.power_on()
    console.act(NOOP, IDLE_STEPS * FRAME_SKIP + 1)
    routes, route = {}, ""
    for task in load_tasks("first-room", None):
        routes[task.name] = route = route + route_to(console, task.goal)
    return routes


def learn_routes(console, data):
    routes = {}
    for task in load_tasks(LEARN_TASKS, data):
        console.load_ram(np.frombuffer(task.start, np.uint8))
        console.act(NOOP, IDLE_STEPS * FRAME_SKIP)
        routes[task.name] = route_to(console, task.goal)
    return routes


if __name__ == "__main__":
    console = Console(MONTEZUMA)
    recorded = {
        "frame_skip": FRAME_SKIP,
        "idle_steps": IDLE_STEPS,
        "bundled": first_room_routes(console) | learn_routes(console, None),
        "published": learn_routes(console, Path(sys.argv[1])),
    }
    Path(__file__).with_name("routes.json").write_text(json.dumps(recorded, indent=2) + "\n")
