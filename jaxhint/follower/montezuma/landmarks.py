"""What the teacher can be asked to reach. The same list serves every room."""

import itertools

import numpy as np

from jaxhint.data import rooms

_BANDS = ((0, 24), (40, 60), (74, 80), (94, 114), (130, 255))  # of x
_LOWER_FLOORS = {1: (192, 148), 5: (195, 157), 8: (None, 155), 14: (None, 160)}  # y, by room

EXITS = LEFT_EXIT, RIGHT_EXIT, TOP_EXIT, BOTTOM_EXIT = range(4)
ITEM, ROPE, _FIRST_PLACE = 4, 5, 6
COUNT = _FIRST_PLACE + 3 * len(_BANDS)  # a place is a band of one of three floors


def reached(before: np.ndarray, after: np.ndarray) -> int:
    """A bit for each landmark that a move between these two states of RAM arrives at."""
    room, x, y = rooms.position(after)
    # Rooms are numbered along each row, and row by row downwards.
    if onwards := room - int(before[rooms.ROOM]):
        return 1 << ((LEFT_EXIT if abs(onwards) == 1 else TOP_EXIT) + (onwards > 0))
    bits = after[rooms.REMAINING] != before[rooms.REMAINING] and count_items(after) < count_items(
        before
    )
    bits = int(bits) << ITEM
    if rooms.is_on_rope(after):
        return bits | 1 << ROPE
    places = itertools.product((rooms.CORRIDOR_Y, *_LOWER_FLOORS.get(room, ())), _BANDS)
    for place, (floor, (left, right)) in enumerate(places, _FIRST_PLACE):
        bits |= (y == floor and left <= x <= right) << place
    return bits


def count_items(ram: np.ndarray) -> int:
    return sum(thing.name in rooms.ITEMS for thing in rooms.things_in(ram))
