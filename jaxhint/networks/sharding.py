"""Where a network runs: on a CPU or not, beside other members, or on several devices."""

from typing import Any

import jax
from jax.sharding import PartitionSpec

VMAP_AXIS = "population"  # the members on one device
MEMBER_AXIS, BATCH_AXIS = "members", "batch"  # of the mesh of devices


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_split() -> bool:
    return jax.sharding.get_abstract_mesh().shape.get(BATCH_AXIS, 1) > 1


def split_batch(batch: Any) -> Any:
    """Share a network's input [B, ...] among a member's devices. XLA then sums the gradients."""
    return (
        jax.lax.with_sharding_constraint(batch, PartitionSpec(BATCH_AXIS)) if is_split() else batch
    )
