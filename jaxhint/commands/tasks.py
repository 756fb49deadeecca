"""`jaxhint tasks` and `jaxhint start`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxhint.data.suites import SUITES, load_tasks
from jaxhint.envs.ale import check_game
from jaxhint.envs.recording import parse_actions, record_start
from jaxhint.envs.starts import read_start, write_start
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.files import user_path
from jaxhint.places import located

_EXTRA = ("3-take", "7-take")


def tasks(
    selection: str | Path | Sequence[str | Path] | None = None,
    data: str | Path | None = None,
    picture: str | Path | None = None,
) -> tuple[Task, ...]:
    """Suites, task files or named tasks; by default all that ship. `picture` is a PNG to draw."""
    folder = user_path(data) if data else None
    found = load_tasks(selection or [*SUITES, *_EXTRA], folder)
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
    """Play actions from power-on or from `start`, save that start, and return its RAM."""
    path = user_path(out)
    if path.suffix != ".npy":
        raise InputError(f"{path}: a start is saved as an .npy file")
    if path.exists():
        raise InputError(f"{path}: already exists")
    played = parse_actions(actions) if isinstance(actions, str) else actions
    origin = read_start(user_path(start)) if start else None
    if origin:
        with located(str(start)):
            origin.check_game(check_game(game))
    reached = record_start(game, played, frame_skip, origin)
    write_start(path, reached)
    return np.frombuffer(reached.ram, np.uint8)
