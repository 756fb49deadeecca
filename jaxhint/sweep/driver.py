"""Driving jobs to their end, a few at a time, with checkpoints and a progress bar."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxhint import signals
from jaxhint.core.job import Job
from jaxhint.messages import progress_bar, stderr
from jaxhint.sweep.checkpoints import Checkpoints
from jaxhint.sweep.config import Run
from jaxhint.sweep.history import History

Callback = Callable[[dict[str, Any]], object]

_RECENT_EPISODES = 30  # about as many as the bar's score is the mean of


class Stage:
    """Jobs that run under one progress bar, such as all the waves of a study."""

    def __init__(self, name: str, steps: int, run: Run, callback: Callback | None = None) -> None:
        self.callback, self._recent = callback, np.zeros(2)
        self._run, self._busy, self._lock = run, 0, threading.Lock()
        self._bar = progress_bar()(
            desc=name,
            file=stderr,
            dynamic_ncols=True,
            total=steps,
            unit=" steps",
            unit_scale=True,
            smoothing=0.02,
            disable=not run.progress,
            mininterval=0.5 if stderr.isatty() else 15,  # spare a log file
            miniters=1,
        )

    def each[T](self, work: Callable[[T], object], items: Sequence[T], at_once: int) -> None:
        """Work through the items in threads. XLA and the emulators release the GIL.

        If one fails, the others save and stop, and its error is raised.
        """

        def counted(item: T) -> None:
            signals.check_stop()
            with self._occupied():
                work(item)

        with self._bar, ThreadPoolExecutor(at_once) as threads:
            futures = [threads.submit(counted, item) for item in items]
            try:
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                if not all(future.done() for future in futures):
                    signals.stop.set()
        errors = [error for future in futures if (error := future.exception())]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, signals.Interrupted))

    def count(
        self,
        taken: int,
        resumed: int,
        rows: Sequence[dict[str, Any]] = (),
        ended: tuple[float, float] = (0, 0),
    ) -> int:
        """Note steps taken now, and in an earlier run, and the episodes ended and their returns.

        Returns how many jobs share the machine.
        """
        with self._lock:
            self._recent = self._recent * (1 - 1 / _RECENT_EPISODES) ** ended[0] + ended
            if ended[0]:
                self._bar.set_postfix_str(f"score {self._recent[1] / self._recent[0]:,.2f}", False)
            for row in rows if self.callback else ():
                self.callback(row)  # type: ignore[misc]
            self._bar.total -= resumed
            self._bar.update(taken)
            return self._busy

    @contextmanager
    def _occupied(self) -> Iterator[None]:
        with self._lock:
            self._busy += 1
        try:
            yield
        finally:
            with self._lock:
                self._busy -= 1

    def drive(
        self,
        job: Job,
        members: int,
        steps: int,
        checkpoints: Checkpoints,
        on_save: Callable[[History], object] | None = None,
        names: Sequence[str] = (),
    ) -> History:
        """Train from the newest checkpoint, if there is one, until the job finishes.

        Without `on_save` the caller keeps only the job's product, so the end needs no checkpoint.
        """
        history = History()

        def state() -> dict:
            return {"job": job.state(), "history": history.state()}

        def ended() -> bool:
            return job.finished or _all_failed(history)

        if saved := checkpoints.restore(state()):
            job.restore(saved["job"])
            history = History.from_state(saved["history"])
            if ended() and not checkpoints:  # a shorter run had already come this far
                checkpoints.save(len(history.steps), state())
            if on_save:  # a kill may have come between the checkpoint and this
                on_save(history)
        del saved
        history.devices = list(dict.fromkeys([*history.devices, *job.devices]))
        self.count(0, members * min(job.steps, steps))
        saved_at = time.monotonic()
        while not ended():
            began, before = time.monotonic(), job.steps
            metrics = job.advance()
            rows = [
                {"id": name, "step": job.steps, **{k: float(v[i]) for k, v in metrics.items()}}
                for i, name in enumerate(names if self.callback else ())
            ]
            episodes, returns = (
                float(np.sum(metrics.get(k, 0))) for k in ("episodes", "return_sum")
            )
            taken = members * (min(job.steps, steps) - min(before, steps))
            busy = self.count(taken, 0, rows, (episodes, returns))
            history.add(job.steps, metrics, (time.monotonic() - began) / busy)
            stopping = signals.stop.is_set()
            due = time.monotonic() - saved_at >= self._run.checkpoint_seconds
            if stopping or due or (on_save and ended()):
                checkpoints.save(len(history.steps), state())
                if on_save:
                    on_save(history)
                saved_at = time.monotonic()
            if stopping:
                raise signals.Interrupted
        return history


def _all_failed(history: History) -> bool:
    return (
        bool(history.rows) and not np.isfinite(history.rows[-1][history.names.index("loss")]).any()
    )
