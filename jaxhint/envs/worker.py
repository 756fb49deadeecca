"""An emulator process. ALE holds the GIL, so parallel emulators cannot be threads."""

import mmap
import select
import sys
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from jaxhint.child import Child
from jaxhint.errors import InputError


class Worker(Child):
    """Sends one request at a time to a `Players` in another process."""

    def __init__(self, memory_fd: int) -> None:
        super().__init__("emulator worker", f"{__name__}:serve", [memory_fd])
        self._reply_due = False
        self._readable = select.poll()  # the connection's own builds a selector at each call
        self._readable.register(self.connection, select.POLLIN)

    def send(self, *request: Any) -> None:
        # The last reply is still unread after the set-up, and after a wait cut short by Ctrl-C.
        if self._reply_due:
            self.receive()
        super().send(*request)
        self._reply_due = True

    def receive(self) -> Any:
        self._readable.poll()  # if Ctrl-C cuts this wait short, the reply is still due
        self._reply_due = False
        return super().receive()


def serve(connection: Connection, memory_fd: int) -> None:
    # ale-py registers with Gymnasium if it can import it, which would double the start-up time.
    sys.modules["gymnasium"] = None  # type: ignore[assignment]
    from jaxhint.envs.players import RESULT, Players

    slots, rules, share = connection.recv()
    players = Players(slots, rules, np.frombuffer(mmap.mmap(memory_fd, 0), RESULT)[share])
    connection.send(None)
    while True:
        method, *arguments = connection.recv()
        try:
            reply = getattr(players, method)(*arguments)
        except InputError as error:
            reply = error
        connection.send(reply)
