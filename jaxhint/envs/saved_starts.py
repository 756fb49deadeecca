"""The back end for saved starts, which EnvPool cannot load: ALE in worker processes."""

import dataclasses
import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from jaxhint.envs import settings
from jaxhint.envs.ale import ACTION_NAMES, check_game
from jaxhint.envs.base import Environments, Step
from jaxhint.envs.players import DAMAGED, RESULT, Rules, Start
from jaxhint.envs.tasks import Task
from jaxhint.envs.worker import Worker
from jaxhint.errors import InputError
from jaxhint.machine import cores


@dataclasses.dataclass(frozen=True)
class Slot:
    """One environment. Each episode draws one of `tasks`, and reports its index as `Step.start`."""

    tasks: tuple[Task, ...]
    seed: int


class SavedStarts(Environments):
    """Environments under the published protocol, each determined by its slot and actions alone.

    An episode loads its task's start, or power-on, and idles. It is terminated by the goal, which
    pays 1, or by a lost life, which pays nothing even at the goal. `max_steps`, idle steps
    included, truncates it. Each `step` plays `repeat` steps of the protocol, or up to the episode's
    end. Use an instance from one thread at a time.
    """

    def __init__(
        self,
        slots: Sequence[Slot],
        protocol: settings.SavedStart,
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
        with _anonymous_shared_memory() as memory:
            memory.truncate(len(slots) * RESULT.itemsize)
            self._results = np.frombuffer(mmap.mmap(memory.fileno(), 0), RESULT)
            self._workers.extend(Worker(memory.fileno()) for _ in self._shares)
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send(plans[share], rules, share)

    def reset(self) -> np.ndarray:
        self._ask("reset")
        self._replies()
        return self._results["frame"]

    def send(self, actions: np.ndarray) -> None:
        chosen = actions.tolist()
        if len(chosen) != len(self._results) or min(chosen) < 0 or max(chosen) >= len(ACTION_NAMES):
            raise ValueError(f"expected {len(self._results)} actions from 0 to 17, not {actions}")
        self._ask("step", chosen)

    def receive(self) -> Step:
        self._replies()
        results = self._results
        over = results["terminated"] | results["truncated"]
        return Step(
            observation=results["frame"],
            final_observation=results["final_frame"][over],
            score=results["reward"],
            game_over=over,
            **{
                name: results[name]
                for name in ("reward", "terminated", "truncated", "start", "ram")
            },
        )

    def retire(self, finished: np.ndarray) -> None:
        self._ask("retire", finished.tolist())
        self._replies()

    def screens(self) -> np.ndarray:
        """The colour screens behind the current observations: uint8 [N, 210, 160, 3]."""
        return np.stack(self._gather("screens"))

    def snapshot(self) -> list[bytes]:
        return self._gather("snapshot")

    def restore(self, snapshot: Sequence[bytes], count: Callable[[Step], object]) -> np.ndarray:
        """Continue exactly from a snapshot of the same slots, with any number of workers."""
        if len(snapshot) != len(self._results):
            raise InputError(DAMAGED)
        self._ask("restore", snapshot)
        self._replies()
        return self._results["frame"]

    def close(self) -> None:
        self._finalizer()

    def _ask(self, method: str, *per_slot: Sequence[Any]) -> None:
        """Call a method of every worker's `Players` at once."""
        if not self._finalizer.alive:
            raise ValueError("the environments are closed")
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send(method, *(values[share] for values in per_slot))

    def _replies(self) -> list[Any]:
        return [worker.receive() for worker in self._workers]

    def _gather(self, method: str) -> list[Any]:
        """Each slot's reply, in order."""
        replies: list[Any] = [None] * len(self._results)
        self._ask(method)
        for share, reply in zip(self._shares, self._replies(), strict=True):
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


def _anonymous_shared_memory() -> IO[bytes]:
    """It is freed when the last process that maps it does."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("jaxhint"), "r+b")
    return tempfile.TemporaryFile()


def _close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.close()
