"""Ctrl-C and SIGTERM as a request to stop, honoured where the state is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

stop = threading.Event()
_deferring = threading.Lock()


class Interrupted(KeyboardInterrupt):
    """Training stopped on request, after saving."""


def check_stop() -> None:
    if stop.is_set():
        raise Interrupted


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Within the block, a signal sets `stop`. Blocks may nest."""
    if not _deferring.acquire(blocking=False):
        yield
        return
    # Only the main thread may set handlers. Under `nohup`, a hang-up stays ignored.
    main = threading.current_thread() is threading.main_thread()
    hang_up = [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) == signal.SIG_DFL)
    numbers = (signal.SIGINT, signal.SIGTERM, *hang_up) if main else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        stop.clear()
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        _deferring.release()
