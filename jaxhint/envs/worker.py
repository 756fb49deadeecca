"""An emulator process, and the parent's handle on it.

ALE holds the GIL, so parallel emulators need processes. Forking is unsafe once JAX has started,
and `multiprocessing`'s spawn would run an unguarded script again; so a worker is a fresh
interpreter that runs this module. It lives until its connection closes, as that does when the
parent dies, however it dies.
"""

import contextlib
import mmap
import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.errors import InputError

# Terminals and schedulers send these to a whole job. The parent then still needs its workers, to
# save their state. A blocked signal stays blocked across exec, so there is no unguarded moment.
_LEFT_TO_THE_PARENT = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class WorkerDied(ChildProcessError):
    """An emulator process ended without being asked to."""


class Worker:
    """Sends one request at a time to a `Players` in another process."""

    def __init__(self, memory_fd: int) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._reply_due = False
        fds = (theirs.fileno(), memory_fd)
        search_path = [str(Path(__file__).parents[2]), *filter(None, map(str, sys.path))]
        signals = [signal.Signals[name] for name in _LEFT_TO_THE_PARENT]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, fds)],
                pass_fds=fds,
                stdin=subprocess.DEVNULL,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(search_path), "OPENBLAS_NUM_THREADS": "1"},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def send(self, *request: Any) -> None:
        # The last reply is still unread after the set-up, and after a wait cut short by Ctrl-C.
        if self._reply_due:
            self.receive()
        try:
            self._connection.send(request)
        except ConnectionError:
            raise self._died() from None
        self._reply_due = True

    def receive(self) -> Any:
        try:
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._died() from None
        self._reply_due = False
        if isinstance(reply, InputError):
            raise reply
        return reply

    def close(self) -> None:
        self._connection.close()
        self.process.kill()  # It holds nothing that needs tidying.
        self.process.wait()

    def _died(self) -> WorkerDied:
        status = self.process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return WorkerDied(f"emulator worker {self.process.pid} died ({cause})")


def _serve(connection: Connection, memory: mmap.mmap) -> None:
    # ale-py registers with Gymnasium if it can import it, which would double the start-up time.
    sys.modules["gymnasium"] = None  # type: ignore[assignment]
    from jaxhint.envs.players import Players

    slots, rules, dtype, share = connection.recv()
    players = Players(slots, rules, np.frombuffer(memory, dtype)[share])
    connection.send(None)
    while True:
        method, *arguments = connection.recv()
        try:
            reply = getattr(players, method)(*arguments)
        except InputError as error:
            reply = error
        connection.send(reply)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0))
