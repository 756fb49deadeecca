"""The published protocol for episodes from saved starts, within one process.

Loading a ROM takes 140 ms and swapping a state 70 µs, so the environments of a game that restores
exactly share one console. A console's state leaves out its screen. An environment is therefore kept
as a `Moment`, which ends with at least one frame to play: nothing is ever read from a console that
has been restored and has not drawn since. In any other game an environment has its own console,
and each episode plays its way to the start again.
"""

import functools
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jaxhint.envs.ale import NOOP, RAM_BYTES, Console, Recording, State, restores_exactly
from jaxhint.envs.base import FRAME_SIZE
from jaxhint.envs.goals import Goal
from jaxhint.errors import InputError

# Up to this many starts, a state is kept for every idle frame: 8 kB each. Beyond, for fewer.
_DENSE_STARTS = 64
# The generator's state and increment, the task, the steps taken and the last frame's action.
_SAVED = struct.Struct("<16s16sIIB")
_FROM_START = b"actions:"  # in a snapshot, in place of an ALE state
DAMAGED = "the snapshot is damaged, or is of other environments"


class Rules(NamedTuple):
    """`SavedStart` and `repeat`, without the imports that would slow a worker's start."""

    frame_skip: tuple[int, int]
    sticky_actions: float
    idle_steps: tuple[int, int]
    repeat: int = 1


class Start(NamedTuple):
    """What a player needs of a `Task`."""

    name: str
    game: str
    ram: bytes | None
    goal: Goal | None
    max_steps: int
    recording: Recording | None = None


class Moment(NamedTuple):
    """A state, or None for the start, and the action of each of the one or more frames since."""

    state: State | None
    actions: list[int]

    def play(self, console: Console, start: Start) -> None:
        if self.state is None:
            console.prepare(start.ram, start.recording)
        else:
            console.restore(self.state)
        for action in self.actions:
            console.act(action)


# One environment's part of a `Step`.
RESULT = np.dtype(
    [
        ("frame", np.uint8, (FRAME_SIZE, FRAME_SIZE)),
        ("final_frame", np.uint8, (FRAME_SIZE, FRAME_SIZE)),
        ("ram", np.uint8, (RAM_BYTES,)),
        ("start", np.int32),
        ("reward", np.float32),
        ("terminated", bool),
        ("truncated", bool),
    ],
    align=True,
)


class Openings:
    """The moments that idling leads to from each start, worked out on the start's first use."""

    def __init__(self, rules: Rules, num_starts: int) -> None:
        self.console = functools.cache(Console)
        self._longest = rules.idle_steps[1] * rules.frame_skip[1]
        self._stride = 1 + num_starts // _DENSE_STARTS
        self._idled: dict[Start, tuple[list[State], int]] = {}

    def after(self, start: Start, idle_frames: int) -> Moment:
        """Idling never decides an episode: a wait that would is wrapped round to a shorter one."""
        if start not in self._idled:
            self._idled[start] = self._idle(start)
        states, harmless = self._idled[start]
        if not restores_exactly(start.game):
            return Moment(None, [NOOP] * (idle_frames % harmless + 1))
        index, further = divmod(idle_frames % harmless, self._stride)
        return Moment(states[index], [NOOP] * (further + 1))

    def _idle(self, start: Start) -> tuple[list[State], int]:
        """Every `stride`-th state, and how many waits, from 0 frames up, leave the episode open."""
        console = self.console(start.game)
        console.prepare(start.ram, start.recording)
        if start.recording and console.ram().tobytes() != start.ram:
            raise InputError(
                f"task {start.name!r}: its start's recording leads elsewhere in this emulator;"
                " record it again with `jaxhint start`"
            )
        states, lives = [], 0
        for waited in range(self._longest + 1):
            if waited % self._stride == 0:
                states.append(console.save())
            console.act(NOOP)
            if any(_outcome(console, start.goal, lives)):
                if waited == 0:
                    raise InputError(f"task {start.name!r} is over as soon as it starts")
                return states, waited
            lives = console.lives()
        return states, self._longest + 1


def _outcome(console: Console, goal: Goal | None, lives_before: int) -> tuple[bool, bool]:
    """Whether the goal is reached, and whether the game or a life has ended."""
    died = console.lives() < lives_before
    reached = not died and goal is not None and bool(goal.holds(console.ram()))
    return reached, died or console.game_over()


def _whole_state(serialized: bytes) -> State:
    with suppress(RuntimeError):
        if len((state := State(serialized)).serialize()) == len(serialized):
            return state
    raise InputError(DAMAGED)


