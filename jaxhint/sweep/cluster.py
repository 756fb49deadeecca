"""Running waves as a Slurm array. The only module that imports submitit."""

import math
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxhint import runtime, signals
from jaxhint.errors import InputError, unknown
from jaxhint.files import atomic
from jaxhint.machine import cores
from jaxhint.messages import warn
from jaxhint.sweep.devices import announce
from jaxhint.sweep.results import read_manifest
from jaxhint.sweep.runner import run_waves, unfinished

_DEFAULTS = {"name": "jaxhint", "timeout_min": 240, "cpus_per_task": 2}
# The local executor gives up after six time-outs, and nothing here needs one.
_CLUSTERS: dict[str, dict[str, int]] = {"slurm": {}, "local": {"timeout_min": 10**7}}
_MAX_REQUEUES = 100
_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
_ARRAY = "cluster/array"  # holds the id of one that was not seen to end


def _submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise InputError(
            "--cluster needs submitit: install jaxhint with its `slurm` extra"
        ) from None
    return submitit


class WaveTask:
    """Slurm warns a task before it times it out or, if so set up, pre-empts it. Ours saves then."""

    def __call__(self, folder: Path, indices: Sequence[int], gpu: str | None) -> None:
        if gpu is not None:  # submitit's local executor shows every task none, or the same one
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        # submitit's handler exits at once. It is held back until the checkpoints are written.
        warned = threading.Event()

        def hold(*_: object) -> None:
            warned.set()
            signals.stop.set()

        requeue = signal.signal(signal.SIGUSR2, hold)
        try:
            runtime.prepare()
            announce(progress=True)
            run_waves(folder, indices)
        except signals.Interrupted:
            # SIGTERM alone may be a cancellation. Slurm's next signal says: this one, or SIGKILL.
            warned.wait()
            assert callable(requeue)
            requeue(signal.SIGUSR2, None)

    def checkpoint(self, *arguments: Any) -> Any:
        return _submitit().helpers.DelayedSubmission(self, *arguments)


def leave_gpus_free(cluster: str) -> None:
    """Check `cluster`. This process only plans, and must not take the memory that tasks need."""
    if cluster not in _CLUSTERS:
        raise unknown("cluster", cluster, _CLUSTERS)
    _submitit()
    if "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def _local_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in visible.split(",") if gpu.strip() not in ("", "-1")]
    return [str(device.id) for device in jax.local_devices() if device.platform == "gpu"]


def submit(
    folder: Path, indices: Sequence[int], cluster: str, options: Mapping[str, Any], each: int
) -> None:
    """Run the waves in an array whose tasks take at least `each`, and wait for them all.

    Local tasks all run at once, so there is one for each GPU, or else one for every `each` cores.
    """
    gpus = _local_gpus() if cluster == "local" else []
    most = _MAX_ARRAY if cluster == "slurm" else math.ceil(cores() / each)
    count = min(len(gpus), len(indices)) or min(most, math.ceil(len(indices) / each))
    shares = [indices[first::count] for first in range(count)]
    with signals.deferred_signals():
        jobs = _launch(folder.resolve(), shares, gpus[:count] or [None] * count, cluster, options)
        if cluster == "slurm":
            array = jobs[0].job_id.partition("_")[0]
            with atomic(folder / _ARRAY) as scratch:
                scratch.write_text(array)
            warn(f"waiting for Slurm job {array}; its logs are in {folder / 'cluster'}")
            # submitit asks Slurm's accounts, and without them waits for a killed task for ever.
            _wait(lambda: _queued(array), lambda: subprocess.run(["scancel", array]), seconds=5)
            (folder / _ARRAY).unlink()
        else:
            _wait(lambda: not all(j.done() for j in jobs), lambda: [j.cancel() for j in jobs], 0.2)
    left = set(unfinished(folder, read_manifest(folder)))
    if failed := [job for job, share in zip(jobs, shares, strict=True) if left & set(share)]:
        errors = re.findall(r"^[\w.]*Error: .*", failed[0].stderr() or "", re.MULTILINE)
        raise ChildProcessError(
            f"{len(failed)} of {len(jobs)} tasks failed, first {failed[0].job_id}:"
            f" {errors[-1] if errors else 'killed or cancelled'} (see {failed[0].paths.stderr})"
        )


def refuse_live_array(folder: Path) -> None:
    """An array outlives a command that is killed, and the folder must not change under it."""
    if (folder / _ARRAY).is_file() and shutil.which("squeue"):
        array = (folder / _ARRAY).read_text()
        if _queued(array):
            raise InputError(
                f"{folder}: Slurm job {array} may still be training here;"
                f" wait for it, or run `scancel {array}`"
            )


def _launch(
    folder: Path,
    shares: Sequence[Sequence[int]],
    gpus: Sequence[str | None],
    cluster: str,
    options: Mapping[str, Any],
) -> list[Any]:
    submitit = _submitit()
    try:
        executor = submitit.AutoExecutor(
            folder / "cluster",
            cluster,
            slurm_max_num_timeout=_MAX_REQUEUES,
            local_max_num_timeout=_MAX_REQUEUES,
        )
        executor.update_parameters(**_DEFAULTS | dict(options) | _CLUSTERS[cluster])
        return executor.map_array(WaveTask(), [folder] * len(shares), shares, gpus)
    except (AssertionError, NameError, RuntimeError, ValueError) as error:
        raise InputError(f"--cluster {cluster}: {' '.join(str(error).split())}") from None


def _queued(array: str) -> bool:
    """Whether any task waits or runs. While Slurm does not answer, one may."""
    command = ["squeue", "--me", "--all", "--noheader", "--format=%F"]
    listing = subprocess.run(command, capture_output=True, text=True)
    return listing.returncode != 0 or array in listing.stdout.split()


def _wait(alive: Callable[[], bool], cancel: Callable[[], object], seconds: float) -> None:
    while alive():
        time.sleep(seconds)
        if signals.stop.is_set():
            cancel()
            raise signals.Interrupted
