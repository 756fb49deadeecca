"""Saved starts: those of the `learn` suite, and random ones for self-supervised initialisation."""

from collections.abc import Sequence

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.moves import Play, survives_idling
from jaxhint.data.generate.search import cell_of, find_route
from jaxhint.envs.ale import Console, State
from jaxhint.envs.goals import Condition, Goal

IDLE_FRAMES = 38 * 4  # the longest that an episode can idle before the agent acts


def _at(room: int, x: int, y: int, item: int | None = None) -> Goal:
    """Standing or climbing at exactly this place, with `item` in the room if one is given."""
    values = {rooms.ROOM: room, rooms.X: x, rooms.Y: y, rooms.JUMP_TIMER: 255, rooms.FALLEN: 0}
    if item is not None:
        values[rooms.OBJECT] = item
    return Goal(tuple(Condition(address, value, value) for address, value in values.items()))


_TAKEN, _JEWEL, _KEY = 0, 1, 4
_TO_THE_KEY = [_at(1, 77, 192), _at(1, 133, 192), _at(1, 133, 148), _at(1, 21, 148)]
# Each start: the one that play goes on from, and the places to pass, the last being the start.
_ITINERARY: dict[str, tuple[str | None, list[Goal]]] = {
    "1-2": (
        None,
        [
            *_TO_THE_KEY,
            _at(1, 21, 192, _TAKEN),
            *reversed(_TO_THE_KEY),
            _at(1, 77, 235),
            _at(0, 151, 235, _JEWEL),
        ],
    ),
    "3": ("1-2", [_at(0, 27, 235, _JEWEL)]),
    "4-5": ("3", [_at(0, 27, 235, _TAKEN), _at(0, 77, 200), _at(4, 77, 246)]),
    "6": ("4-5", [_at(3, 144, 235)]),
    "7-8": ("4-5", [_at(10, 77, 244, _JEWEL)]),
    "9": ("7-8", [_at(10, 13, 235, _JEWEL)]),
    "10": ("6", [_at(9, 77, 250)]),
    "11-12": ("10", [_at(8, 147, 235, _KEY)]),
    "14": ("11-12", [_at(8, 77, 235, _KEY)]),
    "13": ("14", [_at(8, 77, 194, _KEY)]),
    "15": ("14", [_at(8, 77, 235, _TAKEN), _at(8, 77, 155)]),
}


def reach_learn_starts(console: Console) -> dict[str, np.ndarray]:
    """The RAM of each start, played to from power-on with no poke and no lost life."""
    console.power_on()
    states: dict[str | None, State] = {None: console.save()}
    starts = {}
    for name, (previous, places) in _ITINERARY.items():
        console.restore(states[previous])
        for place in places:
            find_route(console, place)
        states[name], starts[name] = console.save(), console.ram()
    return starts


def pick_ssi_starts(
    console: Console, walks: Sequence[Play], count: int, rng: np.random.Generator
) -> np.ndarray:
    """uint8 [count, 128]: states of the walks, each in its own cell, in which idling is safe."""
    rams = np.concatenate([walk.ram[walk.settled()] for walk in walks])
    starts = {}
    for index in rng.permutation(len(rams)):
        ram, cell = rams[index], cell_of(rams[index])
        if cell in starts or rooms.is_airborne(ram):
            continue
        if survives_idling(console, ram, IDLE_FRAMES):
            starts[cell] = ram
        if len(starts) == count:
            break
    return np.array(list(starts.values()))