class Player:
    """One environment, which writes what it sees into its own `RESULT` record."""

    # Set by `reset` or `restore`.
    _random: np.random.Generator
    _task: int
    _steps: int
    _lives: int
    _moment: Moment
    _state: State  # where the moment ends

    def __init__(
        self, starts: Sequence[Start], seed: int, rules: Rules, openings: Openings, result: np.void
    ) -> None:
        self._starts, self._seed, self._rules, self._openings = starts, seed, rules, openings
        self._result = result
        self._own_console = functools.cache(Console)

    def reset(self) -> None:
        self._random = np.random.default_rng(self._seed)
        self._open_episode()

    def step(self, action: int) -> None:
        start, result = self._starts[self._task], self._result
        console, played = self._console, self._moment.actions[-1:]
        if shared := restores_exactly(start.game):
            console.restore(self._state)
        for _ in range(self._rules.repeat):
            for held in self._hold(action, played[-1]):
                console.act(held)
                played.append(held)
            self._steps += 1
            reached, lost = _outcome(console, start.goal, self._lives)
            self._lives = console.lives()
            terminated = reached or lost
            truncated = not terminated and self._steps >= start.max_steps
            if terminated or truncated:
                break
        if shared:
            self._moment, self._state = Moment(self._state, played[1:]), console.save()
        else:
            self._moment.actions.extend(played[1:])

        result["final_frame" if terminated or truncated else "frame"] = console.frame()
        result["ram"], result["start"], result["reward"] = console.ram(), self._task, reached
        result["terminated"], result["truncated"] = terminated, truncated
        if terminated or truncated:
            self._open_episode()

    def screen(self) -> np.ndarray:
        shared = restores_exactly(self._starts[self._task].game)
        return (self._play(self._moment) if shared else self._console).screen()

    def snapshot(self) -> bytes:
        *earlier, last = self._moment.actions
        if self._moment.state is None:
            emulator = _FROM_START + bytes(earlier)
        else:
            # The state before the last frame, which is the same however the moment was reached.
            Moment(self._moment.state, earlier).play(self._console, self._starts[self._task])
            emulator = self._console.save().serialize()
            self._console.act(last)
        generator = self._random.bit_generator.state["state"]
        words = (generator[part].to_bytes(16, "little") for part in ("state", "inc"))
        head = _SAVED.pack(*words, self._task, self._steps, last)
        return head + emulator

    def restore(self, saved: bytes) -> None:
        if len(saved) <= _SAVED.size:
            raise InputError(DAMAGED)
        state, increment, self._task, self._steps, last = _SAVED.unpack_from(saved)
        words = {
            "state": int.from_bytes(state, "little"),
            "inc": int.from_bytes(increment, "little"),
        }
        self._random = np.random.default_rng(0)
        self._random.bit_generator.state = {**self._random.bit_generator.state, "state": words}
        emulator = saved[_SAVED.size :]
        if emulator.startswith(_FROM_START):
            moment = Moment(None, [*emulator.removeprefix(_FROM_START), last])
        else:
            moment = Moment(_whole_state(emulator), [last])
        self._show(moment)

    @property
    def _console(self) -> Console:
        game = self._starts[self._task].game
        return (self._openings.console if restores_exactly(game) else self._own_console)(game)

    def _play(self, moment: Moment) -> Console:
        console = self._console
        moment.play(console, self._starts[self._task])
        self._moment, self._state = moment, console.save()
        return console

    def _open_episode(self) -> None:
        self._task = self._between(0, len(self._starts) - 1)
        self._steps = self._between(*self._rules.idle_steps)
        idle_frames = sum(self._between(*self._rules.frame_skip) for _ in range(self._steps))
        self._show(self._openings.after(self._starts[self._task], idle_frames))

    def _show(self, moment: Moment) -> None:
        console = self._play(moment)
        self._lives, self._result["frame"] = console.lives(), console.frame()

    def _hold(self, action: int, held: int) -> list[int]:
        """The action of each frame of a step, which may stick to the one `held` before."""
        actions = []
        for _ in range(self._between(*self._rules.frame_skip)):
            if self._random.random() >= self._rules.sticky_actions:
                held = action
            actions.append(held)
        return actions

    def _between(self, low: int, high: int) -> int:
        # Unlike `integers`, this leaves no half-used word in the generator for a snapshot to miss.
        return low + int(self._random.random() * (high - low + 1))


class Players:
    """A worker's share of the environments. Its methods are the requests that a worker serves."""

    def __init__(
        self, slots: Sequence[tuple[Sequence[Start], int]], rules: Rules, results: np.ndarray
    ) -> None:
        openings = Openings(rules, len({start for starts, _ in slots for start in starts}))
        self._players = [
            Player(starts, seed, rules, openings, result)
            for (starts, seed), result in zip(slots, results, strict=True)
        ]

        self._retired: Sequence[bool] = [False] * len(slots)

    def reset(self) -> None:
        for player in self._players:
            player.reset()

    def step(self, actions: Sequence[int]) -> None:
        for player, action, retired in zip(self._players, actions, self._retired, strict=True):
            if not retired:
                player.step(action)

    def retire(self, finished: Sequence[bool]) -> None:
        self._retired = finished

    def screens(self) -> list[np.ndarray]:
        return [player.screen() for player in self._players]

    def snapshot(self) -> list[bytes]:
        return [player.snapshot() for player in self._players]

    def restore(self, saved: Sequence[bytes]) -> None:
        for player, part in zip(self._players, saved, strict=True):
            player.restore(part)
