"""Exploring the pyramid in walks that look like a person's: press on, pause, get past danger.

Each walk starts from an archive of the states reached so far, and adds to it. RAM is poked in
one way only: a walk starts with a new inventory, so that doors open and dark rooms are lit.
"""

import collections
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.moves import DOWN, LEFT, RIGHT, UP, Move, Play, advances, join, perform
from jaxhint.data.generate.search import Cell, cell_of
from jaxhint.envs.ale import NOOP, Console, State

WALK_FRAMES = 600
_STRIDE = 6  # frames, and pixels: a ladder can be caught over 7, so no stride steps across one
_OPPOSITE = {UP: DOWN, DOWN: UP, LEFT: RIGHT, RIGHT: LEFT}
_KEY_BITS = (2, 4, 8, 16)
_TORCH_BIT = 128
_UNTOUCHED_WEIGHT = 30
_ABOVE_THE_DARK = range(10, 15)
# The first room is the one that agents see most, and the others here have several floors.
_ROOM_WEIGHTS = {rooms.FIRST_ROOM: 9.0, 5: 1.5, 8: 2.0, 14: 1.5}


class _Leg(NamedTuple):
    """One move of a walk, and the moves not yet tried after it."""

    play: Play
    state: State
    heading: int
    options: Iterator[tuple[Play, int]]


def explore(console: Console, rng: np.random.Generator) -> Iterator[Play]:
    """Endless walks, each from a little-visited cell of a room that is short of play."""
    console.power_on()
    archive: dict[int, dict[Cell, np.ndarray]] = collections.defaultdict(dict)
    archive[rooms.FIRST_ROOM][cell_of(console.ram())] = console.ram()
    visits: collections.Counter[Cell] = collections.Counter()
    played: collections.Counter[int] = collections.Counter()
    while True:
        room = min(archive, key=lambda room: played[room] / _ROOM_WEIGHTS.get(room, 1.0))
        start = _choose(list(archive[room]), visits, rng)
        console.load_ram(equip(archive[room][start], rng))
        legs = _walk(console, rng)
        visits[start] += 1
        played[room] += WALK_FRAMES  # so that a dead end, soon left, is not tried for ever
        for leg in legs:
            ram = leg.ram[-1]
            cell = cell_of(ram)
            played[cell.room] += len(leg.actions)
            if leg.settled()[-1]:
                archive[cell.room][cell] = ram
                visits[cell] += 1
        if legs:
            yield join(legs)


def _choose(cells: list[Cell], visits: collections.Counter[Cell], rng: np.random.Generator) -> Cell:
    """Prefer cells seldom visited, and a room as it is first found, which agents see most."""
    untouched = max(cell.remaining for cell in cells)
    weights = np.array([1.0 / (1 + visits[cell]) for cell in cells])
    weights[[cell.remaining == untouched for cell in cells]] *= _UNTOUCHED_WEIGHT
    return cells[rng.choice(len(cells), p=weights / weights.sum())]


