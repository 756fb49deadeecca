"""What Montezuma's Revenge keeps in RAM, and what stands where in each of its rooms.

 .  .  .  0  1  2  .  .  .
 .  .  3  4  5  6  7  .  .
 .  8  9 10 11 12 13 14  .
15 16 17 18 19 20 21 22 23
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from jaxhint.envs.goals import MONTEZUMA_ADDRESSES

ROOM, X, Y, OBJECT, LIVES, KEYS = (
    MONTEZUMA_ADDRESSES[name] for name in ("room", "x", "y", "item", "lives", "key")
)
POSE = 30  # which sprite draws the player
OBJECT_X = 44
ROLLING_SKULL_X = 47
INVENTORY = 65
REMAINING = 66  # a bit for each door, enemy and item that is still in this room
OBJECT_COPIES = 84
JUMP_TIMER = 86  # 255 when not jumping
FALLEN = 88

COUNT = 24
FIRST_ROOM = 1
TREASURE_ROOM = 15  # ends the level; the rooms after it are dark without the torch
CORRIDOR_Y = 235  # y grows upwards

BOUNCING_SKULL = 5  # as the OBJECT

ENEMIES = ("skull", "snake", "spider")
ITEMS = ("hammer", "jewel", "key", "sword", "torch")


class Thing(NamedTuple):
    """Something to name, and the player's positions that touch it or lie straight below it."""

    name: str
    left: int
    right: int
    bottom: int = CORRIDOR_Y
    top: int = CORRIDOR_Y

    def offset(self, ram: np.ndarray) -> tuple[int, int]:
        """How far right and up the player would have to go to reach it."""
        _, x, y = position(ram)
        return min(max(x, self.left), self.right) - x, min(max(y, self.bottom), self.top) - y

    def distance(self, ram: np.ndarray) -> int:
        return sum(map(abs, self.offset(ram)))


def things_in(ram: np.ndarray) -> list[Thing]:
    """What is in the player's room now. Gates and bridges count even while they blink off."""
    room, remaining = int(ram[ROOM]), int(ram[REMAINING])
    things = list(_FIXTURES.get(room, ()))
    things += [door for bit, door in _DOORS.get(room, {}).items() if remaining & bit]
    if room in ROLLING_SKULLS and remaining & _ROLLING_SKULL_BIT:
        origin, y = ROLLING_SKULLS[room]
        x = origin + int(ram[ROLLING_SKULL_X])
        things.append(Thing("skull", x, x, y, y))
    if name := _OBJECTS.get(int(ram[OBJECT])):
        y = _OBJECT_Y.get(room, CORRIDOR_Y)
        for offset in _COPY_OFFSETS[ram[OBJECT_COPIES] & 7]:
            x = int(ram[OBJECT_X]) + offset
            things.append(Thing(name, x, x, y, y))
    return things


def names_in(ram: np.ndarray) -> set[str]:
    return {thing.name for thing in things_in(ram)}


def is_near(ram: np.ndarray, names: Container[str], distance: int) -> bool:
    return any(thing.name in names and thing.distance(ram) <= distance for thing in things_in(ram))


def position(ram: np.ndarray) -> tuple[int, int, int]:
    """The player's room, x and y."""
    return int(ram[ROOM]), int(ram[X]), int(ram[Y])


def is_airborne(ram: np.ndarray) -> bool:
    return bool(ram[POSE] == 165 or ram[JUMP_TIMER] != 255 or ram[FALLEN])


def is_on_rope(ram: np.ndarray) -> bool:
    return int(ram[POSE]) in (123, 144)


def is_on_ladder(ram: np.ndarray) -> bool:
    return int(ram[POSE]) in (62, 82)


_OBJECTS = {
    1: "jewel",
    2: "sword",
    3: "hammer",
    4: "key",
    BOUNCING_SKULL: "skull",
    6: "torch",
    8: "snake",
    10: "spider",
}
_OBJECT_Y = {1: 192, 14: 192}
# The console repeats a sprite at these distances, chosen by its NUSIZ register.
_COPY_OFFSETS = ((0,), (0, 16), (0, 32), (0, 16, 32), (0, 64), (0,), (0, 32, 64), (0,))
ROLLING_SKULLS = {1: (33, 148), 5: (33, 195), 18: (0, CORRIDOR_Y)}  # where x counts from, and y
_ROLLING_SKULL_BIT = 2
# Each door, by its bit of REMAINING.
_DOORS_AT_ENDS = {8: Thing("door", 17, 17), 4: Thing("door", 137, 137)}
_DOORS = {
    1: _DOORS_AT_ENDS,
    5: {8: Thing("door", 53, 53, 157, 157), 4: Thing("door", 101, 101, 157, 157)},
    17: _DOORS_AT_ENDS,
}

_LADDER_UP = Thing("ladder", 77, 77, CORRIDOR_Y, 255)
_LADDER_DOWN = Thing("ladder", 77, 77, 134, CORRIDOR_Y)
_CHASM = (
    Thing("bridge", 30, 124),
    Thing("pit", 30, 124),
    Thing("platform", 4, 29),
    Thing("platform", 125, 150),
)
_GATES_AT_ENDS = (Thing("gate", 12, 44), Thing("gate", 108, 140))
_FIXTURES = {
    0: (_LADDER_DOWN, *_GATES_AT_ENDS),
    1: (
        Thing("ladder", 77, 77, 192, CORRIDOR_Y),
        Thing("ladder", 21, 21, 148, 192),
        Thing("ladder", 133, 133, 148, 192),
        Thing("conveyor", 58, 96, 192, 192),
        Thing("rope", 109, 109, 176, 212),
        Thing("platform", 66, 88),
        Thing("platform", 4, 50),
        Thing("platform", 104, 150),
        Thing("platform", 8, 32, 192, 192),
        Thing("platform", 122, 146, 192, 192),
    ),
    2: (_LADDER_DOWN,),
    3: (_LADDER_DOWN,),
    4: (_LADDER_UP, _LADDER_DOWN),
    5: (
        Thing("ladder", 77, 77, 134, 157),
        Thing("conveyor", 58, 96),
        Thing("rope", 38, 38, 195, 215),
        Thing("pole", 123, 123, 170, 225),
        Thing("platform", 44, 110, 195, 195),
    ),
    6: (_LADDER_UP,),
    7: (_LADDER_DOWN, *_GATES_AT_ENDS),
    8: (
        Thing("rope", 77, 77, 160, 234),
        Thing("platform", 72, 82),
        Thing("platform", 4, 46),
        Thing("platform", 108, 150),
        Thing("platform", 4, 16, 165, 225),
        Thing("platform", 138, 150, 165, 225),
    ),
    9: (_LADDER_UP,),
    10: (_LADDER_UP, *_CHASM),
    11: (_LADDER_UP, _LADDER_DOWN),
    12: (Thing("gate", 32, 122),),
    13: (_LADDER_UP, _LADDER_DOWN),
    14: (
        Thing("ladder", 77, 77, 134, 160),
        Thing("rope", 68, 68, 160, 225),
        Thing("rope", 85, 85, 180, 225),
        Thing("platform", 64, 90),
        Thing("platform", 4, 38),
        Thing("platform", 116, 150),
    ),
    18: _CHASM,
    19: (_LADDER_UP,),
    20: _CHASM,
    21: (_LADDER_UP,),
    22: (_LADDER_UP, *_CHASM),
}
