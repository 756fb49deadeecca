"""`jaxhint ram`: what is needed to write a goal for any game, and a check of one."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxhint.data.suites import SUITES, load_start, load_tasks
from jaxhint.envs import probing
from jaxhint.envs.ale import ACTION_NAMES, NOOP, Console, check_game
from jaxhint.envs.goals import MONTEZUMA, Goal
from jaxhint.envs.probing import Trace
from jaxhint.envs.recording import parse_actions
from jaxhint.envs.starts import read_start
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.files import user_path

_MOST_EVENTS, _RARE = 20, 3  # the second is in changes over a whole episode


def probe_ram(
    where: str | Path,
    episode: str | Path | Sequence[int] | None = None,
    start: str | Path | None = None,
    frame_skip: int = 4,
) -> str:
    """A report on a game, or on each task of a file or name.

    Without `episode`, it names the bytes that follow the player. With one, which is actions or a
    file from `jaxhint start`, it names those that change at events, and checks a task's goal.
    """
    if Path(where).suffix or str(where) in {task.name for task in load_tasks(SUITES, None)}:
        if start:
            raise InputError("--from: a task has its own start")
        tasks = load_tasks([where], None)
    else:
        game = check_game(str(where))
        own, ram, recording = load_start(start, None, game) if start else (game, None, None)
        if own != game:
            raise InputError(f"{start}: is in {own}, not in {game}")
        tasks = (Task(game, game, (), None, ram, recording=recording),)
    lines = []
    for task in tasks:
        report = _movers(task) if episode is None else _episode(task, episode, frame_skip)
        lines += [f"{task.name}:", *(f"  {line}" for line in report)]
    return "\n".join(lines)


def _movers(task: Task) -> Iterator[str]:
    found = probing.movers(Console(task.game), task.start, task.recording)
    for address, axis, before, after in found:
        moves = ", ".join(f"{value} with {name}" for name, value in after.items())
        yield f"RAM[{address}] follows the player {axis}: from {before} to {moves}"
    if not found:
        yield "no byte follows the joystick here; try from a later start"


def _episode(task: Task, episode: str | Path | Sequence[int], frame_skip: int) -> Iterator[str]:
    console = Console(task.game)
    if isinstance(episode, str | Path) and Path(episode).suffix == ".npy":
        (saved := read_start(user_path(episode))).check_game(task.game)
        if saved.recording is None:
            raise InputError(f"{episode}: holds RAM alone, and no recording")
        console.prepare(saved.recording.origin)
        frames, frame_skip = list(saved.recording.frames), 1
    else:
        actions = parse_actions(str(episode)) if isinstance(episode, str | Path) else episode
        if not 1 <= frame_skip <= 60 or not set(actions) <= set(range(len(ACTION_NAMES))):
            raise InputError("give actions from 0 to 17, and a frame skip from 1 to 60")
        console.prepare(task.start, task.recording)
        frames = [NOOP, *np.repeat(actions, frame_skip).tolist()]
    console.act(NOOP)  # the first frame draws the start
    played, unit = probing.trace(console, frames[1:]), "action" if frame_skip > 1 else "frame"

    def when(frame: int) -> str:
        return f"{unit} {-(-frame // frame_skip)}"

    found = probing.events(played)
    for frame, what, changes in found[:_MOST_EVENTS]:
        yield f"at {when(frame)}, {what}: {_spelt(changes) or 'no byte of its own'}"
    if len(found) > _MOST_EVENTS:
        yield f"and {len(found) - _MOST_EVENTS:,} more events"
    first, last = played.ram[[0, -1]].tolist()
    rare = np.flatnonzero((played.ram[1:] != played.ram[:-1]).sum(0) <= _RARE).tolist()
    moving = [mover.address for mover in probing.movers(console, task.start, task.recording)]
    for name, addresses in {"the player's bytes": moving, "bytes that seldom change": rare}.items():
        if changes := {at: (first[at], last[at]) for at in addresses if first[at] != last[at]}:
            yield f"from start to end, {name}: {_spelt(changes)}"
    if task.goal:
        goal = task.goal.outside_room_changes() if task.game == MONTEZUMA else task.goal
        yield from _checked(goal, played, when)


def _checked(goal: Goal, played: Trace, when: Callable[[int], str]) -> Iterator[str]:
    met, lost = np.flatnonzero(goal.holds(played.ram)), np.flatnonzero(np.diff(played.lives) < 0)
    if met.size and met[0] == 0:
        yield "the goal is already met at the start"
    elif met.size and lost.size and lost[0] < met[0]:
        yield f"the goal is not met: a life is lost at {when(int(lost[0]) + 1)}, before it holds"
    elif met.size:
        yield f"the goal is met at {when(int(met[0]))}"
    else:
        yield "the goal is never met"
        for condition in goal.conditions:
            values, share = played.ram[:, condition.address], condition.holds(played.ram).mean()
            if share < 1:
                seen = f"{values.min()} to {values.max()}"
                yield f"  {condition}: {share:.0%} of the time; it is {seen}"


def _spelt(changes: dict[int, tuple[int, int]]) -> str:
    return ", ".join(f"RAM[{at}] {before} to {after}" for at, (before, after) in changes.items())
