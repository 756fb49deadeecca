"""How soon an arm gets as far as its baseline gets in all of its training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxhint.errors import unknown
from jaxhint.report.arms import Arm, group_by, pair
from jaxhint.report.curves import Curve

_DEFAULTS = ("sparse", "extlang", "noisy", "bc", "dagger", "single-view", "co-training", "true")


@dataclass(frozen=True)
class Match:
    baseline: Arm
    level: float  # the baseline's successes, or on a game its training return, at its end
    budget: float  # the baseline's steps
    steps: float | None  # None if the arm never gets there, or there is nothing to reach


def matches(arms: Sequence[Arm], method: str | None) -> dict[Arm, Match]:
    """For each arm that has exactly one baseline whose settings agree with its own."""
    methods = dict.fromkeys(arm.method for arm in arms)
    if method is not None and method not in methods:
        raise unknown("baseline", method, methods)
    found = {}
    for alike in group_by(arms, lambda arm: arm.game).values():
        by_method = group_by(alike, lambda arm: arm.method)
        chosen = method or _default(by_method)
        for arm in alike:
            fitting = [other for other in by_method.get(chosen, ()) if _agree(arm, other)]
            if arm.method != chosen and len(fitting) == 1 and (match := _match(arm, *fitting)):
                found[arm] = match
    return found


def _default(methods: Mapping[str, Sequence[Arm]]) -> str:
    if "extlang" in methods and any(
        arms[0].members[0].pretrained_by_seed for arms in methods.values()
    ):
        return "extlang"  # the paper's comparison
    return next((method for method in _DEFAULTS if method in methods), next(iter(methods)))


def _agree(arm: Arm, other: Arm) -> bool:
    return all(other.settings.get(key, value) == value for key, value in arm.settings.items())


def _match(arm: Arm, baseline: Arm) -> Match | None:
    """Only the tasks and hints that both have finished are compared."""
    shared = set(map(pair, arm.finished)) & set(map(pair, baseline.finished))
    if not (shared and arm.plays):
        return None
    own, target = (
        _progress(side.only([member for member in side.finished if pair(member) in shared]))
        for side in (arm, baseline)
    )
    level = target.mean[-1]
    if np.isnan(level):
        return None
    steps = None
    if arm.has_goal and level > 0:
        steps = _crossing(np.append(0, own.steps), np.append(0, own.mean), level)
    elif not arm.has_goal:
        steps = _crossing(own.steps, own.mean, level)
    return Match(baseline, level, target.steps[-1], steps)


def _progress(arm: Arm) -> Curve:
    curve = arm.accumulated or arm.learning
    assert curve is not None
    return curve


def _crossing(steps: np.ndarray, values: np.ndarray, level: float) -> float | None:
    steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    reached = np.flatnonzero((values >= level) | np.isclose(values, level))
    if not len(reached):
        return None
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(level, values[around], steps[around]))
