"""A picture of tasks: each one's start, goal and hints."""

import functools
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from jaxhint import files
from jaxhint.envs.ale import NOOP, SCREEN_HEIGHT, SCREEN_WIDTH, Console
from jaxhint.envs.goals import MONTEZUMA, MONTEZUMA_ADDRESSES
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError

MAX_TASKS = 200
_COLUMNS = 5
_HINTS_SHOWN = 6
_LINE_CHARACTERS = 46
# In inches. Atari pixels are wider than tall: the screen was 4:3.
_PANEL_WIDTH, _PANEL_HEIGHT, _MARGIN, _TITLE, _LINE = 3.2, 2.4, 0.15, 0.3, 0.165
# Montezuma's hero in pixels. His left edge is at column x - 1, and his top at row _TOP_AT_0 - y.
_HERO_WIDTH, _HERO_HEIGHT, _TOP_AT_0 = 8, 20, 308


def draw_tasks(tasks: Sequence[Task], path: Path) -> None:
    """Write one PNG. In Montezuma a box marks the goal, dashed if it is in another room."""
    if not 1 <= len(tasks) <= MAX_TASKS:
        raise InputError(f"a sheet holds 1 to {MAX_TASKS} tasks, not {len(tasks)}")
    captions = [_caption(task) for task in tasks]
    columns = min(_COLUMNS, len(tasks))
    cell_width = _PANEL_WIDTH + 2 * _MARGIN
    cell_height = _TITLE + _PANEL_HEIGHT + _LINE * max(map(len, captions)) + _MARGIN
    width, height = columns * cell_width, math.ceil(len(tasks) / columns) * cell_height
    figure = Figure(figsize=(width, height), dpi=100)
    console = functools.cache(Console)
    for index, (task, caption) in enumerate(zip(tasks, captions, strict=True)):
        row, column = divmod(index, columns)
        left = column * cell_width + _MARGIN
        bottom = height - row * cell_height - _TITLE - _PANEL_HEIGHT
        axes = figure.add_axes(
            (left / width, bottom / height, _PANEL_WIDTH / width, _PANEL_HEIGHT / height)
        )
        _draw_task(axes, task, caption, console(task.game))
    with files.atomic(path) as scratch:
        figure.savefig(scratch, format="png")


def goal_box(task: Task) -> tuple[int, int, int, int] | None:
    """Left, top, width and height of the pixels that the hero may cover at the goal."""
    if task.game != MONTEZUMA or task.goal is None:
        return None
    across, up = (task.goal.bounds(MONTEZUMA_ADDRESSES[axis]) for axis in "xy")
    if across is None and up is None:
        return None
    left, right = (across[0] - 1, across[1] - 1 + _HERO_WIDTH) if across else (0, SCREEN_WIDTH)
    top, bottom = (
        (_TOP_AT_0 - up[1], _TOP_AT_0 - up[0] + _HERO_HEIGHT) if up else (0, SCREEN_HEIGHT)
    )
    return left, top, right - left, bottom - top


def _draw_task(axes: Axes, task: Task, caption: list[str], console: Console) -> None:
    console.prepare(task.start, task.recording)
    console.act(NOOP)
    extent = (0, SCREEN_WIDTH, SCREEN_HEIGHT, 0)
    axes.imshow(console.screen(), extent=extent, aspect="auto", interpolation="nearest")
    axes.set_autoscale_on(False)
    axes.set_axis_off()
    if task.goal and (box := goal_box(task)):
        room = MONTEZUMA_ADDRESSES["room"]
        first, last = task.goal.bounds(room) or (0, 255)
        style = "solid" if first <= console.ram()[room] <= last else "dashed"
        axes.add_patch(Rectangle(box[:2], *box[2:], fill=False, color="lime", lw=2, ls=style))
    name = task.name if len(task.name) <= 28 else f"{task.name[:27]}…"
    axes.set_title(f"{name} ({task.source})", loc="left", size=10, parse_math=False)
    text = "\n".join(caption)
    axes.text(0, -0.03, text, transform=axes.transAxes, va="top", size=9, parse_math=False)


def _caption(task: Task) -> list[str]:
    paragraphs = [f"goal: {task.goal}"] if task.goal else []
    paragraphs += [f"{n}. {hint}" for n, hint in enumerate(task.hints[:_HINTS_SHOWN], start=1)]
    if len(task.hints) > _HINTS_SHOWN:
        paragraphs.append(f"and {len(task.hints) - _HINTS_SHOWN} more")
    wrapper = textwrap.TextWrapper(_LINE_CHARACTERS, subsequent_indent="    ", max_lines=4)
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]
