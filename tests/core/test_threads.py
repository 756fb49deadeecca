import threading

import pytest

from jaxhint.core import timing
from jaxhint.core.threads import side_by_side


def test_a_group_that_waits_does_not_hold_up_another():
    barrier = threading.Barrier(3, timeout=30)
    assert side_by_side(lambda n: (barrier.wait(), 2 * n)[1], [1, 2, 3]) == [2, 4, 6]


def test_what_helpers_upload_is_counted():
    timing.take_totals()
    side_by_side(lambda size: timing.count(timing.UPLOADED, size), [1, 10, 100])
    assert timing.take_totals()[timing.UPLOADED] == 111


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_is_raised_only_once_every_group_has_stopped(failing):
    failed, stopped = threading.Event(), []

    def play(group):
        if group == failing:
            failed.set()
            raise KeyError(group)
        failed.wait()
        threading.Event().wait(0.1)
        stopped.append(group)

    with pytest.raises(KeyError):
        side_by_side(play, [0, 1])
    assert stopped == [1 - failing]
