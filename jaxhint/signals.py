"""Ctrl-C and SIGTERM as a request to stop, honoured where the state is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

stop = threading.Event()


class Interrupted(KeyboardInterrupt):
    """Training stopped on request, after saving."""


def check_stop() -> None:
    if stop.is_set():
        raise Interrupted


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Within the block, a signal sets `stop`."""
    # Only the main thread may set handlers.
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        stop.clear()
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
