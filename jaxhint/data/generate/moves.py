"""Whole moves, such as a stride or a jump, played frame by frame."""

from typing import NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.envs.ale import NOOP, Console

FIRE, UP, RIGHT, LEFT, DOWN = 1, 2, 3, 4, 5
JUMP = {NOOP: FIRE, RIGHT: 11, LEFT: 12}
_LONGEST_FLIGHT = 200  # frames; bounds a slide down a pole


class Move(NamedTuple):
    """Hold `direction` (NOOP waits) for `frames`, with FIRE if `jump`, and then until landing."""

    direction: int
    frames: int
    jump: bool = False


class Play(NamedTuple):
    actions: np.ndarray  # [T] uint8, one a frame
    ram: np.ndarray  # [T, 128] uint8, after each action

    def settled(self) -> np.ndarray:
        """bool [T]: frames away from a change of room, across which RAM mixes the two rooms."""
        room = np.pad(self.ram[:, rooms.ROOM], 3, mode="edge")
        return np.ptp(np.lib.stride_tricks.sliding_window_view(room, 7), axis=1) == 0


def join(plays: list[Play]) -> Play:
    return Play(*map(np.concatenate, zip(*plays, strict=True)))


def perform(console: Console, move: Move, skip: int = 1) -> Play | None:
    """Play `move`, changing action only every `skip` frames. None if it costs a life.

    A climb stops level with a corridor, and any move stops when blocked.
    """
    actions: list[int] = []
    rams = [console.ram()]
    while len(actions) < move.frames or rooms.is_airborne(rams[-1]):
        pressing = move.jump and len(actions) < move.frames
        action = JUMP[move.direction] if pressing else move.direction
        for _ in range(skip):
            console.act(action)
            actions.append(action)
            rams.append(console.ram())
        if rams[-1][rooms.LIVES] < rams[0][rooms.LIVES] or len(actions) > _LONGEST_FLIGHT:
            return None
        if move.direction == NOOP or move.jump or rooms.is_airborne(rams[-1]):
            continue
        at_corridor = move.direction in (UP, DOWN) and rams[-1][rooms.Y] == rooms.CORRIDOR_Y
        blocked = len(actions) > 3 and not advances(move, rams[-4], rams[-1])
        if blocked or (at_corridor and advances(move, rams[0], rams[-1])):
            break
    return Play(np.array(actions, np.uint8), np.array(rams[1:]))


def advances(move: Move, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the player got anywhere in the move's own direction."""
    axis = rooms.Y if move.direction in (UP, DOWN) else rooms.X
    sign = 1 if move.direction in (UP, RIGHT) else -1
    distance = sign * (int(after[axis]) - int(before[axis]))
    return distance > 0 or bool(after[rooms.ROOM] != before[rooms.ROOM])


def survives_idling(console: Console, ram: np.ndarray, frames: int) -> bool:
    console.load_ram(ram)
    console.act(NOOP, frames)
    after = console.ram()
    return bool(after[rooms.LIVES] == ram[rooms.LIVES]) and not rooms.is_airborne(after)
