"""Running a function that is written for one member over a population, on any devices."""

import functools
import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxhint.core.job import Tree
from jaxhint.core.timing import UPLOADED, count
from jaxhint.networks import sharding
from jaxhint.networks.sharding import BATCH_AXIS, MEMBER_AXIS, VMAP_AXIS

# Programs that sum across devices must reach them all in one order, or they wait for each other.
_LAUNCHING = threading.Lock()


@dataclass(frozen=True)
class Population:
    """`size` members. With more devices than members, each is split over those that share `batch`.

    On the devices, copies of the last member make up an equal number for each. `put` adds them and
    `get` drops them, and nothing else crosses between the host and the devices.
    """

    size: int
    batch: int = 1

    @functools.cached_property
    def _per_device(self) -> int:
        return math.ceil(self.size / jax.local_device_count())

    @functools.cached_property
    def _mesh(self) -> Mesh:
        devices, rows = jax.local_devices(), math.ceil(self.size / self._per_device)
        split = max(n for n in range(1, len(devices) // rows + 1) if self.batch % n == 0)
        split = split if self._per_device == 1 else 1
        return Mesh(np.reshape(devices[: rows * split], (rows, split)), (MEMBER_AXIS, BATCH_AXIS))  # type: ignore[call-overload]

    @functools.cached_property
    def _padding(self) -> int:
        return self._per_device * self._mesh.shape[MEMBER_AXIS] - self.size

    @property
    def is_split(self) -> bool:
        return self._mesh.shape[BATCH_AXIS] > 1

    @property
    def devices(self) -> list[str]:
        return [f"{d.platform}:{d.id} ({d.device_kind})" for d in self._mesh.devices.flat]

    def _sharding(self, *axes: str) -> NamedSharding | None:
        return NamedSharding(self._mesh, PartitionSpec(*axes)) if self._mesh.size > 1 else None

    def put(self, tree: Tree) -> Tree:
        """Host arrays [size, ...], which must not change afterwards."""
        return jax.tree.map(lambda x: self._put(np.asarray(x), MEMBER_AXIS), tree)

    @functools.cached_property
    def _reads_host_memory(self) -> bool:
        return self._mesh.size == 1 and sharding.on_cpu()

    def put_batch(self, array: np.ndarray) -> Any:
        """[size, batch, ...], of which each of a member's devices is sent only its share."""
        if self._reads_host_memory:  # `device_put` would cost as much as a small network
            count(UPLOADED, array.nbytes)
            return array
        return self._put(array, MEMBER_AXIS, BATCH_AXIS)

    def _put(self, array: np.ndarray, *axes: str) -> jax.Array:
        if self._padding:
            array = np.concatenate([array, *[array[-1:]] * self._padding])
        count(UPLOADED, array.nbytes)
        return jax.device_put(array, self._sharding(*axes))

    def get(self, tree: Tree) -> Tree:
        """Copies, which outlast the reuse of the originals' memory."""
        with jax.transfer_guard_device_to_host("allow"):  # as `device_get`, at a tenth of its cost
            return jax.tree.map(lambda x: np.array(x)[: self.size], tree)

    def program(self, function: Callable, *static: Hashable, donate: bool = False) -> Callable:
        """`function(*static, ...)` for every member at once, jitted.

        Each argument and result has a leading member axis. `donate` reuses the first argument's
        memory. Populations of equal shape share the compiled program.
        """
        jitted = _jit(self._mesh, self._per_device, function, static, donate)

        def in_turn(*arguments: Any) -> Any:
            with _LAUNCHING:
                return jax.block_until_ready(jitted(*arguments))

        def in_place(*arguments: Any) -> Any:
            with jax.transfer_guard_host_to_device("allow"):
                return jitted(*arguments)

        return in_turn if self.is_split else in_place if self._reads_host_memory else jitted


_ONE_AT_A_TIME: set[Callable] = set()


def one_at_a_time[F: Callable](function: F) -> F:
    """Run it for each member in turn. A batched QR, as in initialising, can deadlock XLA:CPU."""
    _ONE_AT_A_TIME.add(function)
    return function


@functools.cache
def _jit(mesh: Mesh, per_device: int, function: Callable, static: tuple, donate: bool) -> Callable:
    one = functools.partial(function, *static)

    def mapped(*arguments: Any) -> Any:
        if per_device == 1:  # a batch axis of 1 would still cost XLA:CPU its quickest products
            return jax.tree.map(lambda x: x[None], one(*jax.tree.map(lambda x: x[0], arguments)))
        if function in _ONE_AT_A_TIME:
            return jax.lax.map(lambda own: one(*own), arguments)
        return jax.vmap(one, axis_name=VMAP_AXIS)(*arguments)

    mapped.__name__, donated = function.__name__, (0,) * donate
    if mesh.size == 1:
        return jax.jit(mapped, donate_argnums=donated)
    spec = PartitionSpec(MEMBER_AXIS)
    sharded = jax.shard_map(
        mapped, mesh=mesh, in_specs=spec, out_specs=spec, axis_names={MEMBER_AXIS}, check_vma=False
    )
    return jax.jit(sharded, donate_argnums=donated, out_shardings=NamedSharding(mesh, spec))
