"""Running a function that is written for one member over a whole population."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxhint.networks.patches import Patches, PatchIndex
from jaxhint.networks.policy import Observations
from jaxhint.training.job import Tree
from jaxhint.training.timing import timed

_AXIS = "members"


def _mesh(members: int) -> Mesh:
    """As many local devices as share the members evenly."""
    devices = jax.local_devices()
    count = max(n for n in range(1, len(devices) + 1) if members % n == 0)
    return Mesh(np.array(devices[:count]), (_AXIS,))


def to_devices(tree: Tree) -> Tree:
    """Place arrays with a leading member axis where `over_members` will want them."""
    mesh = _mesh(len(jax.tree.leaves(tree)[0]))
    return jax.device_put(
        tree, NamedSharding(mesh, PartitionSpec(_AXIS)) if mesh.size > 1 else None
    )


@functools.cache
def over_members(
    members: int, function: Callable, *static: Hashable, donate: bool = False
) -> Callable:
    """`function(*static, ...)`, vmapped over members, sharded over devices, and jitted.

    Every argument and result has a leading member axis. `donate` reuses the first argument's
    memory. The result is cached, so populations with equal shapes compile once.
    """

    def one(*args: Any) -> Any:
        return function(*static, *jax.tree.map(_share_loops, args, is_leaf=_is_patches))

    def alone(*args: Any) -> Any:
        # A batch axis of 1 would still cost XLA:CPU its quickest matrix products.
        results = function(*static, *jax.tree.map(lambda x: x[0], args))
        return jax.tree.map(lambda x: x[None], results)

    mesh = _mesh(members)
    mapped = alone if members == mesh.size else jax.vmap(one, axis_name="vmap")
    if mesh.size > 1:
        spec = PartitionSpec(_AXIS)
        mapped = jax.shard_map(mapped, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return jax.jit(mapped, donate_argnums=(0,) if donate else ())


def _is_patches(node: Any) -> bool:
    return isinstance(node, Patches)


def _share_loops(node: Any) -> Any:
    # Loops of different lengths under vmap would copy their whole table at every turn.
    return node._replace(filled=jax.lax.pmax(node.filled, "vmap")) if _is_patches(node) else node


def shares_patches() -> bool:
    """A CPU is short of arithmetic. An accelerator's host is short of time to find patches."""
    return jax.default_backend() == "cpu"


class ObservationSet:
    """Each member's observations [members, N, ...], from which batches are picked."""

    @timed("patch ids")
    def __init__(self, observations: np.ndarray, convolved: bool = True) -> None:
        self._host = observations
        on_cpu = observations.ndim == 5 and shares_patches()
        # A lone frame is convolved sooner than its patches are found.
        shared = on_cpu and convolved and observations.shape[1] > 1
        self._indices = [PatchIndex(frames) for frames in observations] if shared else []
        # Inside a loop, XLA:CPU differentiates a dense convolution many times more slowly.
        self.suits_loops = shared or not on_cpu

    @functools.cached_property
    def _device(self) -> jax.Array:
        return to_devices(self._host)

    def all(self) -> Observations:
        return Observations(self._host, None, self._patches(None))

    def pick(self, rows: np.ndarray) -> Observations:
        """`rows` is [..., members, B]. The patches get the same leading axes."""
        return Observations(self._device, rows, self._patches(rows))

    @timed("patch ids")
    def _patches(self, rows: np.ndarray | None) -> Patches | None:
        if not self._indices:
            return None
        shape = (len(self._indices),) if rows is None else rows.shape[:-1]
        each = [
            self._indices[at[-1]].select(None if rows is None else rows[at])
            for at in np.ndindex(shape)
        ]
        fields = zip(*each, strict=True)
        return Patches(*(np.array(field).reshape(*shape, *field[0].shape) for field in fields))
