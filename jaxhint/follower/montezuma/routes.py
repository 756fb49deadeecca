"""The teacher's routes between landmarks, saved as described clips."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.clips import ENDING, FACT_VALUES, Clip, read_clip, write_clips
from jaxhint.data.generate.moves import DOWN, FIRE, JUMP, LEFT, RIGHT, UP
from jaxhint.data.generate.walks import is_ordinary
from jaxhint.envs.ale import ACTION_NAMES, NOOP
from jaxhint.follower.montezuma import landmarks
from jaxhint.follower.montezuma.archive import Archive
from jaxhint.follower.montezuma.descriptions import describe
from jaxhint.follower.montezuma.game import FEATURES, MOVES, Game, console
from jaxhint.follower.montezuma.teacher import Teacher

_SENTENCES, _SHORTEST = 10, 6
_HARMLESS = 0.015  # where waiting costs less, the teacher would only fidget
_MOST_TURNS, _PATIENCE, _TRIES = 16, 70, 3  # the second is in steps that gain nothing
_SLIP_CHANCE, _STRAY_CHANCE = 0.06, 0.015  # mistakes, so that the clips show recoveries
_ENVPOOL_SHARE = 0.15  # of routes are played at its pace, which tasks from power-on have
_STRAYS = (NOOP, UP, RIGHT, LEFT, DOWN)
_IDLE_SHARE, _DETOUR_CHANCE, _WANDER_CHANCE = 0.03, 0.2, 0.35
_ODDS = np.ones(landmarks.COUNT)  # of each landmark as a goal; places are the most numerous
_ODDS[[*landmarks.EXITS, landmarks.ITEM, landmarks.ROPE]] = 4, 4, 4, 4, 6, 1.5
_AHEAD = {UP: (rooms.Y, 1), DOWN: (rooms.Y, -1), RIGHT: (rooms.X, 1), LEFT: (rooms.X, -1)}
_IN_FLIGHT = {jump: way for way, jump in JUMP.items()}
_FACTS = ("room", "x", "y", "blink", "steps since blink", "enemy to the left", "enemy to the right")
_FACTS += ("enemy's heading",)  # type: ignore[assignment]
_FACT_COLUMNS = [list(FEATURES).index(name) for name in _FACTS]
_FACT_LOWS, _FACT_HIGHS, _FACT_SPACINGS = np.array([FEATURES[name] for name in _FACTS]).T
_FACT_SPACINGS = np.maximum(_FACT_SPACINGS, (_FACT_HIGHS - _FACT_LOWS) // FACT_VALUES + 1)


class Route:
    """A clip in the making. Its actions are the teacher's choices, even where a slip was played,
    or whatever a `pupil` chose on seeing the frame."""

    def __init__(
        self,
        teacher: Teacher,
        start: np.ndarray,
        rng: np.random.Generator,
        earlier: int = 0,
        pupil: Callable[[np.ndarray], int] | None = None,
    ) -> None:
        self._earlier = earlier  # steps of the tries before this one
        self._teacher, self._rng, self._pupil, self.start = teacher, rng, pupil, start
        self.game = Game(start, rng, as_envpool=rng.random() < _ENVPOOL_SHARE)
        self._steps: list[tuple] = []
        self._played, self._straying = NOOP, 0
        self.doings: list[int] = []  # for each step, the action that an onlooker would name
        self.rams: list[np.ndarray] = []
        self.goals: list[int | None] = []  # those that its description tells of
        self.done_at = np.inf  # the step from which that holds

    @property
    def steps_played(self) -> int:
        return self._earlier + len(self.rams)

    def choose_goal(self) -> int | None:
        odds = _ODDS * self._teacher.within_reach(self.game)
        return self._rng.choice(len(odds), p=odds / odds.sum()) if odds.any() else None

    def go_to(self, goal: int | None) -> bool:
        """Whether it arrives, alive."""
        game, rng, patience = self.game, self._rng, _PATIENCE // (2 if self._pupil else 1)
        nearest, end = np.inf, len(self.rams) + patience
        while goal is not None and len(self.rams) < end:
            before, features = game.ram, game.features()
            if (distance := self._teacher.distances.at(np.array(features))[goal]) < nearest:
                nearest, end = distance, len(self.rams) + patience
            values = self._teacher.values(features, goal)
            costs = np.ones(len(ACTION_NAMES))
            costs[list(MOVES)] = np.minimum(values.max() - values, 1)
            action = NOOP if costs[NOOP] < _HARMLESS else MOVES[values.argmax()]
            self._straying = max(self._straying - 1, 0)
            if rng.random() < _STRAY_CHANCE:
                self._played, self._straying = int(rng.choice(_STRAYS)), int(rng.integers(1, 5))
            elif not self._straying and (rng.random() > _SLIP_CHANCE or self._played in _IN_FLIGHT):
                self._played = action
            self._step(features, action, costs, self._played)
            while game.alive and rooms.is_airborne(game.ram) and len(self.rams) < end:
                self._step(game.features(), NOOP, 0 * costs, NOOP)
                self.doings[-1] = _IN_FLIGHT.get(action, NOOP)
            arrived = landmarks.reached(before, game.ram) >> goal & 1
            if arrived or not game.alive or game.ram[rooms.ROOM] != before[rooms.ROOM]:
                return bool(arrived) and game.alive
        return False

    def hold(self, action: int, steps: int) -> bool:
        for _ in range(steps):
            self._step(self.game.features(), action, np.zeros(len(ACTION_NAMES)), action)
        return self.game.alive

    def finish(self, goal: int | None) -> bool:
        """Play the few steps that show a last goal to be reached. Returns whether it lives."""
        self.done_at = len(self.rams) - (goal is None)
        pauses = goal in (landmarks.ITEM, landmarks.ROPE) or self.doings[-1] in (UP, DOWN, FIRE)
        if not is_ordinary(self.game.ram) or not (pauses or goal in landmarks.EXITS):
            self.done_at -= 2  # no later frame is to be seen
            return True
        if goal in landmarks.EXITS:
            return self.hold(self.doings[-1], ENDING)
        # Hints often stop short. Where one plainly ends, the teacher pauses, and may then play on.
        alive = self.hold(NOOP, int(self._rng.integers(4, 12)))
        wanders = alive and not self._pupil and self._rng.random() < _WANDER_CHANCE
        return self.go_to(self.choose_goal()) if wanders else alive

    def _step(self, features: list[int], action: int, costs: np.ndarray, played: int) -> None:
        before = self.game.ram
        frame, doing = console().frame(), action
        played = self._pupil(frame) if self._pupil else played
        # Pressing up or down away from a ladder is only another way to wait.
        waits = action in (UP, DOWN) and costs[NOOP] < 3 * _HARMLESS
        if waits and self._pupil:
            waits = not self.game.would_climb(action)
        self.game.step(played)
        if action in _AHEAD and self.game.ram[rooms.ROOM] == before[rooms.ROOM]:
            axis, sign = _AHEAD[action]
            doing = action if sign * (int(self.game.ram[axis]) - int(before[axis])) > 0 else NOOP
        self._steps.append((frame, NOOP if waits and doing == NOOP else action, costs, features))
        self.doings.append(doing)
        self.rams.append(self.game.ram)

    def clip(self) -> Clip:
        frames, actions, costs, features = map(np.array, zip(*self._steps, strict=True))
        facts = (features[:, _FACT_COLUMNS] - _FACT_LOWS).clip(0) // _FACT_SPACINGS
        return Clip(
            frames,
            np.uint8(actions),
            np.float16(costs.round(2)),
            np.uint8(facts),
            np.arange(len(frames)) >= self.done_at,
        )  # type: ignore[arg-type]


def _described_route(
    teacher: Teacher, archive: Archive, rng: np.random.Generator
) -> tuple[Route, list[str]]:
    """No sentences, if the route failed."""
    route = Route(teacher, start := archive.draw(rng), rng)
    goal = None if rng.random() < _IDLE_SHARE else route.choose_goal()
    arrived = route.hold(NOOP, int(rng.integers(20, 60))) if goal is None else route.go_to(goal)
    # Without further tries, the clips would be mostly of easy routes.
    for _ in range(_TRIES - 1):
        if (
            not arrived
            and goal is not None
            and not route.game.alive
            and len(route.rams) > _SHORTEST
        ):
            route = Route(teacher, start, rng, route.steps_played)
            arrived = route.go_to(goal)
    route.goals.append(goal)
    while arrived and goal is not None and is_ordinary(route.game.ram):
        if rng.random() > (0.7 if goal == landmarks.ITEM else _DETOUR_CHANCE):
            break
        arrived = route.go_to(goal := route.choose_goal())
        route.goals.append(goal)
    ways = [action for action in route.doings if action in _AHEAD]
    if not arrived or len(route.rams) < _SHORTEST or np.count_nonzero(np.diff(ways)) > _MOST_TURNS:
        return route, []
    sentences = describe(np.uint8(route.doings), np.array(route.rams), _SENTENCES, rng)  # type: ignore[arg-type]
    arrived = route.finish(goal)
    return route, sentences * (arrived and all(map(is_ordinary, route.rams[:-1])))


def record_routes(
    teacher: Teacher,
    states: np.ndarray,
    steps: int,
    seed: list[int],
    path: Path,
    tries: Callable[..., list[Route]] = lambda route, sentences, rng: [],
) -> int:
    """Write clips of at least `steps` steps in all, listed in `path`. Returns the steps played.

    `tries` gives further routes for the same sentences.
    """
    rng, archive = np.random.default_rng(seed), Archive(states)
    clips, kept, played = [], 0, 0
    while kept < steps:
        shown, sentences = _described_route(teacher, archive, rng)
        for route in (shown, *tries(shown, sentences, rng)):
            played += route.steps_played
            if sentences and all(map(is_ordinary, route.rams[:-1])):
                clips.append((route.clip(), sentences))
                kept += len(route.rams)
    write_clips(path, clips)
    return played


def rooms_shown(path: Path) -> set[int]:
    """In a clip that `Route` made."""
    return set(read_clip(path).facts[:, _FACTS.index("room")].tolist())
