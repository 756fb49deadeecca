"""A process that serves this one over a connection.

Forking is unsafe once JAX has started, and `multiprocessing`'s spawn would run an unguarded script
again; so a child is a fresh interpreter that runs this module. It lives until its connection
closes, as that does when the parent dies, however it dies.
"""

import contextlib
import json
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# Terminals and schedulers send these to a whole job. The parent then still needs its children, to
# save their state. A blocked signal stays blocked across exec, so there is no unguarded moment.
_LEFT_TO_THE_PARENT = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class ChildDied(ChildProcessError):
    """A process ended without being asked to."""


class Child:
    """Runs `serve(connection, *fds)`, given as `module:function`, on the given `cores` or on all.

    An exception that it raises or sends is raised by `receive`.
    """

    def __init__(
        self, role: str, serve: str, fds: Sequence[int] = (), cores: Sequence[int] = (), **env: str
    ) -> None:
        self._role = role
        self.connection, theirs = multiprocessing.Pipe()
        fds = (theirs.fileno(), *fds)
        search_path = [str(Path(__file__).parents[1]), *filter(None, map(str, sys.path))]
        env |= {"PYTHONPATH": os.pathsep.join(search_path), "OPENBLAS_NUM_THREADS": "1"}
        signals = [signal.Signals[name] for name in _LEFT_TO_THE_PARENT]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, json.dumps([serve, fds, cores])],
                pass_fds=fds,
                stdin=subprocess.DEVNULL,
                env=os.environ | env,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def send(self, *request: Any) -> None:
        # If it has ended, `receive` says why.
        with contextlib.suppress(ConnectionError):
            self.connection.send(request)

    def receive(self) -> Any:
        try:
            reply = self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise ChildDied(f"{self._role} {self.process.pid} died ({cause})") from None
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def close(self) -> None:
        self.connection.close()
        self.process.kill()  # It holds nothing that needs tidying.
        self.process.wait()


def _main(serve: str, fds: Sequence[int], cores: Sequence[int]) -> None:
    if cores:
        os.sched_setaffinity(0, cores)  # before any library sizes its thread pool
    connection = Connection(fds[0])
    try:
        pkgutil.resolve_name(serve)(connection, *fds[1:])
    except (Exception, KeyboardInterrupt) as error:
        error.add_note(traceback.format_exc())
        with contextlib.suppress(ConnectionError):
            connection.send(error)


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
