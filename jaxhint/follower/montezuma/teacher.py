"""The teacher's network, and its play. Workers run this without JAX."""

from typing import Any, NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.moves import JUMP
from jaxhint.data.generate.walks import is_ordinary
from jaxhint.follower.montezuma import landmarks
from jaxhint.follower.montezuma.archive import Archive
from jaxhint.follower.montezuma.distances import Distances
from jaxhint.follower.montezuma.game import FEATURES, MOVES, Game

Params = dict[str, Any]
WIDTH, DEPTH = 256, 3

_BURST_CHANCE, _LONGEST_BURST = 0.07, 8  # of one random move
_BURST_ODDS = np.array([2, 2, 2, 4, 4, 2, 2, 2]) / 20
_SLIP_CHANCE = 0.05  # that the previous move is played for the chosen one, which teaches margins
_PATIENCE = 60  # moves for one landmark
_RETRY_CHANCE, _REWIND = 0.75, (3, 16)  # after a death; moves to go back


def _bins() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bins = [
        (index, centre, spacing)
        for index, (low, high, spacing) in enumerate(FEATURES.values())
        for centre in range(low, high + 1, spacing)
    ]
    index, centre, spacing = np.array(bins).T
    return index, np.float32(centre), np.float32(spacing)


_FEATURE, _CENTRE, _SPACING = _bins()
INPUTS = len(_FEATURE)


def action_values(params: Params, features: Any) -> Any:
    """uint8 [..., features] to [..., landmarks, moves], for numpy's arrays or JAX's."""
    x = (1 - abs(features[..., _FEATURE] - _CENTRE) / _SPACING).clip(min=0)
    for layer in range(DEPTH):
        x = x @ params[f"kernel_{layer}"] + params[f"bias_{layer}"]
        x = (x / ((x * x).mean(-1, keepdims=True) + 1e-6) ** 0.5).clip(min=0)
    heads = x @ params[f"kernel_{DEPTH}"] + params[f"bias_{DEPTH}"]
    heads = heads.reshape(*x.shape[:-1], landmarks.COUNT + 1, len(MOVES) + 1)
    # Dueling twice over: what is deadly on the way to one landmark is so on the way to any.
    return heads[..., 1:, 1:] + heads[..., 1:, :1] + heads[..., :1, 1:]


class Teacher(NamedTuple):
    params: Params
    distances: Distances

    def values(self, features: list[int], landmark: int) -> np.ndarray:
        return action_values(self.params, np.array(features, np.uint8))[landmark]

    def within_reach(self, game: Game) -> np.ndarray:
        """[landmarks]: those that a way is known to, other than where the player is."""
        known = np.isfinite(self.distances.at(np.array(game.features())))
        known[landmarks.ITEM] &= landmarks.count_items(game.ram) > 0
        return known & (landmarks.reached(game.ram, game.ram) >> np.arange(len(known)) & 1 == 0)


class Transitions(NamedTuple):
    features: Any  # [N, features] uint8
    next_features: Any  # [N, features] uint8
    moves: Any  # [N] uint8
    steps: Any  # [N] uint8 that the move took
    reached: Any  # [N] a bit for each landmark
    ended: Any  # [N] by a death or in another room


def _any_goal(teacher: Teacher, game: Game, rng: np.random.Generator) -> int | None:
    """None for random play, which is how ways are first found."""
    known = np.flatnonzero(teacher.within_reach(game))
    return int(rng.choice(known)) if rng.random() < len(known) / (len(known) + 0.7) else None


def _burst(rng: np.random.Generator, longest: int) -> tuple[int, int]:
    """A random move, and how many times to play it."""
    move = rng.choice(len(MOVES), p=_BURST_ODDS)
    return move, int(
        (longest / 5 if MOVES[move] in JUMP.values() else longest) ** rng.random() + 0.5
    )


def explore(
    teacher: Teacher, states: np.ndarray, count: int, seed: list[int]
) -> tuple[Transitions, np.ndarray]:
    """`count` moves towards random landmarks, and the archive with what they added to it."""
    rng, archive, rows = np.random.default_rng(seed), Archive(states), list[tuple]()
    start = archive.draw(rng)
    while len(rows) < count:
        game, history = Game(start, rng, seen_blink=rng.random() < 0.6), [start]
        features, burst, move, played = game.features(), 0, 0, 0
        goal = _any_goal(teacher, game, rng)
        while game.alive and len(history) < _PATIENCE:
            if not (burst := max(burst - 1, 0)):
                if goal is None or rng.random() < _BURST_CHANCE:
                    move, burst = _burst(rng, _LONGEST_BURST * (3 if goal is None else 1))
                else:
                    move = int(teacher.values(features, goal).argmax())
            before, played = game.ram, played if rng.random() < _SLIP_CHANCE else move
            steps, after = game.play(MOVES[played]), game.features()
            reached = game.alive * landmarks.reached(before, game.ram)
            ended = not game.alive or game.ram[rooms.ROOM] != before[rooms.ROOM]
            rows.append((features, after, move, steps, reached, ended))
            features = after
            if ended or not is_ordinary(game.ram):
                break
            if goal is not None and reached >> goal & 1:
                goal = _any_goal(teacher, game, rng)
            history.append(game.ram)
        for ram in history[1:-5:2]:  # the last may be past saving
            archive.add(ram)
        retries = not game.alive and len(history) > 3 and rng.random() < _RETRY_CHANCE
        start = (
            history[-min(int(rng.integers(*_REWIND)), len(history))]
            if retries
            else archive.draw(rng)
        )
    types = (*["u1"] * 4, "i4", "?")
    return Transitions(*map(np.array, zip(*rows[:count], strict=True), types)), archive.states()
