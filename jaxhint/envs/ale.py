"""One Atari console that can load a state. The only module that imports ale-py."""

import functools

import ale_py
import numpy as np
from ale_py import roms

from jaxhint.errors import unknown

State = ale_py.ALEState
RAM_BYTES = 128
NOOP = 0


@functools.cache
def games() -> tuple[str, ...]:
    return tuple(sorted(roms.get_all_rom_ids()))


class Console:
    """A deterministic emulator with all 18 actions. Callers add frame skip and sticky actions."""

    def __init__(self, game: str) -> None:
        # ALE exits the whole process on a ROM that it does not know.
        if game not in games():
            raise unknown("game", game, games())
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = ale_py.ALEInterface()
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.loadROM(str(roms.get_rom_path(game)))
        self._ale.reset_game()
        self._power_on = self._ale.cloneState()

    def power_on(self) -> None:
        self.restore(self._power_on)

    def load_ram(self, ram: np.ndarray) -> None:
        """Start from 128 RAM bytes. Costs one idle frame, which redraws the screen."""
        self.power_on()
        self.act(NOOP)
        for address, value in enumerate(ram.tolist()):
            self._ale.setRAM(address, value)
        self.act(NOOP)

    def act(self, action: int, frames: int = 1) -> None:
        for _ in range(frames):
            self._ale.act(action)

    def save(self) -> State:
        return self._ale.cloneState()

    def restore(self, state: State) -> None:
        """The screen stays stale until the next `act`."""
        self._ale.restoreState(state)

    def ram(self) -> np.ndarray:
        return self._ale.getRAM()

    def lives(self) -> int:
        return self._ale.lives()

    def game_over(self) -> bool:
        return self._ale.game_over()

    def screen(self) -> np.ndarray:
        """uint8 [210, 160, 3]."""
        return self._ale.getScreenRGB()

    def frame(self) -> np.ndarray:
        """What networks see: uint8 [84, 84], grey, shrunk by area."""
        return shrink(self._ale.getScreenGrayscale())


def shrink(grey: np.ndarray) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.fromarray(grey).resize((84, 84), Image.Resampling.BOX))
