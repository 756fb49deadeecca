"""Where each training thread's time goes, for `jaxhint bench`."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class _Clock(threading.local):
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.phase, self.since = "other", time.perf_counter()

    def switch(self, phase: str) -> str:
        now, previous = time.perf_counter(), self.phase
        self.seconds[previous] += now - self.since
        self.phase, self.since = phase, now
        return previous


_clock = _Clock()


@contextmanager
def timed(phase: str) -> Iterator[None]:
    """Charge the block to `phase`, less any phase inside it."""
    outer = _clock.switch(phase)
    try:
        yield
    finally:
        _clock.switch(outer)


def take_times() -> dict[str, float]:
    """This thread's seconds in each phase since the last call."""
    _clock.switch(_clock.phase)
    seconds, _clock.seconds = _clock.seconds, defaultdict(float)
    return seconds
