"""A member's rows of metrics, thinned into the points that a dashboard shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxhint.core.environments import TOTALS

_POINTS = 200  # in a whole run, and at least one more for each checkpoint


class Point(NamedTuple):
    step: int
    time: float  # 0 if unknown
    values: dict[str, float]


def points(
    curve: Mapping[str, np.ndarray], times: Sequence[float], after: int, steps: int, has_goal: bool
) -> Iterator[Point]:
    """Those after step `after`, of a run to `steps`."""
    rows = np.flatnonzero(curve["step"] > after)
    edges = np.flatnonzero(np.diff(np.ceil(curve["step"][rows] / (steps / _POINTS)))) + 1
    means = {"return": "return_sum", "length": "length_sum"}
    means |= {"success_rate": "successes"} if has_goal else {}
    for span in np.split(rows, edges) if rows.size else ():
        own = (name for name in curve if name not in ("step", *TOTALS))
        values = {f"train/{name}": curve[name][span].mean() for name in own}
        if "episodes" in curve and (episodes := curve["episodes"][span].sum()):
            values |= {f"episode/{k}": curve[v][span].sum() / episodes for k, v in means.items()}
        before, last = max(int(span[0]) - 1, 0), int(span[-1])
        if 0 < times[before] < times[last]:
            taken = curve["step"][last] - curve["step"][before]
            values["train/steps_per_second"] = taken / (times[last] - times[before])
        yield Point(int(curve["step"][last]), times[last], values)
