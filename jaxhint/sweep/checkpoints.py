"""Atomic, verified checkpoints. The only module that imports Orbax."""

import logging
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
        # Orbax's threads log a traceback for each error, which they then raise here too.
        log = logging.getLogger("absl")
        with _ORBAX:
            was, log.disabled = log.disabled, True
            try:
                with ocp.CheckpointManager(self._folder, options=options) as manager:
                    yield manager, ocp.args
            finally:
                log.disabled = was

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
            try:
                manager.save(step, args=args.Composite(**items))
            except (OSError, ValueError) as error:  # TensorStore's I/O errors are ValueErrors
                cause = getattr(error, "strerror", "") or str(error).partition(" [os_")[0]
                raise OSError(f"{self._folder}: cannot save a checkpoint: {cause}") from error

    def restore(self, like: Tree, warn: Callable[[str], None]) -> Tree | None:
        """The newest sound checkpoint, with the structure of `like`; None if there is none."""
        steps = [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]
        for step in sorted(steps, reverse=True):
            try:
                leaves = self._read(step)
            except (ImportError, MemoryError, PermissionError):
                raise  # the machine's fault, not the checkpoint's
            except Exception as error:  # damage surfaces as any of a dozen types
                path = self._folder / str(step)
                path.rename(self._folder.with_name(f"damaged-{step}-{uuid.uuid4().hex[:6]}"))
                fallback = "using the one before" if step > min(steps) else "starting again"
                warn(f"checkpoint {path} is damaged ({type(error).__name__}); {fallback}")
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
