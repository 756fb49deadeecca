"""Made-up sentences that teach R order and negation, which described clips seldom hold.

Each comes with actions that fit it, and with the nearest that do not: the same moves in another
order, or the move that it forbids. The phrases are model-written.
"""

import functools

import numpy as np

from jaxhint.data.generate.captions import pick
from jaxhint.data.generate.moves import DOWN, FIRE, JUMP, LEFT, RIGHT, UP
from jaxhint.data.pairs import Pairs
from jaxhint.data.tallies import ACTIONS, frequencies, tally_spans
from jaxhint.envs.ale import NOOP

_SENTENCES, _STEPS = 3000, 60
_SIDEWAYS = (
    "{0}|{0}|go {0}|go {0}|move {0}|walk {0}|run {0}|head {0}|go to the {0}|move to the {0}"
    "|walk towards the {0}|go {0}ward|head {1}|go {1}"
)
_CLIMBING = "{0}|go {0}|move {0}|climb {0}|climb {0} the ladder|go {0} the ladder|{1}|head {2}"
_PHRASES = {
    LEFT: _SIDEWAYS.format("left", "west"),
    RIGHT: _SIDEWAYS.format("right", "east"),
    UP: _CLIMBING.format("up", "ascend", "north"),
    DOWN: _CLIMBING.format("down", "descend", "south"),
    FIRE: "jump|jump|jump up|hop",
}
# {0}, {1} and {2} are done in that order.
_SEQUENCES = (
    "{0} then {1}|{0} then {1}|{0} and then {1}|{0} and {1}|{0}, {1}|first {0} then {1}"
    "|{0} before you {1}|{1} after you {0}|after you {0}, {1}|before you {1}, {0}"
    "|{0} and after that {1}|{0} followed by {1}|{0}, next {1}|{1} but first {0}"
    "|{0} then {1} then {2}|{0}, {1} and finally {2}"
)
# {0} is to be done, and {1} is not.
_DENIALS = (
    "{no} {1}|{no} {1}|{no} {1}|{no} {1}|{0}, {no} {1}|{no} {1}, {0}|{0} but {no} {1}"
    "|{0} not {1}|{0} instead of {1}|{0} rather than {1}|{no} {1}, {0} instead|{0}|{0}|{0}"
)
_NO = "do not|do not|don't|don't|never|not|you must not|try not to|avoid"


@functools.cache
def compositions(parts: int, pairs_each: int) -> tuple[list[str], Pairs]:
    rng, sentences, clips = np.random.default_rng(0), [], []
    for _ in range(_SENTENCES):
        sentence, fitting, wrong = _composition(rng)
        sentences.append(sentence)
        for moves in (fitting, wrong):
            clips.append(_played(moves[rng.integers(len(moves), size=pairs_each // 2)], rng))
    actions, index = np.concatenate(clips), np.arange(_SENTENCES * pairs_each)
    # Some are cut short, since the hint reward scores episodes that are under way.
    ends = rng.integers(_STEPS // 4, 2 * _STEPS, len(actions)).clip(max=_STEPS)
    seen = frequencies(tally_spans(actions, 0 * ends, ends, parts))
    return sentences, Pairs(index // pairs_each, seen, index % pairs_each < pairs_each // 2)


def _composition(rng: np.random.Generator) -> tuple[str, np.ndarray, np.ndarray]:
    """A sentence, and the sequences of moves [n, length] that fit it and that do not."""
    moves = rng.permutation(list(_PHRASES))
    phrases = [pick(_PHRASES[move], rng) for move in moves.tolist()]
    if rng.random() < 0.5:
        form = pick(_SEQUENCES, rng)
        told = moves[: form.count("{")]
        return form.format(*phrases), told[None], np.stack([told[::-1], np.roll(told, 1)])
    form = pick(_DENIALS, rng)
    fitting = moves[:1] if "{0}" in form else np.delete(moves, 1)
    return form.format(*phrases, no=pick(_NO, rng)), fitting[:, None], moves[1:2, None]


def _played(moves: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[n, steps]: each row's moves in turn, with pauses, jumps on the way and slips."""
    shape = len(moves), _STEPS
    changes = rng.dirichlet(np.full(moves.shape[1], 6), len(moves)).cumsum(1)[:, None, :-1]
    turn = (np.linspace(0, 1, _STEPS)[:, None] > changes).sum(-1)
    actions = np.take_along_axis(moves, turn, 1)
    pause, jump, slip = rng.random((3, *shape)) < rng.random((3, len(moves), 1)) ** 2 / 2
    for way, jumping in JUMP.items():
        actions[(actions == way) & jump & (moves != FIRE).all() & (rng.random() < 0.3)] = jumping
    return np.where(pause, NOOP, np.where(slip, rng.integers(ACTIONS, size=shape), actions))
