"""Atomic, verified checkpoints. The only module that imports Orbax."""

import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxhint.errors import InputError
from jaxhint.training.job import Tree

_KEPT = 2
_ORBAX = threading.Lock()  # its saves share process-wide counters


class Checkpoints:
    """Stores a pytree's leaves as numpy arrays, so that any set of devices can restore them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    @contextmanager
    def _manager(self) -> Iterator[tuple[Any, Any]]:
        import orbax.checkpoint as ocp  # slow, and not needed until the first save

        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(_KEPT),
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
        )
        with _ORBAX, ocp.CheckpointManager(self._folder, options=options) as manager:
            yield manager, ocp.args

    def save(self, step: int, tree: Tree) -> None:
        leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(tree)]
        # Orbax spends milliseconds on each array and refuses empty ones, so they go in as one.
        packed = np.concatenate([leaf.ravel().view(np.uint8) for leaf in leaves])
        index = [
            [name, leaf.dtype.name, leaf.shape]
            for name, leaf in zip(_names(tree), leaves, strict=True)
        ]
        about = {"leaves": index, "crc32": zlib.crc32(packed.data)}
        with self._manager() as (manager, args):
            items = {"arrays": args.StandardSave({"bytes": packed}), "index": args.JsonSave(about)}
            manager.save(step, args=args.Composite(**items))

    def restore(self, like: Tree, warn: Callable[[str], None]) -> Tree | None:
        """The newest sound checkpoint, with the structure of `like`; None if there is none."""
        steps = [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]
        for step in sorted(steps, reverse=True):
            try:
                leaves = self._read(step)
            except Exception as error:  # damage surfaces as any of a dozen types
                path = self._folder / str(step)
                path.rename(self._folder.with_name(f"damaged-{step}-{uuid.uuid4().hex[:6]}"))
                fallback = "the one before" if step > min(steps) else "none"
                warn(f"checkpoint {path} is damaged ({type(error).__name__}); using {fallback}")
                continue
            if list(leaves) != _names(like):
                raise InputError(
                    f"{self._folder}: saved with another network or other reward stages"
                )
            return jax.tree.unflatten(jax.tree.structure(like), leaves.values())
        return None

    def _read(self, step: int) -> dict[str, np.ndarray]:
        with self._manager() as (manager, args):
            wanted = args.Composite(arrays=args.StandardRestore(), index=args.JsonRestore())
            saved = manager.restore(step, args=wanted)
        packed, offset, leaves = np.asarray(saved.arrays["bytes"]), 0, {}
        if zlib.crc32(packed.data) != saved.index["crc32"]:
            raise ValueError("wrong checksum")
        for name, dtype, shape in saved.index["leaves"]:
            leaves[name] = np.ndarray(shape, dtype, packed, offset).copy()
            offset += leaves[name].nbytes
        return leaves


def _names(tree: Tree) -> list[str]:
    return [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
