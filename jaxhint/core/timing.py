"""Where each training thread's time goes, and what it uploads, for `jaxhint bench`."""

import threading
import time
from collections import Counter

UPLOADED = "uploaded bytes"


class _Clock(threading.local):
    def __init__(self) -> None:
        self.totals = Counter[str]()
        self.phase, self.since = "other", time.perf_counter()


_clock = _Clock()


def enter(phase: str) -> None:
    """Charge the time from now on to `phase`."""
    now = time.perf_counter()
    _clock.totals[_clock.phase] += now - _clock.since  # type: ignore[assignment]
    _clock.phase, _clock.since = phase, now


def count_upload(size: int) -> None:
    _clock.totals[UPLOADED] += size


def take_totals() -> Counter[str]:
    """This thread's seconds in each phase, and its uploaded bytes, since the last call."""
    enter("other")
    totals, _clock.totals = _clock.totals, Counter()
    return totals
