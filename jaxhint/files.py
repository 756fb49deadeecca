"""Reading users' files, writing ours whole or not at all, and the cache folder."""

import functools
import hashlib
import json
import os
import stat
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from jaxhint.errors import InputError
from jaxhint.messages import warn
from jaxhint.signals import check_stop

MEGABYTE = 2**20


def user_path(text: str | Path) -> Path:
    """With `~` expanded. Unlike pathlib, this leaves a name such as `~draft` alone."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def cache_dir() -> Path:
    """Where downloads, rendered frames, trained models and compiled programs are kept."""
    chosen = os.environ.get("JAXHINT_CACHE") or platformdirs.user_cache_dir("jaxhint")
    return user_path(chosen).resolve()


def check_size(path: Path, limit_mb: int) -> None:
    """Refuse anything but a regular file within the limit."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        status = None
    if status is None or not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: no such file")
    if status.st_size > limit_mb * MEGABYTE:
        raise InputError(f"{path}: larger than the limit of {limit_mb} MB")


def read_text(path: Path, limit_mb: int) -> str:
    """UTF-8 text, without its byte-order mark and with any line ending as a newline."""
    check_size(path, limit_mb)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, limit_mb=1))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, not a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename is None:  # as when the disk is full
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def listing(folder: Path) -> list[Path]:
    """What a folder holds, if it exists. Unlike `glob`, this takes no I/O error for emptiness."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


def set_aside(path: Path, folder: Path) -> None:
    """Move something damaged out of the way, so that its owner can still look at it."""
    path.rename(folder / f"damaged-{uuid.uuid4().hex[:6]}-{path.name}")


@contextmanager
def caching() -> Iterator[None]:
    """Around a write to the cache, which a run can do without."""
    try:
        yield
    except (OSError, InputError) as error:
        _warn_once(f"the cache is not kept up: {getattr(error, 'strerror', error)}")


_warn_once = functools.cache(warn)


def locked(path: Path) -> AbstractContextManager[object]:
    """Wait for a lock, which another machine may hold for hours, unless asked to stop."""
    while True:
        try:
            return FileLock(path).acquire(timeout=0.5)
        except Timeout:
            check_stop()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
