"""Running waves as a Slurm array. The only module that imports submitit."""

import math
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxhint import signals
from jaxhint.errors import InputError
from jaxhint.sweep.runner import run_waves

_DEFAULTS = {"name": "jaxhint", "timeout_min": 240, "cpus_per_task": 2}
_MAX_REQUEUES = 100
_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001


def _submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise InputError(
            "--cluster needs submitit: install jaxhint with its `slurm` extra"
        ) from None
    return submitit


class WaveTask:
    """Slurm warns a task before it pre-empts it or times it out. Ours saves, and is requeued."""

    def __call__(self, folder: Path, indices: Sequence[int]) -> None:
        # submitit's handler exits at once. It is held back until the checkpoints are written.
        warned = threading.Event()

        def warn(*_: object) -> None:
            warned.set()
            signals.stop.set()

        requeue = signal.signal(signal.SIGUSR2, warn)
        try:
            run_waves(folder, indices)
        except signals.Interrupted:
            # SIGTERM alone may be a cancellation. Slurm's next signal says: this one, or SIGKILL.
            warned.wait()
            assert callable(requeue)
            requeue(signal.SIGUSR2, None)

    def checkpoint(self, folder: Path, indices: Sequence[int]) -> Any:
        return _submitit().helpers.DelayedSubmission(self, folder, indices)


def submit(
    folder: Path, indices: Sequence[int], cluster: str, options: Mapping[str, Any], each: int
) -> None:
    """Run the waves in an array whose tasks take at least `each`, and wait for them all."""
    each = max(each, math.ceil(len(indices) / _MAX_ARRAY))
    shares = [indices[start : start + each] for start in range(0, len(indices), each)]
    try:
        executor = _submitit().AutoExecutor(
            folder / "cluster",
            cluster,
            slurm_max_num_timeout=_MAX_REQUEUES,
            local_max_num_timeout=_MAX_REQUEUES,
        )
        executor.update_parameters(**_DEFAULTS | dict(options))
    except (RuntimeError, NameError, ValueError) as error:
        raise InputError(f"--cluster {cluster}: {' '.join(str(error).split())}") from None
    jobs = executor.map_array(WaveTask(), [folder.resolve()] * len(shares), shares)
    with signals.deferred_signals():
        while not all(job.done() for job in jobs):
            time.sleep(1)
            if signals.stop.is_set():
                for job in jobs:
                    job.cancel(check=False)
                raise signals.Interrupted
    for job in jobs:
        job.result()
