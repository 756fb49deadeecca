"""The task suites that ship with the package, and choosing tasks by name."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from jaxhint import envs
from jaxhint.data import fetch, learn
from jaxhint.data.clip_lists import is_clip_list
from jaxhint.data.task_files import read_tasks
from jaxhint.envs.ale import Recording
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.starts import read_start
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError, unknown
from jaxhint.files import user_path

SUITES = ("first-room", "learn")
# The released goals of tasks 3 and 7 are met by leaving the item that their hints say to take.
# These variants ask for it to be taken, and are chosen by name only.
_TAKE = "-take"


def load_tasks(selection: str | Path | Sequence[str | Path], data: Path | None) -> tuple[Task, ...]:
    """Any mix of suites, task files, and tasks of the suites by name.

    With `data`, the tasks of `learn` take the published snapshots and human hints.
    """
    items = [selection] if isinstance(selection, str | Path) else selection
    if not items:
        raise InputError("the list of tasks is empty")
    tasks: dict[str, Task] = {}
    for item in items:
        for task in _select(str(item).strip(), data):
            if task.name in tasks:
                raise InputError(f"task {task.name!r} is listed twice, the second time in {item}")
            tasks[task.name] = task
    return tuple(tasks.values())


def load_start(
    name: str | Path, data: Path | None, game: str = MONTEZUMA
) -> tuple[str, bytes | None, Recording | None]:
    """The game, RAM and recording of a task's start, or a saved one. `game` is for bare RAM."""
    if Path(name).suffix == ".npy":
        start = read_start(user_path(name))
        return start.game or game, start.ram, start.recording
    task, *others = load_tasks([name], data)
    if others:
        raise InputError(f"{name}: holds {1 + len(others)} tasks; name one, or a saved start")
    return task.game, task.start, task.recording


def _select(item: str, data: Path | None) -> tuple[Task, ...]:
    if item in SUITES:
        tasks = tuple(task for name, task in _suite(item).items() if not name.endswith(_TAKE))
    elif Path(item).suffix or Path(item).is_file():
        return read_tasks(user_path(item))
    elif item in _bundled():
        tasks = (_bundled()[item],)
    else:
        raise unknown("suite or task", item, [*SUITES, *_bundled()])
    return tasks if data is None or is_clip_list(data) else _with_published(tasks, data)


@functools.cache
def _suite(name: str) -> dict[str, Task]:
    tasks = read_tasks(Path(envs.__file__).with_name("suites") / f"{name}.toml")
    return {task.name: dataclasses.replace(task, source="bundled") for task in tasks}


def _bundled() -> dict[str, Task]:
    return {name: task for suite in SUITES for name, task in _suite(suite).items()}


def _with_published(tasks: tuple[Task, ...], data: Path) -> tuple[Task, ...]:
    hints = functools.cache(learn.read_task_hints)

    def published(task: Task) -> Task:
        number = task.name.removesuffix(_TAKE)
        snapshot = learn.snapshot_of(number)
        start, unedited = read_start(learn.find(data, snapshot)), fetch.is_public(data, snapshot)
        return dataclasses.replace(
            task,
            hints=hints(data)[number],
            start=start.ram,
            recording=start.recording,
            source="published" if unedited and fetch.is_public(data, learn.TASK_HINTS) else "user",
        )

    return tuple(published(task) if task.name in _suite("learn") else task for task in tasks)
