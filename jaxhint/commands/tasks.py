"""`jaxhint tasks` and `jaxhint start`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxhint.data.suites import SUITES, load_tasks
from jaxhint.envs.recording import parse_actions, record_start
from jaxhint.envs.tasks import Task, read_start
from jaxhint.errors import InputError
from jaxhint.files import atomic, user_path

_EXTRA = ("3-take", "7-take")


def tasks(
    selection: str | Sequence[str] | None = None,
    data: str | Path | None = None,
    picture: str | Path | None = None,
) -> tuple[Task, ...]:
    """A suite, a task file or named tasks; by default all that ship. `picture` is a PNG to draw."""
    folder = user_path(data) if data else None
    selections = [selection] if selection else [*SUITES, _EXTRA]
    found = tuple(task for chosen in selections for task in load_tasks(chosen, folder))
    if picture:
        from jaxhint.report.task_sheet import draw_tasks

        draw_tasks(found, user_path(picture))
    return found


def make_start(
    game: str,
    actions: str | Sequence[int],
    out: str | Path,
    frame_skip: int = 4,
    start: str | Path | None = None,
) -> np.ndarray:
    """Play actions from power-on or from `start`, and save the RAM as a start for task files."""
    path = user_path(out)
    if path.suffix != ".npy":
        raise InputError(f"{path}: a start is saved as an .npy file")
    if path.exists():
        raise InputError(f"{path}: already exists")
    played = parse_actions(actions) if isinstance(actions, str) else actions
    origin = read_start(user_path(start)) if start else None
    ram = np.frombuffer(record_start(game, played, frame_skip, origin), np.uint8)
    with atomic(path) as scratch:
        np.save(scratch, ram)
    return ram
