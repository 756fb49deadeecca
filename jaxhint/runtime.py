"""Process-wide settings, applied once before the first run."""

import ctypes
import functools
import platform
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxhint.files import cache_dir

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_DAMAGED_PROGRAM = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")


@functools.cache
def prepare() -> None:
    import jax

    if platform.libc_ver()[0] == "glibc":
        keep_freed_memory(ctypes.CDLL(None))
    # Asynchronous CPU calls share one queue, so populations in different threads would take turns.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        _forgive_cache_errors(cache_dir() / "xla")


def keep_freed_memory(libc: Any) -> None:
    """XLA allocates its scratch space at every call. By default glibc hands large blocks back to
    the kernel, and each call then pays for the page faults again."""
    libc.mallopt(_M_MMAP_MAX, 0)  # up to 2.34, glibc refuses to raise M_MMAP_THRESHOLD far enough
    libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
    libc.mallopt(_M_ARENA_MAX, 1)


def _forgive_cache_errors(folder: Path) -> None:
    """JAX compiles a damaged entry again, but only warns, and replaces none that exists."""
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache entry")
    show = warnings.showwarning

    def replace_or_show(message: Any, *details: Any, **named: Any) -> None:
        if not (damaged := _DAMAGED_PROGRAM.match(str(message))):
            return show(message, *details, **named)
        for entry in folder.glob(f"{damaged[1]}-*"):
            with suppress(OSError):
                entry.unlink()
        return None

    warnings.showwarning = replace_or_show
