"""The task suites that ship with the package, and choosing tasks by name."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from jaxhint import envs
from jaxhint.data import learn
from jaxhint.envs.tasks import Task, read_tasks
from jaxhint.errors import InputError, unknown
from jaxhint.files import user_path

SUITES = ("first-room", "learn")
# The released goals of tasks 3 and 7 are met by leaving the item that their hints say to take.
# These variants ask for it to be taken, and are chosen by name only.
_TAKE = "-take"


def load_tasks(selection: str | Sequence[str], data: Path | None) -> tuple[Task, ...]:
    """A suite, a task file, or tasks of the suites by name.

    With `data`, the tasks of `learn` take the published snapshots and human hints.
    """
    if not isinstance(selection, str):
        names = [name.strip() for name in selection]
    elif selection in SUITES:
        names = [name for name in _suite(selection) if not name.endswith(_TAKE)]
    elif Path(selection).suffix or Path(selection).is_file():
        return read_tasks(user_path(selection))
    elif selection in _bundled():
        names = [selection]
    else:
        raise unknown("suite or task", selection, [*SUITES, *_bundled()])
    tasks = _by_name(names)
    return tasks if data is None else _with_published(tasks, data)


@functools.cache
def _suite(name: str) -> dict[str, Task]:
    tasks = read_tasks(Path(envs.__file__).with_name("suites") / f"{name}.toml")
    return {task.name: dataclasses.replace(task, source="bundled") for task in tasks}


def _bundled() -> dict[str, Task]:
    return {name: task for suite in SUITES for name, task in _suite(suite).items()}


def _by_name(names: list[str]) -> tuple[Task, ...]:
    if not names:
        raise InputError("the list of tasks is empty")
    bundled = _bundled()
    for index, name in enumerate(names):
        if name not in bundled:
            raise unknown("task", name, bundled)
        if name in names[:index]:
            raise InputError(f"task {name!r} is listed twice")
    return tuple(bundled[name] for name in names)


def _with_published(tasks: tuple[Task, ...], data: Path) -> tuple[Task, ...]:
    hints = functools.cache(learn.read_task_hints)

    def published(task: Task) -> Task:
        number = task.name.removesuffix(_TAKE)
        start = learn.read_snapshot(data, number)
        return dataclasses.replace(task, hints=hints(data)[number], start=start, source="published")

    return tuple(published(task) if task.name in _suite("learn") else task for task in tasks)
