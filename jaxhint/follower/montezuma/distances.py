"""How far each landmark is, along the moves played so far, if nothing were ever in the way."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from jaxhint.follower.montezuma import landmarks
from jaxhint.follower.montezuma.game import FEATURES

_STRIDE, _PIXEL_COST = 5, 0.375  # pixels, and steps for each
_ROOM, _X, _Y = (list(FEATURES).index(name) for name in ("room", "x", "y"))


def _places(features: np.ndarray) -> np.ndarray:
    return features[..., [_ROOM, _X, _Y]] @ np.int32([2**16, 2**8, 1])


def _strides(places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Places within a stride of each other are joined, whether or not it has yet been played."""
    for pixels, axis in itertools.product(range(-_STRIDE, _STRIDE + 1), (2**8, 1)):
        targets = np.searchsorted(places[:-1], places + pixels * axis)
        (sources,) = np.nonzero(places[targets] == places + pixels * axis)
        yield sources, targets[sources], np.full(len(sources), abs(pixels) * _PIXEL_COST, "f4")


class Distances(NamedTuple):
    places: np.ndarray  # [P] sorted
    steps: np.ndarray  # [P, landmarks], infinite where no way is known

    @classmethod
    def unknown(cls) -> Self:
        return cls(np.zeros(1, np.int32), np.full((1, landmarks.COUNT), np.inf, np.float32))

    @classmethod
    def along(
        cls,
        before: np.ndarray,
        after: np.ndarray,
        costs: np.ndarray,
        reached: np.ndarray,
        ended: np.ndarray,
    ) -> Self:
        """Bellman-Ford, over moves given as in `Transitions`."""
        places, nodes = np.unique(_places(np.stack([before, after])), return_inverse=True)
        sources, targets = nodes.reshape(2, -1)
        steps = np.full((len(places), landmarks.COUNT), np.inf, np.float32)
        for landmark, column in enumerate(steps.T):
            arrives = reached >> landmark & 1 > 0
            np.minimum.at(column, sources[arrives], costs[arrives])
        moves = sources[~ended], targets[~ended], costs[~ended]
        sources, targets, costs = map(np.concatenate, zip(moves, *_strides(places), strict=True))
        # Of the moves between two places, the cheapest.
        order = np.argsort(costs)
        edges = order[
            np.unique(sources[order] * len(places) + targets[order], return_index=True)[1]
        ]
        origins, firsts = np.unique(sources[edges], return_index=True)
        targets, costs = targets[edges], costs[edges, None]
        while (
            (through := np.minimum.reduceat(steps[targets] + costs, firsts)) < steps[origins]
        ).any():
            steps[origins] = np.minimum(steps[origins], through)
        return cls(places, steps)

    def at(self, features: np.ndarray) -> np.ndarray:
        """[..., landmarks]. A place that is new takes the figures of the next in order."""
        return self.steps[np.searchsorted(self.places[:-1], _places(features))]
