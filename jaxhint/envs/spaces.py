"""From Gymnasium's spaces to arrays that a device can hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from jaxhint.envs.base import Observation, Spec
from jaxhint.errors import InputError

_NARROWER = {"float64": "float32", "int64": "int32", "uint64": "uint32"}


class Spaces:
    """Nested dicts and tuples become one flat dict, and a discrete observation a one-hot vector."""

    def __init__(
        self, observations: Any, actions: Any, reward_levels: tuple[float, ...] = ()
    ) -> None:
        if not isinstance(actions, spaces.Discrete):
            raise InputError(f"its actions should be discrete, not {actions!s:.60}")
        self.first_action = int(actions.start)
        # In the order in which JAX lists a dict's leaves.
        self._leaves = sorted(_leaves(observations, ()), key=lambda leaf: _key(leaf[0]))
        parts = [(_key(path), *_form(space)) for path, space in self._leaves]
        self.spec = Spec(tuple(parts), int(actions.n), reward_levels=reward_levels)

    def convert(self, raw: Any) -> Observation:
        """One observation or a batch."""
        parts = []
        for (path, space), (_, shape, dtype) in zip(self._leaves, self.spec.parts, strict=True):
            value = raw
            for key in path:
                value = value[key]
            if isinstance(space, spaces.Discrete):
                value = np.equal.outer(np.subtract(value, space.start), np.arange(space.n))
            parts.append(np.asarray(value, dtype))
            if not space.shape and not isinstance(space, spaces.Discrete):
                parts[-1] = parts[-1].reshape(*parts[-1].shape, *shape)
        return self.spec.assemble(parts)


def _key(path: tuple) -> str:
    return "/".join(map(str, path))


def _leaves(space: Any, path: tuple) -> Iterator[tuple[tuple, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _leaves(space[key], (*path, key))
    else:
        yield path, space


def _form(space: Any) -> tuple[tuple[int, ...], str]:
    if isinstance(space, spaces.Discrete):
        return (int(space.n),), "float32"
    if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        raise InputError(f"its observations should be arrays, or dicts of them, not {space!s:.60}")
    return space.shape or (1,), _NARROWER.get(space.dtype.name, space.dtype.name)
