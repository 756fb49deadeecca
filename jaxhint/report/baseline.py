"""Each arm beside its baseline: how much better it ends, and how much sooner it gets as far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxhint.report import curves
from jaxhint.report.arms import Arm, group_by, pair
from jaxhint.report.curves import Curve
from jaxhint.report.differences import Difference, difference
from jaxhint.report.naming import select
from jaxhint.sweep.results import Result

_DEFAULTS = ("sparse", "extlang", "noisy", "bc", "dagger", "single-view", "co-training", "true")


@dataclass(frozen=True)
class Match:
    baseline: Arm
    final: Difference
    level: float | None = None  # the baseline's successes or, on a game, its return, at its end
    budget: float = 0  # the baseline's steps
    steps: float | None = None  # None if the arm never gets there, or there is nothing to reach
    lead: int = 0  # 1 or -1 where the interval shows the arm ahead or behind over its training

    @property
    def speed_up(self) -> float | None:
        sooner = self.steps and self.steps < self.budget and self.lead > 0
        return self.budget / self.steps if self.steps and sooner else None


def matches(arms: Sequence[Arm], baseline: str | None, by: str | None = None) -> dict[Arm, Match]:
    """For each arm that is nearer to one of the baseline's arms than to any other."""
    chosen, found = select(arms, baseline, "baseline") if baseline is not None else None, {}
    for alike in group_by(arms, lambda arm: arm.game).values():
        bases = [arm for arm in alike if arm in chosen] if chosen else _default(alike, by)
        for arm in alike:
            nearest = group_by(bases, lambda other, arm=arm: _distance(arm, other))  # type: ignore[misc]
            if bases and arm not in bases and len(fitting := nearest[min(nearest)]) == 1:
                found[arm] = _match(arm, *fitting)
    return {arm: match for arm, match in found.items() if match}


def _default(arms: Sequence[Arm], by: str | None) -> list[Arm]:
    methods = group_by(arms, lambda arm: arm.method)
    if by == "hint":
        return [arm for arm in arms if "hint" not in arm.settings][:1] or [arms[0]]
    if by not in (None, "method") or len(methods) == 1:
        unhinted = [arm for arm in arms if arm.settings.get("hint_from") == "none"]
        first = next((arm.settings for arm in arms if arm.settings), {})
        return unhinted or [arm for arm in arms if arm.settings == first]
    if "extlang" in methods and any(arm.members[0].pretrained_by_seed for arm in arms):
        return methods["extlang"]  # the paper's comparison
    return methods[next((method for method in _DEFAULTS if method in methods), arms[0].method)]


def _distance(arm: Arm, other: Arm) -> int:
    unlike = (other.settings.get(key, value) != value for key, value in arm.settings.items())
    return sum(unlike) + (arm.method != other.method)


def _match(arm: Arm, baseline: Arm) -> Match | None:
    """Only what both have finished is compared: the same hints if they share any, or tasks."""
    for key in (pair, lambda member: member.task):
        if shared := set(map(key, arm.finished)) & set(map(key, baseline.finished)):
            break
    else:
        return None
    own, base = (s.only([m for m in s.finished if key(m) in shared]) for s in (arm, baseline))
    final = difference(own.members, base.members, lambda member: member.score)
    if not (arm.plays and baseline.plays):
        return Match(baseline, final)
    curve, target = _progress(own), _progress(base)
    if np.isnan(level := target.mean[-1]):
        return Match(baseline, final)
    steps, end = None, min(curve.steps[-1], target.steps[-1])
    if arm.has_goal and level > 0:
        steps = _crossing(np.append(0, curve.steps), np.append(0, curve.mean), level)
    elif not arm.has_goal:
        steps = _crossing(curve.steps, curve.mean, level)

    def area(member: Result) -> float:
        if arm.has_goal:
            return curves.accumulated(member, np.array([0, end]))[0]
        returns = curves.learning(member, np.linspace(0, end, curves.WINDOWS + 1))
        return np.nan if np.isnan(returns).all() else float(np.nanmean(returns))

    lead = difference(own.members, base.members, area).sign
    return Match(baseline, final, level, target.steps[-1], steps, lead)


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
