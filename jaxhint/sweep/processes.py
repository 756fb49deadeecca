"""Training waves in processes that each keep to their own cores.

A wave's calls are short. Among threads they queue for the GIL and wake other cores for too little.
"""

import os
import queue
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection
from pathlib import Path

from jaxhint import signals
from jaxhint.child import Child
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.trainer import Trainer

_POLL_SECONDS = 0.1


def finish_in_processes(
    folder: Path, indices: Sequence[int], stage: Stage, shares: Sequence[Sequence[int]]
) -> None:
    """`shares` holds the cores of each process. Whichever is idle takes the next wave."""
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()

    def finish(index: int) -> None:
        child = idle.get()
        try:
            _supervise(child, index, stage)
        finally:
            idle.put(child)

    with ExitStack() as stack:
        for cores in shares:
            child = Child("training process", f"{__name__}:serve", cores=cores, JAX_PLATFORMS="cpu")
            stack.enter_context(closing(child)).send(folder.resolve(), bool(stage.callback))
            idle.put(child)
        stage.each(finish, indices, at_once=len(shares))


def _supervise(child: Child, index: int, stage: Stage) -> None:
    child.send("wave", index)
    while True:
        if signals.stop.is_set():
            child.send("stop", None)
        if child.connection.poll(_POLL_SECONDS):
            if (progress := child.receive()) is None:
                return
            child.send("busy", stage.count(*progress))


class _RemoteStage(Stage):
    """Counts its steps in the parent's stage."""

    def __init__(self, connection: Connection, trainer: Trainer, sends_rows: bool) -> None:
        super().__init__("", 0, trainer.run, callback=bool if sends_rows else None)
        self._connection = connection
        self.inbox: dict[str, queue.SimpleQueue[int]] = {
            kind: queue.SimpleQueue() for kind in ("wave", "busy")
        }
        threading.Thread(target=self._listen, daemon=True).start()

    def count(
        self, taken: int, resumed: int, rows: Sequence[dict] = (), ended: tuple = (0, 0)
    ) -> int:
        self._connection.send((taken, resumed, rows, ended))
        return self.inbox["busy"].get()

    def _listen(self) -> None:
        try:
            while True:
                kind, value = self._connection.recv()
                signals.stop.set() if kind == "stop" else self.inbox[kind].put(value)
        finally:
            os._exit(1)  # the parent is gone, and with it the lock on the folder


def serve(connection: Connection) -> None:
    folder, sends_rows = connection.recv()
    trainer = Trainer(folder, progress=False)
    stage = _RemoteStage(connection, trainer, sends_rows)
    while True:
        trainer.finish(stage.inbox["wave"].get(), stage)
        connection.send(None)
