"""How ξ changes over training."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.errors import unknown

_SHAPES: dict[str, Callable[[Array], Array]] = {
    "constant": jnp.ones_like,
    "rising": lambda phase: phase,
    "falling": lambda phase: 1 - phase,
    "rising-falling": lambda phase: 1 - jnp.abs(2 * phase - 1),
}


def xi_schedule(
    shape: str,
    xi: ArrayLike,
    progress: ArrayLike,
    start: ArrayLike = 0.0,
    end: ArrayLike = 1.0,
) -> Array:
    """ξ at `progress`: linear between 0 and `xi` within [start, end], and 0 outside.

    `shape` is static: "constant", "rising", "falling" or "rising-falling". An empty window gives 0.
    """
    if shape not in _SHAPES:
        raise unknown("schedule", shape, _SHAPES)
    progress, width = jnp.asarray(progress), jnp.subtract(end, start)
    phase = (progress - start) / jnp.where(width > 0, width, 1)
    inside = (width > 0) & (progress >= start) & (progress <= end)
    return jnp.where(inside, xi * _SHAPES[shape](phase), 0)
