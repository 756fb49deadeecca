"""States from all over the pyramid, to start from. No room or place is favoured."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.search import cell_of
from jaxhint.data.generate.walks import equip, is_ordinary
from jaxhint.follower.montezuma.game import FRAME_COUNTER

_UNTOUCHED_SHARE = 0.6  # of starts, in which the room is as it is first found


class Archive:
    """For each place, the latest state with each set of things that are still in its room."""

    def __init__(self, states: Iterable[np.ndarray]) -> None:
        self._places: dict[tuple[int, ...], dict[int, np.ndarray]] = defaultdict(dict)
        for ram in states:
            self.add(ram)

    def add(self, ram: np.ndarray) -> None:
        if is_ordinary(ram) and not rooms.is_airborne(ram):
            *place, remaining = cell_of(ram)
            self._places[tuple(place)][remaining] = ram

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """With a new inventory, and at a random phase of the gates' cycle."""
        states = list(self._places.values())[rng.integers(len(self._places))]
        untouched = rng.random() < _UNTOUCHED_SHARE
        ram = equip(states[max(states) if untouched else int(rng.choice(list(states)))], rng)
        ram[FRAME_COUNTER] = rng.integers(256)
        return ram

    def states(self) -> np.ndarray:
        return np.array([ram for states in self._places.values() for ram in states.values()])
