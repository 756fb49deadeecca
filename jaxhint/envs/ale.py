"""One Atari console that can load a state. The only module that imports ale-py."""

import functools
import math
from typing import NamedTuple

import ale_py
import numpy as np
from ale_py import roms

from jaxhint.envs.base import FRAME_SIZE
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.names import unknown_game
from jaxhint.errors import InputError

State = ale_py.ALEState
RAM_BYTES = 128
SCREEN_HEIGHT, SCREEN_WIDTH = 210, 160
NOOP, FIRE = 0, 1
ACTION_NAMES = tuple(ale_py.Action(number).name for number in range(18))


@functools.cache
def games() -> tuple[str, ...]:
    return tuple(sorted(roms.get_all_rom_ids()))


def check_game(game: str) -> str:
    """Return `game` if it can be loaded: ALE exits the whole process on a ROM that it cannot."""
    if game not in games():
        raise unknown_game("game", game, games())
    if ale_py.ALEInterface.isSupportedROM(str(roms.get_rom_path(game))) is None:
        raise InputError(f"ALE cannot play {game!r} with one player")
    return game


def restores_exactly(game: str) -> bool:
    """Whether RAM alone, or ALE's state, is known to be all that the game needs to go on.

    ALE's states leave out a frame under way and some of the video chip. In other games that can
    change the screen, or even the play, so there only playing again from power-on is exact.
    """
    return game == MONTEZUMA


class Traits(NamedTuple):
    has_lives: bool
    has_fire: bool
    actions: tuple[int, ...]  # its minimal set


@functools.cache
def traits(game: str) -> Traits:
    console = Console(game)
    actions = console.minimal_actions()
    return Traits(console.lives() > 0, FIRE in actions, tuple(actions))


class Recording(NamedTuple):
    """The way to a start: an action for each frame, from power-on or from the RAM of `origin`."""

    origin: bytes | None
    frames: bytes


class Console:
    """A deterministic emulator with all 18 actions. Callers add frame skip and sticky actions."""

    def __init__(self, game: str) -> None:
        check_game(game)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = ale_py.ALEInterface()
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.loadROM(str(roms.get_rom_path(game)))
        self._loaded = self._ale.cloneState()
        self._ale.reset_game()
        self._power_on = self._ale.cloneState() if restores_exactly(game) else None

    def power_on(self) -> None:
        self.restore(self._power_on or self._loaded)
        if self._power_on is None:
            self._ale.reset_game()  # this also clears what a state leaves out

    def write_ram(self, ram: np.ndarray) -> None:
        """Start from 128 RAM bytes. The screen and `lives` stay stale until the next `act`."""
        self.power_on()
        self.act(NOOP)
        for address, value in enumerate(ram.tolist()):
            self._ale.setRAM(address, value)

    def load_ram(self, ram: np.ndarray) -> None:
        """Start from 128 RAM bytes. Costs one idle frame, which redraws the screen."""
        self.write_ram(ram)
        self.act(NOOP)

    def prepare(self, start: bytes | None, recording: Recording | None = None) -> None:
        """Go to a start, short of the idle frame that draws it: by its recording, if it has one."""
        if recording:
            self.prepare(recording.origin)
            for action in recording.frames:
                self._ale.act(action)
        elif start is None:
            self.power_on()
        else:
            self.write_ram(np.frombuffer(start, np.uint8))

    def act(self, action: int, frames: int = 1) -> int:
        """Returns the points scored."""
        points = 0
        for _ in range(frames):
            points += self._ale.act(action)
        return points

    def save(self) -> State:
        return self._ale.cloneState()

    def restore(self, state: State) -> None:
        """The screen stays stale until the next `act`."""
        self._ale.restoreState(state)

    def ram(self) -> np.ndarray:
        return self._ale.getRAM()

    def lives(self) -> int:
        return self._ale.lives()

    def minimal_actions(self) -> list[int]:
        return [action.value for action in self._ale.getMinimalActionSet()]

    def game_over(self) -> bool:
        return self._ale.game_over()

    def screen(self) -> np.ndarray:
        """uint8 [210, 160, 3]."""
        return self._ale.getScreenRGB()

    def frame(self) -> np.ndarray:
        """What networks see: uint8 [84, 84], grey, shrunk by area."""
        return shrink(self._ale.getScreenGrayscale())


def shrink(grey: np.ndarray) -> np.ndarray:
    """uint8 [height, width] -> uint8 [84, 84]: the mean of the area that each pixel covers.

    The weights repeat along each axis, so two small matrix products do it. Every sum is a whole
    number that float32 holds exactly at a screen's size, so no machine rounds differently.
    """
    down, across = map(_overlaps, grey.shape)
    rows = down.T @ grey.reshape(-1, len(down), grey.shape[1]).astype(np.float32)
    # Two halves, because BLAS would wake its threads for a single product of this size.
    sums = rows.reshape(2, -1, len(across)) @ across
    sums /= len(down) * len(across)
    return np.rint(sums, out=sums).astype(np.uint8).reshape(FRAME_SIZE, FRAME_SIZE)


@functools.cache
def _overlaps(length: int) -> np.ndarray:
    """[inputs, outputs] for one period of an axis: how much of each output an input covers."""
    periods = math.gcd(length, FRAME_SIZE)
    inputs, outputs = length // periods, FRAME_SIZE // periods
    slivers = np.arange(inputs * outputs)
    overlaps = np.zeros((inputs, outputs), np.float32)
    np.add.at(overlaps, (slivers // outputs, slivers // inputs), 1)
    return overlaps
