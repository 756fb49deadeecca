"""Where each training thread's time goes, and what it uploads, for `jaxhint bench`."""

import threading
import time
from collections import Counter

UPLOADED, PROCESSOR = "uploaded bytes", "processor seconds"


class _Clock(threading.local):
    def __init__(self) -> None:
        self.totals = Counter[str]()
        self.phase, self.since, self.processor = "other", time.perf_counter(), time.thread_time()


_clock = _Clock()


def enter(phase: str) -> None:
    """Charge the time from now on to `phase`."""
    now = time.perf_counter()
    _clock.totals[_clock.phase] += now - _clock.since  # type: ignore[assignment]
    _clock.phase, _clock.since = phase, now


def count(name: str, amount: int) -> None:
    _clock.totals[name] += amount


def take_totals() -> Counter[str]:
    """Since the last call: this thread's seconds in each phase, and the costs of it and its
    helpers, in uploaded bytes and processor time."""
    enter("other")
    before, _clock.processor = _clock.processor, time.thread_time()
    totals, _clock.totals = _clock.totals, Counter()
    totals[PROCESSOR] += _clock.processor - before  # type: ignore[assignment]
    return totals
