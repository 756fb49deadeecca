import time

import pytest
from tensorboardX.proto.event_pb2 import Event

from jaxhint import signals

LOGGED = {"tensorboard": True}


def events(content):
    while content:
        size = int.from_bytes(content[:8], "little")
        yield Event.FromString(content[12 : 12 + size])
        content = content[16 + size :]


def test_an_open_log_is_appended_to_with_each_point_once_at_its_own_time(train, rows, tmp_path):
    reached = []
    rows.then = {step: lambda: (reached.append(time.time()), time.sleep(0.3)) for step in (16, 32)}
    train(run=LOGGED)
    (path,) = tmp_path.glob("run/tensorboard/*/*")
    with path.open("rb") as board:
        first = list(events(board.read()))
        with path.open("ab") as killed:
            killed.write(b"\x20\0\0")
        train(steps=48, run=LOGGED)
        later = list(events(board.read()))
    assert [event.step for event in first + later] == [16, 32, 48]
    assert [event.wall_time for event in first] == pytest.approx(reached, abs=0.15)
    assert "train/entropy" in [value.tag for value in later[0].summary.value]


def test_a_run_that_goes_back_tells_the_board_to_forget(train, rows, tmp_path):
    train(run=LOGGED)
    rows.then[64] = signals.stop.set
    with pytest.raises(KeyboardInterrupt):
        train(steps=640, run=LOGGED)
    train(steps=48, run=LOGGED)
    logged = events(next(tmp_path.glob("run/tensorboard/*/*")).read_bytes())
    assert [-e.step if e.HasField("session_log") else e.step for e in logged] == [
        16,
        32,
        48,
        64,
        -33,
        48,
    ]
