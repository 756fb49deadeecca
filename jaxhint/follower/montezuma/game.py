"""The game as the teacher plays it: from any state, a move at a time, and seen through RAM."""

import functools
from typing import NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.moves import DOWN, FIRE, JUMP, LEFT, RIGHT, UP
from jaxhint.envs.ale import NOOP, Console
from jaxhint.envs.goals import MONTEZUMA

MOVES = (NOOP, FIRE, UP, RIGHT, LEFT, DOWN, JUMP[RIGHT], JUMP[LEFT])
FRAME_COUNTER = 0
CYCLE, VANISHED = 128, 36  # frames: gates, bridges and platforms are gone for the start of a cycle

_FRAME_SKIP, _STICKY = (2, 3, 4), 0.25  # the published protocol
_MEAN_SKIP = 3
_LONGEST_FLIGHT = 70  # steps; bounds a slide down a pole
_BLINKING_ROOMS = (0, 7, 8, 10, 12, 18, 20, 22)
_SKULL_HEIGHT = 45
_FAR = 60  # pixels
_UNKNOWN = 40  # in place of the steps since a blink, before one has been seen


class Feature(NamedTuple):
    """A byte from `low` to `high`, spread over bins that lie `spacing` apart."""

    low: int
    high: int
    spacing: int = 1


FEATURES = {
    "room": Feature(0, 23),
    "x": Feature(0, 156, 2),
    "band of x": Feature(0, 160, 20),
    "y": Feature(132, 256, 2),
    "band of y": Feature(132, 258, 21),
    "grip": Feature(0, 2),
    "fire held": Feature(0, 1),
    "blink": Feature(0, 2),
    "steps since blink": Feature(0, _UNKNOWN, 2),
    "enemy to the left": Feature(0, _FAR, 3),
    "enemy to the right": Feature(0, _FAR, 3),
    "enemy's heading": Feature(0, 1),
    "skull's height": Feature(0, 32, 4),
    "skull's climb": Feature(0, 1),
    "object": Feature(0, 10),
    "item": Feature(0, 2 * _FAR, 6),
    "doors": Feature(0, 3),
    "has key": Feature(0, 1),
}

console = functools.cache(functools.partial(Console, MONTEZUMA))


class Game:
    """The teacher is told only what a player could know: not the phase of the cycle, say, but the
    steps since the last blink that it saw. Otherwise its timing could not be imitated."""

    def __init__(
        self,
        ram: np.ndarray,
        rng: np.random.Generator,
        seen_blink: bool = False,
        as_envpool: bool = False,
    ) -> None:
        self._skips: tuple[int, ...] = (4,) if as_envpool else _FRAME_SKIP
        self._sticky = 0 if as_envpool else _STICKY
        self._rng, self._held = rng, NOOP
        console().load_ram(ram)
        self.ram, self._lives, self._rising = console().ram(), ram[rooms.LIVES], np.zeros(128, bool)
        console().act(NOOP, max(_FRAME_SKIP))  # long enough to see which way enemies go
        self._look()
        phase = int(self.ram[FRAME_COUNTER]) % CYCLE
        self._since_blink = (phase - VANISHED * (phase >= VANISHED)) // _MEAN_SKIP
        self._seen_blink = seen_blink

    @property
    def alive(self) -> bool:
        return bool(self.ram[rooms.LIVES] >= self._lives)

    def step(self, action: int) -> None:
        skip, *sticks = self._rng.random(5).tolist()
        for stick in sticks[: self._skips[int(skip * len(self._skips))]]:
            self._held = self._held if stick < self._sticky else action
            console().act(self._held)
        # Between rooms, there is a frame on which either the position or the room is the old one.
        now = console().ram()
        if now[rooms.ROOM] != self.ram[rooms.ROOM] or _has_wrapped(self.ram, now):
            console().act(self._held, 2)
        before = self._look()
        self._since_blink += 1
        if before[rooms.ROOM] != self.ram[rooms.ROOM]:
            self._seen_blink = False
        elif _has_vanished(before) != _has_vanished(self.ram):
            self._since_blink, self._seen_blink = 0, True

    def would_climb(self, action: int) -> bool:
        """It only tries: the game stays where it is."""
        now = console().save()
        console().act(action, max(_FRAME_SKIP))
        moved = console().ram()[rooms.Y] != self.ram[rooms.Y]
        console().restore(now)
        return bool(moved)

    def _look(self) -> np.ndarray:
        before, self.ram = self.ram, console().ram()
        np.greater(self.ram, before, out=self._rising, where=self.ram != before)
        return before

    def play(self, action: int) -> int:
        """One step, and then as many idle ones as it takes to land. Returns their number."""
        self.step(action)
        steps = 1
        while self.alive and rooms.is_airborne(self.ram) and steps < _LONGEST_FLIGHT:
            self.step(NOOP)
            steps += 1
        return steps

    def features(self) -> list[int]:
        """In the order of `FEATURES`."""
        ram = self.ram
        room, x, y = rooms.position(ram)
        things, blinks = rooms.things_in(ram), room in _BLINKING_ROOMS
        enemies = [thing.left - x for thing in things if thing.name in rooms.ENEMIES]
        items = [thing.left - x for thing in things if thing.name in rooms.ITEMS]
        enemy_x = rooms.ROLLING_SKULL_X if room in rooms.ROLLING_SKULLS else rooms.OBJECT_X
        bounces = ram[rooms.OBJECT] == rooms.BOUNCING_SKULL
        return [
            *(room, x, x, y, y),
            rooms.is_on_ladder(ram) + 2 * rooms.is_on_rope(ram),
            self._held in JUMP.values(),
            blinks * (1 + _has_vanished(ram)),
            min(self._since_blink, _UNKNOWN) if blinks and self._seen_blink else _UNKNOWN,
            min([_FAR, *(-offset for offset in enemies if offset < 0)]),
            min([_FAR, *(offset for offset in enemies if offset >= 0)]),
            bool(enemies and self._rising[enemy_x]),
            bounces * (int(ram[_SKULL_HEIGHT]) & 31),
            bool(bounces and self._rising[_SKULL_HEIGHT]),
            int(ram[rooms.OBJECT]),
            _FAR + max(-_FAR, min(_FAR, min(items, key=abs, default=0))),
            ram[rooms.REMAINING] >> 2 & 3 if any(thing.name == "door" for thing in things) else 0,
            ram[rooms.KEYS] > 0,
        ]


def is_dangerous(features: np.ndarray) -> np.ndarray:
    """For each row: near an enemy, or in a room that blinks."""
    named = dict(zip(FEATURES, features.T, strict=True))
    enemy = np.minimum(named["enemy to the left"], named["enemy to the right"])
    return (enemy < _FAR // 2) | (named["blink"] > 0)


def _has_wrapped(before: np.ndarray, after: np.ndarray) -> bool:
    return any(abs(int(after[axis]) - int(before[axis])) > _FAR for axis in (rooms.X, rooms.Y))


def _has_vanished(ram: np.ndarray) -> bool:
    return bool(ram[FRAME_COUNTER] % CYCLE < VANISHED)
