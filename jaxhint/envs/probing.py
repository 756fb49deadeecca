"""Finding out what a game keeps in which bytes of its RAM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxhint.envs.ale import ACTION_NAMES, NOOP, Console, Recording

_AXES = {"across": ("LEFT", "RIGHT"), "up and down": ("DOWN", "UP")}
_WAITS, _HOLD = (0, 120, 300, 600), 24  # frames; many games open with a pause
_NEAR = 8  # frames from an event, within which a change counts as part of it


class Trace(NamedTuple):
    """A row before the first frame is played, and one after each."""

    ram: np.ndarray  # [T + 1, 128]
    points: np.ndarray  # [T + 1]
    lives: np.ndarray  # [T + 1]


class Mover(NamedTuple):
    address: int
    axis: str
    before: int
    after: dict[str, int]  # by the direction that was held


class Event(NamedTuple):
    frame: int
    what: str
    changes: dict[int, tuple[int, int]]  # by address, the values before and after


def trace(console: Console, frames: Sequence[int]) -> Trace:
    rows = [(console.ram(), 0, console.lives())]
    for action in frames:
        points = console.act(action)
        rows.append((console.ram(), points, console.lives()))
        if console.game_over():
            break
    return Trace(*map(np.array, zip(*rows, strict=True)))


def movers(console: Console, start: bytes | None, recording: Recording | None) -> list[Mover]:
    """Bytes that move steadily while a direction is held, and otherwise than they would have."""

    def held(wait: int, name: str) -> np.ndarray:
        console.prepare(start, recording)
        console.act(NOOP, 1 + wait)
        return trace(console, [ACTION_NAMES.index(name)] * _HOLD).ram.astype(int)

    found: dict[str, list[Mover]] = {}
    for wait in _WAITS:
        idle = held(wait, "NOOP")
        for axis in _AXES.keys() - found.keys():
            runs = {name: held(wait, name) for name in _AXES[axis]}
            first, second = (_heading(ram) * (ram[-1] != idle[-1]) for ram in runs.values())
            for at in np.flatnonzero(first != second).tolist():
                after = {name: int(ram[-1, at]) for name, ram in runs.items()}
                found.setdefault(axis, []).append(Mover(at, axis, int(idle[0, at]), after))
    return [mover for axis in _AXES for mover in found.get(axis, ())]


def _heading(ram: np.ndarray) -> np.ndarray:
    """[128]: 1 or -1 for a byte that takes several small steps, all one way; otherwise 0."""
    steps = np.diff(ram, axis=0)
    rises, falls = (steps > 0).sum(0), (steps < 0).sum(0)
    steady = (rises * falls == 0) & (rises + falls >= 3) & (abs(steps).max(0) <= 32)
    return np.sign(rises - falls) * steady


def events(played: Trace) -> list[Event]:
    """Points and lost lives, each with the bytes that change then and at no time without one."""
    lost = np.diff(played.lives, prepend=played.lives[0]) < 0
    frames = np.flatnonzero(lost | (played.points != 0)).tolist()
    near = np.zeros(len(lost), bool)
    for frame in frames:
        near[max(frame - _NEAR, 0) : frame + _NEAR + 1] = True
    quiet = ~(played.ram[1:] != played.ram[:-1])[~near[1:]].any(0)
    found = []
    for frame in frames:
        before, after = played.ram[np.clip([frame - _NEAR - 1, frame + _NEAR], 0, len(lost) - 1)]
        changed = np.flatnonzero(quiet & (before != after)).tolist()
        what = "a life is lost" if lost[frame] else f"{played.points[frame]:+} points"
        found.append(Event(frame, what, {at: (int(before[at]), int(after[at])) for at in changed}))
    return found
