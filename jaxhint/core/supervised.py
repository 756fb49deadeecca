"""The supervised fitting loop, for H, R and behavioural cloning."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxhint.core.job import Metrics, Tree
from jaxhint.core.population import Population

MAX_GRADIENT_NORM = 5.0
_UPDATES_PER_ROW = 20


class Fit:
    """Descent on batches that depend on the update's number alone, so that resuming is exact.

    `update(weights, batch, progress)` is the population's program, and `draw(number)` gives a batch
    with a leading member axis. `steps` counts `batch` samples for each update.
    """

    def __init__(
        self,
        population: Population,
        weights: Tree,
        update: Callable[..., tuple[Tree, dict[str, Any]]],
        draw: Callable[[int], Tree],
        updates: int,
        batch: int = 1,
    ) -> None:
        self.population, self.weights, self.update, self.updates = population, weights, 0, updates
        self._step, self._draw, self._batch = update, draw, batch

    @property
    def steps(self) -> int:
        return self.update * self._batch

    @property
    def finished(self) -> bool:
        return self.update >= self.updates

    @property
    def devices(self) -> list[str]:
        return self.population.devices

    def advance(self) -> Metrics:
        rows, population = [], self.population
        for number in range(self.update, min(self.update + _UPDATES_PER_ROW, self.updates)):
            progress = np.full(population.size, number / self.updates, np.float32)
            self.weights, row = self._step(
                self.weights, *population.put((self._draw(number), progress))
            )
            rows.append(row)
        self.update, rows = self.update + len(rows), population.get(rows)
        return {name: np.mean([row[name] for row in rows], 0) for name in rows[0]}

    def state(self) -> Tree:
        return {"update": np.int64(self.update), "learner": self.population.get(self.weights)}

    def restore(self, state: Tree) -> None:
        self.update, self.weights = int(state["update"]), self.population.put(state["learner"])

    def close(self) -> None:
        """Nothing is held open."""
