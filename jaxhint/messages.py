"""Printing. A closed pipe or a narrow locale costs the text, and never the run."""

import errno
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any


class Stream:
    """`sys.stdout` or `sys.stderr`, by name, as it is at the time of each write."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(getattr(sys, self._name), attribute)

    def write(self, text: str) -> None:
        encoding = self.encoding or "utf-8"
        shown = text.encode(encoding, "backslashreplace").decode(encoding)
        self._attempt(lambda stream: stream.write(shown))

    def flush(self) -> None:
        self._attempt(lambda stream: stream.flush())

    def _attempt(self, action: Callable[[Any], object]) -> None:
        try:
            action(getattr(sys, self._name))
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):  # a pipe or a terminal that has closed
                raise
            # Python's own last flush, and any library that prints, would fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())


stdout, stderr = Stream("stdout"), Stream("stderr")


def say(text: object) -> None:
    stdout.write(f"{text}\n")
    stdout.flush()


def warn(message: str) -> None:
    progress_bar().write(f"jaxhint: {message}", file=stderr)


@functools.cache
def progress_bar() -> Any:
    """tqdm's class, with a lock for threads: its own would start a process to track it."""
    from tqdm import tqdm  # too slow an import for `--help`

    class Bar(tqdm):
        _lock = threading.RLock()

    return Bar
