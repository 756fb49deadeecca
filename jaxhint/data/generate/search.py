"""Finding a route to a goal, by best-first search over an archive of cells."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.moves import DOWN, LEFT, RIGHT, UP, Move, perform
from jaxhint.envs.ale import NOOP, Console
from jaxhint.envs.goals import Goal

_FRAME_COUNTER = 0
_PHASE_FRAMES = 16
_CYCLE_FRAMES = 128  # of the gates, bridges and vanishing platforms
_RETRY_COST = 30
_UNMET_COST = 20
_ROOM_WIDTH, _ROOM_HEIGHT = 152, 120
_MOVES = (
    *(Move(direction, 8) for direction in (LEFT, RIGHT, UP, DOWN)),
    *(Move(direction, 4) for direction in (LEFT, RIGHT)),
    *(Move(direction, 4, jump=True) for direction in (LEFT, RIGHT, NOOP)),
    Move(NOOP, _PHASE_FRAMES),
)


class Cell(NamedTuple):
    """States in one cell count as the same: room, rough position, and what is yet to be taken."""

    room: int
    column: int
    row: int
    remaining: int


def cell_of(ram: np.ndarray) -> Cell:
    room, x, y = rooms.position(ram)
    return Cell(room, x // 4, y // 8, int(ram[rooms.REMAINING]))


def find_route(console: Console, goal: Goal, skip: int = 1) -> np.ndarray:
    """Actions, one for every `skip` frames, that lead from the console's state to `goal` alive.

    The goal must lie in this room or one beside it. Leaves the console there.
    """
    allowed_rooms = int(console.ram()[rooms.ROOM]), *(goal.bounds(rooms.ROOM) or ())
    order = itertools.count()
    frontier = [(0, next(order), console.save(), np.zeros(0, np.uint8))]
    phases_seen: dict[Cell, set[int]] = {}
    while frontier:
        _, _, state, route = heapq.heappop(frontier)
        for move in _MOVES:
            console.restore(state)
            if (play := perform(console, move, skip)) is None:
                continue
            actions, rams = play.actions[skip - 1 :: skip], play.ram[skip - 1 :: skip]
            if (met := goal.holds(rams)).any():
                actions = actions[: met.argmax() + 1]
                console.restore(state)
                for action in actions:
                    console.act(int(action), skip)
                return np.concatenate([route, actions])
            ram = rams[-1]
            phases = phases_seen.setdefault(cell_of(ram), set())
            phase = int(ram[_FRAME_COUNTER]) % _CYCLE_FRAMES // _PHASE_FRAMES
            if ram[rooms.ROOM] in allowed_rooms and phase not in phases:
                # A cell is tried again in each phase of the cycle, but ever less eagerly.
                cost = _distance(ram, goal) + _RETRY_COST * len(phases)
                cost += _UNMET_COST * sum(not wish.holds(ram) for wish in goal.conditions)
                phases.add(phase)
                longer = np.concatenate([route, actions])
                heapq.heappush(frontier, (cost, next(order), console.save(), longer))
    raise RuntimeError(f"found no route to {goal}")


def _way_to(goal: Goal, ram: np.ndarray, address: int) -> int:
    """How far one byte is from the middle of its range in the goal; 0 if it has none."""
    bounds = goal.bounds(address)
    return sum(bounds) // 2 - int(ram[address]) if bounds else 0


def _distance(ram: np.ndarray, goal: Goal) -> int:
    rooms_on, right, up = (_way_to(goal, ram, axis) for axis in (rooms.ROOM, rooms.X, rooms.Y))
    # Rooms are numbered along each row, and row by row downwards.
    if abs(rooms_on) == 1:
        right += rooms_on * _ROOM_WIDTH
    elif rooms_on:
        up -= _ROOM_HEIGHT if rooms_on > 0 else -_ROOM_HEIGHT
    return abs(right) + abs(up)
