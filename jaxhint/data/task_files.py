"""The files that describe tasks."""

import functools
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from jaxhint import files
from jaxhint.data.text import words
from jaxhint.envs.ale import RAM_BYTES, Console, check_game
from jaxhint.envs.goals import MONTEZUMA, MONTEZUMA_ADDRESSES, Condition, Goal
from jaxhint.envs.starts import read_start
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError, unknown
from jaxhint.places import located
from jaxhint.schema import Count, Record

MAX_HINT_CHARACTERS = 500
MAX_NAME_CHARACTERS = 100


def read_tasks(path: Path) -> tuple[Task, ...]:
    """The `[[task]]` tables of a TOML file."""
    tasks: dict[str, Task] = {}
    entries = _TaskFile.parse(files.read_toml(path), str(path)).task
    for number, values in enumerate(entries, start=1):
        with located(f"{path}: task {number}"):
            task = _build_task(_Entry.parse(values), path.parent)
            if task.name in tasks:
                first = list(tasks).index(task.name) + 1
                raise InputError(f"name: {task.name!r} is already the name of task {first}")
        tasks[task.name] = task
    return tuple(tasks.values())


def clean_hint(text: str) -> str:
    """A hint in its canonical form, or an `InputError` if it is empty or too long."""
    hint = _clean(text, MAX_HINT_CHARACTERS)
    if not words(hint):
        raise InputError(f"{hint!r} has no words")
    return hint


def _clean(text: str, limit: int) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if not text:
        raise InputError("is empty")
    if len(text) > limit:
        raise InputError(f"has {len(text)} characters, over the limit of {limit}")
    return text


def _listed(form: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, list) or not value:
            raise InputError(f"give a list of at least one, as in {form}")
        return value

    return BeforeValidator(check)


class _TaskFile(Record):
    task: Annotated[tuple[dict[str, Any], ...], _listed("[[task]]")]


class _Entry(Record):
    name: Annotated[str, AfterValidator(lambda name: _clean(name, MAX_NAME_CHARACTERS))]
    game: Annotated[str, AfterValidator(check_game)]
    hints: Annotated[tuple[Annotated[str, AfterValidator(clean_hint)], ...], _listed('["go left"]')]
    goal: dict[str, Any]
    start: str | None = None
    max_steps: Count = Task.max_steps


def _build_task(entry: _Entry, folder: Path) -> Task:
    with located("start"):
        start = recording = None
        if entry.start is not None:
            saved = read_start(folder / entry.start)
            saved.check_game(entry.game)
            start, recording = saved.ram, saved.recording
    with located("goal"):
        goal = _parse_goal(entry.goal, entry.game)
        if goal.holds(np.frombuffer(start or _power_on_ram(entry.game), np.uint8)):
            raise InputError(f"already holds at the start ({goal})")
    return Task(
        entry.name, entry.game, entry.hints, goal, start, entry.max_steps, recording=recording
    )


@functools.cache
def _power_on_ram(game: str) -> bytes:
    return Console(game).ram().tobytes()


def _parse_goal(table: dict[str, Any], game: str) -> Goal:
    if not table:
        raise InputError("give at least one condition")
    conditions: dict[int, Condition] = {}
    for key, value in table.items():
        address = _parse_address(key, game)
        with located(key):
            if address in conditions:
                raise InputError(f"is a second condition on RAM[{address}]")
            negated = isinstance(value, dict) and list(value) == ["not"]
            low, high = _parse_range(value["not"] if negated else value)
            if negated and (low, high) == (0, 255):
                raise InputError("excludes every value")
        name = key if key in MONTEZUMA_ADDRESSES else ""
        conditions[address] = Condition(address, low, high, negated, name)
    return Goal(tuple(conditions[address] for address in sorted(conditions)))


def _parse_address(key: str, game: str) -> int:
    if re.fullmatch(r"-?[0-9]{1,9}", key):
        if not 0 <= int(key) < RAM_BYTES:
            raise InputError(f"address {key} is outside 0 to {RAM_BYTES - 1}")
        return int(key)
    if game != MONTEZUMA:
        raise InputError(f"{key!r} is not a RAM address, and only {MONTEZUMA} has named ones")
    if key not in MONTEZUMA_ADDRESSES:
        raise unknown("key", key, MONTEZUMA_ADDRESSES)
    return MONTEZUMA_ADDRESSES[key]


def _parse_range(value: Any) -> tuple[int, int]:
    bounds = value if isinstance(value, list) else [value, value]
    if [type(bound) for bound in bounds] != [int, int]:
        raise InputError(
            f"should be a whole number, [low, high] or {{ not = ... }}, not {value!r:.80}"
        )
    low, high = bounds
    if low > high:
        raise InputError(f"the range {value} is reversed; write [{high}, {low}]")
    if low < 0 or high > 255:
        raise InputError(f"{value} is outside 0 to 255")
    return low, high
