"""Driving several groups of environments at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from jaxhint.core import timing

_helpers = ThreadPoolExecutor(256, "jaxhint-group")  # threads start only as they are needed


def side_by_side[T, R](function: Callable[[T], R], groups: Sequence[T]) -> list[R]:
    """`map`, with a thread for each group. While one waits for the device, or for an emulator that
    is restarting its game, the cores go to the others."""
    if len(groups) == 1:
        return [function(groups[0])]

    def helper(group: T) -> tuple[R, Counter[str]]:
        return function(group), timing.take_totals()

    others = [_helpers.submit(helper, group) for group in groups[1:]]
    try:
        results = [function(groups[0])]
    finally:
        timing.enter("emulation")
        wait(others)  # also after an error, since the caller will close their environments
    for result, totals in (other.result() for other in others):
        results.append(result)
        for cost in (timing.UPLOADED, timing.PROCESSOR):
            timing.count(cost, totals[cost])
    return results
