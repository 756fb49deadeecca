"""The back end for saved starts, which EnvPool cannot load: ALE in worker processes."""

import dataclasses
import itertools
import mmap
import os
import tempfile
import weakref
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from jaxhint import settings
from jaxhint.envs.ale import ACTION_NAMES, check_game
from jaxhint.envs.base import Step
from jaxhint.envs.players import Rules, Start, result_dtype
from jaxhint.envs.tasks import Task
from jaxhint.envs.worker import Worker
from jaxhint.errors import InputError
from jaxhint.machine import cores


@dataclasses.dataclass(frozen=True)
class Slot:
    """One environment. Each episode draws one of `tasks`, and reports its index as `Step.start`."""

    tasks: tuple[Task, ...]
    seed: int


class SavedStarts:
    """Environments under the published protocol, each determined by its slot and actions alone.

    An episode loads its task's start, or power-on, and idles. It is terminated by the goal, which
    pays 1, or by a lost life, which pays nothing even at the goal. `max_steps`, idle steps
    included, truncates it. Each `step` plays `repeat` steps of the protocol, or up to the episode's
    end. Use an instance from one thread at a time.
    """

    num_actions = len(ACTION_NAMES)

    def __init__(
        self,
        slots: Sequence[Slot],
        protocol: settings.SavedStart,
        frame_stack: int = 1,
        workers: int | None = None,
        repeat: int = 1,
    ) -> None:
        rules = _rules(protocol)._replace(repeat=repeat)
        # Slots often share a tuple of hundreds of tasks, which is then checked and sent once.
        distinct = {id(slot.tasks): slot.tasks for slot in slots}
        starts = {key: _starts(tasks, rules) for key, tasks in distinct.items()}
        plans = [(starts[id(slot.tasks)], slot.seed) for slot in slots]

        count = min(workers or cores(), len(slots))
        # Neighbouring slots tend to cost the same, so they are dealt out in turn.
        self._shares = [slice(first, None, count) for first in range(count)]
        self._workers: list[Worker] = []
        self._finalizer = weakref.finalize(self, _close_all, self._workers)
        dtype = result_dtype(frame_stack)
        with _nameless_file() as memory:
            memory.truncate(len(slots) * dtype.itemsize)
            self._results = np.frombuffer(mmap.mmap(memory.fileno(), 0), dtype)
            self._workers.extend(Worker(memory.fileno()) for _ in self._shares)
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send(plans[share], rules, dtype, share)

    def reset(self) -> np.ndarray:
        self._ask("reset")
        return self._results["observation"].copy()

    def step(self, actions: np.ndarray) -> Step:
        chosen = np.asarray(actions).tolist()
        if len(chosen) != len(self._results) or min(chosen) < 0 or max(chosen) >= self.num_actions:
            raise ValueError(
                f"expected {len(self._results)} actions from 0 to {self.num_actions - 1},"
                f" not {actions}"
            )
        self._ask("step", chosen)
        results = self._results
        return Step(
            observation=results["observation"].copy(),
            final_observation=results["final_observation"].copy(),
            reward=results["reached"].astype(np.float32),
            score=results["reached"].astype(np.float32),
            terminated=results["terminated"].copy(),
            truncated=results["truncated"].copy(),
            game_over=results["terminated"] | results["truncated"],
            start=results["start"].copy(),
            ram=results["ram"].copy(),
        )

    def screens(self) -> np.ndarray:
        """The colour screens behind the current observations: uint8 [N, 210, 160, 3]."""
        return np.stack(self._gather("screens"))

    def snapshot(self) -> np.ndarray:
        """The number of slots, the frame stack and each slot's size, then each slot's state."""
        parts = self._gather("snapshot")
        header = np.array([*self._layout, *map(len, parts)], "<u4")
        return np.frombuffer(bytearray().join([header.tobytes(), *parts]), np.uint8)

    def restore(self, snapshot: np.ndarray) -> np.ndarray:
        """Continue exactly from a snapshot of the same slots, with any number of workers."""
        saved = np.asarray(snapshot).tobytes()
        body = 4 * (len(self._layout) + len(self._results))
        header = np.frombuffer(saved[:body].ljust(body, b"\0"), "<u4").tolist()
        layout, sizes = header[: len(self._layout)], header[len(self._layout) :]
        if layout != self._layout or body + sum(sizes) != len(saved):
            raise ValueError("the snapshot is damaged, or is of other environments")
        edges = itertools.accumulate(sizes, initial=body)
        self._ask("restore", [saved[begin:end] for begin, end in itertools.pairwise(edges)])
        return self._results["observation"].copy()

    def close(self) -> None:
        self._finalizer()

    @property
    def _layout(self) -> list[int]:
        return list(self._results["observation"].shape[:2])

    def _ask(self, method: str, *per_slot: list[Any]) -> list[Any]:
        """Call a method of every worker's `Players` at once, and return each worker's reply."""
        if not self._finalizer.alive:
            raise ValueError("the environments are closed")
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send(method, *(values[share] for values in per_slot))
        return [worker.receive() for worker in self._workers]

    def _gather(self, method: str) -> list[Any]:
        """Each slot's reply, in order."""
        replies: list[Any] = [None] * len(self._results)
        for share, reply in zip(self._shares, self._ask(method), strict=True):
            replies[share] = reply
        return replies


def check_task(task: Task, protocol: settings.SavedStart) -> None:
    """Refuse what `SavedStarts` would, without starting a worker."""
    _starts([task], _rules(protocol))


def _rules(protocol: settings.SavedStart) -> Rules:
    for name in ("frame_skip", "idle_steps"):
        low, high = getattr(protocol, name)
        if low > high:
            raise InputError(f"saved_start.{name}: the range is reversed; write [{high}, {low}]")
    return Rules(**protocol.model_dump())


def _starts(tasks: Sequence[Task], rules: Rules) -> tuple[Start, ...]:
    for game in {task.game for task in tasks}:
        check_game(game)
    for task in tasks:
        if task.max_steps <= rules.idle_steps[1]:
            raise InputError(
                f"task {task.name!r}: max_steps is {task.max_steps}, but up to"
                f" {rules.idle_steps[1]} idle steps count towards it (saved_start.idle_steps)"
            )
    return tuple(Start(t.name, t.game, t.start, t.goal, t.max_steps, t.recording) for t in tasks)


def _nameless_file() -> IO[bytes]:
    """Memory to share. Having no name, it goes when the last process that maps it does."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("jaxhint"), "r+b")
    return tempfile.TemporaryFile()


def _close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.close()
