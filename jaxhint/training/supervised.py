"""The supervised fitting loop, for H, R and behavioural cloning."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxhint.training.descent import Loss, StepSize, descend, with_moments
from jaxhint.training.job import Metrics, Tree
from jaxhint.training.population import to_devices

_UPDATES_PER_ADVANCE = 20
_MAX_GRADIENT_NORM = 5.0


class Fit:
    """Adam on batches that depend on the update's number alone, so that resuming is exact.

    `params`, `learning_rates` and each `draw(update)` have a leading member axis. The learning
    rate falls linearly to 0. `steps` counts `batch` samples for each update.
    """

    def __init__(
        self,
        network: nn.Module,
        loss: Loss,
        params: Tree,
        learning_rates: np.ndarray,
        draw: Callable[[int], Any],
        updates: int,
        batch: int = 1,
    ) -> None:
        self.weights = with_moments(params)
        self.update, self.updates = 0, updates
        self._step = functools.partial(descend, loss, network)
        self._rates, self._draw, self._batch = learning_rates.astype(np.float32), draw, batch

    @property
    def steps(self) -> int:
        return self.update * self._batch

    @property
    def finished(self) -> bool:
        return self.update >= self.updates

    def advance(self) -> Metrics:
        losses, limit = [], np.full_like(self._rates, _MAX_GRADIENT_NORM)
        for update in range(self.update, min(self.update + _UPDATES_PER_ADVANCE, self.updates)):
            size = StepSize(self._rates * (1 - update / self.updates), limit)
            self.weights, metrics = self._step(self.weights, size, self._draw(update))
            losses.append(metrics["loss"])
        self.update += len(losses)
        return {"loss": np.mean(jax.device_get(losses), 0)}

    def state(self) -> Tree:
        return {"update": np.int64(self.update), "weights": self.weights}

    def restore(self, state: Tree) -> None:
        self.update, self.weights = int(state["update"]), to_devices(state["weights"])

    def close(self) -> None:
        """Nothing is held open."""
