"""Goals as conditions on a console's RAM."""

import dataclasses
from typing import Self

import numpy as np

MONTEZUMA = "montezuma_revenge"
MONTEZUMA_ADDRESSES = {"room": 3, "x": 42, "y": 43, "item": 49, "lives": 58, "key": 101}


@dataclasses.dataclass(frozen=True)
class Condition:
    """The byte at `address` lies within `low` to `high` inclusive, or outside if `negated`."""

    address: int
    low: int
    high: int
    negated: bool = False
    name: str = dataclasses.field(default="", compare=False)

    def holds(self, ram: np.ndarray) -> np.ndarray:
        # Indexing the transpose gives one console a scalar, ten times cheaper than a 0-d array.
        byte = ram.T[self.address].T
        return ((self.low <= byte) & (byte <= self.high)) != self.negated

    def __str__(self) -> str:
        name = self.name or f"RAM[{self.address}]"
        if self.low == self.high:
            return f"{name} {'!=' if self.negated else '='} {self.low}"
        return f"{name} {'not in' if self.negated else 'in'} {self.low}..{self.high}"


_NOT_CHANGING_ROOM = Condition(4, 2, 2, negated=True)  # the game's own flag for that one frame


@dataclasses.dataclass(frozen=True)
class Goal:
    """Met when all its conditions, of which there is at least one, hold at once."""

    conditions: tuple[Condition, ...]

    def holds(self, ram: np.ndarray) -> np.ndarray:
        """uint8 [..., 128] -> bool [...]."""
        met = self.conditions[0].holds(ram)
        for condition in self.conditions[1:]:
            met = met & condition.holds(ram)
        return met

    def outside_room_changes(self) -> Self:
        """For Montezuma's Revenge, where the room changes a frame before the position does."""
        return type(self)((*self.conditions, _NOT_CHANGING_ROOM))

    def bounds(self, address: int) -> tuple[int, int] | None:
        """The inclusive range that the goal asks of one byte, if it asks for one."""
        for condition in self.conditions:
            if condition.address == address and not condition.negated:
                return condition.low, condition.high
        return None

    def __str__(self) -> str:
        return ", ".join(map(str, self.conditions))
