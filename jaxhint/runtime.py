"""Process-wide settings, applied once before the first run."""

import ctypes
import functools
import os
import platform

from jaxhint.files import cache_dir

BASE_BYTES = 2**30  # JAX, the emulators and compiled programs, before any member
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def cores() -> int:
    """The cores that this process may use, which under Slurm are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def prepare() -> None:
    import jax

    if platform.libc_ver()[0] == "glibc":
        # XLA allocates its scratch space at every call. By default glibc hands large blocks back
        # to the kernel, and each call then pays for the page faults again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_ARENA_MAX, 1)
    # Asynchronous CPU calls share one queue, so populations in different threads would take turns.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
