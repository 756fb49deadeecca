"""Calling functions in a process on each core, for work that holds the GIL."""

import pkgutil
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

from jaxhint.child import Child
from jaxhint.machine import cores


class WorkerPool:
    def __init__(self) -> None:
        self._children = [Child("worker", f"{__name__}:serve") for _ in range(cores())]
        self._threads, self._idle = ThreadPoolExecutor(cores()), queue.SimpleQueue[Child]()
        for child in self._children:
            self._idle.put(child)

    def starmap[T](self, function: Callable[..., T], arguments: Iterable[tuple]) -> Iterator[T]:
        """The results in order. `function` is one at the top of a module."""

        def call(given: tuple) -> T:
            child = self._idle.get()
            try:
                child.send(f"{function.__module__}:{function.__name__}", *given)
                return child.receive()
            finally:
                self._idle.put(child)

        return self._threads.map(call, arguments)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in self._children:
            child.process.kill()  # which also wakes the thread that waits for it
        self._threads.shutdown()
        for child in self._children:
            child.close()


def serve(connection: Connection) -> None:
    while True:
        name, *arguments = connection.recv()
        connection.send(pkgutil.resolve_name(name)(*arguments))