def equip(ram: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same state with an inventory that opens its doors and lights its room."""
    room, _, y = rooms.position(ram)
    if rooms.is_near(ram, ("door",), 35):
        keys = 1
    elif room == rooms.FIRST_ROOM:
        keys = int(not ram[rooms.OBJECT])  # as in play from power-on
    else:
        keys = int(rng.choice([0, 0, 1, 2]))
    nearly_dark = room in _ABOVE_THE_DARK and (y < rooms.CORRIDOR_Y or rng.random() < 0.5)
    torch = room > rooms.TREASURE_ROOM or nearly_dark
    equipped = ram.copy()
    equipped[rooms.INVENTORY] = sum(_KEY_BITS[:keys]) + _TORCH_BIT * torch
    equipped[rooms.KEYS] = keys
    return equipped


def _walk(console: Console, rng: np.random.Generator) -> list[Play]:
    """A depth-first search for `WALK_FRAMES` of play without a death; the longest that it found."""
    restlessness = rng.uniform(0.3, 1.7)

    def leg(play: Play, heading: int) -> _Leg:
        state = console.save()
        return _Leg(
            play, state, heading, _options(console, state, play, heading, restlessness, rng)
        )

    first = perform(console, Move(NOOP, int(rng.integers(4, 30))))
    if first is None:
        return []
    path = [leg(first, int(rng.choice([DOWN, DOWN, UP, LEFT, RIGHT])))]
    longest: list[Play] = []
    longest_frames = 0
    for _ in range(WALK_FRAMES // 4):
        step = next(path[-1].options, None)
        if step is None:
            path.pop()
        elif is_ordinary(step[0].ram[-1]):
            path.append(leg(*step))
        frames = sum(len(leg.play.actions) for leg in path)
        if frames > longest_frames:
            longest, longest_frames = [leg.play for leg in path], frames
        if not path or frames >= WALK_FRAMES:
            break
    # Nothing shows that the player could have survived the last move.
    return longest[:-1]


def is_ordinary(ram: np.ndarray) -> bool:
    """Not in the dark, past the level's end, or climbing thin air off the end of a conveyor."""
    dark = ram[rooms.ROOM] > rooms.TREASURE_ROOM and not ram[rooms.INVENTORY] & _TORCH_BIT
    glitched = rooms.is_on_ladder(ram) and not rooms.is_near(ram, ("ladder",), 6)
    return ram[rooms.ROOM] != rooms.TREASURE_ROOM and not dark and not glitched


def _options(
    console: Console,
    state: State,
    last: Play,
    heading: int,
    restlessness: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Play, int]]:
    """The moves that get somewhere alive, with the heading after each, most natural first."""
    ram = last.ram[-1]

    def attempt(*moves: Move) -> Generator[tuple[Play, int], None, bool]:
        """Yield the moves' play if it is any use, and return whether the way is blocked."""
        console.restore(state)
        plays = []
        for move in moves:
            if (play := perform(console, move)) is None:
                return False
            plays.append(play)
        held_down = move.jump and not any(map(rooms.is_airborne, plays[-1].ram))
        if held_down or (move.direction != NOOP and not advances(move, ram, plays[-1].ram[-1])):
            return True
        yield join(plays), move.direction or heading
        return False

    def pause(longest: int) -> Move:
        return Move(NOOP, int(rng.integers(8, longest)))

    def jump(direction: int) -> Move:
        return Move(direction, int(rng.integers(7, 20)), jump=True)

    def turn(direction: int) -> Generator[tuple[Play, int], None, bool]:
        return attempt(Move(direction, _STRIDE))

    walking = heading in (LEFT, RIGHT)
    turns = [DOWN, UP] if walking else [LEFT, RIGHT]
    if rng.random() < (0.25 if walking else 0.5):
        turns.reverse()
    resting = last.actions[-1] == NOOP
    if rooms.is_near(ram, rooms.ITEMS, 5) and rng.random() < 0.7:
        yield from attempt(pause(24), jump(NOOP))
    if rng.random() < (0.1 if resting else 0.085) / restlessness:
        yield from attempt(pause(110))
    if resting and rng.random() < 0.06:
        yield from attempt(jump(NOOP))
    if resting and rng.random() < 0.1:
        yield from turn(_OPPOSITE[heading])
    if rng.random() < 0.6 and (walking or ram[rooms.Y] == rooms.CORRIDOR_Y):
        while turns:
            yield from turn(turns.pop(0))
    if rooms.is_on_rope(ram) and rng.random() < 0.3:
        yield from attempt(pause(30), jump(int(rng.choice([LEFT, RIGHT]))))
    if walking and rng.random() < 0.02:
        yield from attempt(jump(heading))
    blocked = yield from turn(heading)
    if not blocked:
        # The way ahead is deadly: an enemy, a gap, or a gate or bridge that will change.
        if walking:
            yield from attempt(jump(heading))
        yield from attempt(pause(100), Move(heading, _STRIDE))
    for direction in turns:
        yield from turn(direction)
    if rooms.is_on_rope(ram):
        yield from attempt(jump(heading if walking else int(rng.choice([LEFT, RIGHT]))))
    elif blocked and walking:
        # The vanishing platforms are climbed by jumping straight up.
        console.restore(state)
        if (hop := perform(console, jump(NOOP))) and hop.ram[-1][rooms.Y] > ram[rooms.Y]:
            yield hop, heading
    if blocked or rng.random() < 0.2:
        yield from attempt(pause(50), Move(_OPPOSITE[heading], _STRIDE))
