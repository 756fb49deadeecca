"""Atomic, verified checkpoints: a pytree's leaves by name, which any devices can restore."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np

from jaxhint import migrations
from jaxhint.arrays import Damaged, read_arrays, write_arrays
from jaxhint.core.job import Tree
from jaxhint.errors import InputError
from jaxhint.files import listing, set_aside
from jaxhint.messages import warn

_KEPT = 2
_FILE = "arrays.npz"


class Checkpoints:
    """Saves in `folder`. While that holds none, it restores from `earlier`, in order."""

    def __init__(self, folder: Path, earlier: Iterable[Path] = ()) -> None:
        self._folder, self._earlier = folder, list(earlier)

    def __bool__(self) -> bool:
        return bool(_newest_first(self._folder))

    def save(self, number: int, tree: Tree) -> None:
        scratch = self._folder / ".saving"
        write_arrays(scratch / _FILE, _by_name(tree))
        scratch.rename(self._folder / str(number))
        for old in _newest_first(self._folder)[_KEPT:]:
            # In one step, so that a kill leaves nothing that would pass for damage.
            shutil.rmtree(scratch, ignore_errors=True)
            old.rename(scratch)
        shutil.rmtree(scratch, ignore_errors=True)

    def restore(self, like: Tree) -> Tree | None:
        """The newest sound checkpoint, with the structure of `like`; None if there is none.

        An I/O error proves nothing about a checkpoint, and is raised.
        """
        shutil.rmtree(self._folder / ".saving", ignore_errors=True)
        saved = [
            path for folder in (self._folder, *self._earlier) for path in _newest_first(folder)
        ]
        for path in saved:
            try:
                return _rebuild(like, _read(path, _by_name(like)), path)
            except Damaged as damage:
                set_aside(path, path.parent.parent)
                fallback = "starting again" if path == saved[-1] else "using the one before"
                warn(f"checkpoint {path} is damaged ({damage}); {fallback}")
        return None


def _newest_first(folder: Path) -> list[Path]:
    numbered = (path for path in listing(folder) if path.name.isdecimal())
    return sorted(numbered, key=lambda path: -int(path.name))


def _read(folder: Path, fresh: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if migrations.is_orbax_checkpoint(folder):
        return migrations.checkpoint(folder, fresh)
    try:
        return read_arrays(folder / _FILE)
    except FileNotFoundError:
        raise Damaged(f"it has no {_FILE}") from None


def _by_name(tree: Tree) -> dict[str, np.ndarray]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _rebuild(like: Tree, arrays: dict[str, np.ndarray], path: Path) -> Tree:
    wanted = _by_name(like)
    if wanted.keys() != arrays.keys():
        raise InputError(f"{path}: saved with another network or other reward stages")
    # numpy stores a type that it lacks, such as bfloat16, as plain bytes.
    leaves = [
        arrays[name].view(leaf.dtype) if arrays[name].dtype.kind == "V" else arrays[name]
        for name, leaf in wanted.items()
    ]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
