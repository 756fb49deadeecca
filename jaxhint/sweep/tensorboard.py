"""TensorBoard logs. A running board follows only what is appended to a file that it has open."""

import io
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.sweep.points import points

_HEADER = struct.Struct("<QI")  # a record's length, and that length's checksum
_CHECKSUM_BYTES = 4


class EventLog:
    """One member's log, which holds each step once however often its run was resumed."""

    def __init__(self, folder: Path, steps: int, has_goal: bool) -> None:
        self._path = folder / "events.out.tfevents.0.jaxhint"
        self._steps, self._has_goal = steps, has_goal
        self._logged: int | None = None

    def extend(self, curve: Mapping[str, np.ndarray], times: Sequence[float]) -> None:
        """Log the rows that are new. `times` says when each was reached."""
        from tensorboardX.proto.event_pb2 import Event, SessionLog
        from tensorboardX.proto.summary_pb2 import Summary

        steps, events = curve["step"], []
        if self._logged is None:
            self._logged = self._last_logged(Event)
        if self._logged > steps[-1]:  # the run has gone back, and TensorBoard is to forget the rest
            self._logged = int(steps[-1])
            restart = SessionLog(status=SessionLog.START)
            events.append(Event(wall_time=time.time(), step=self._logged + 1, session_log=restart))
        for step, reached, values in points(
            curve, times, self._logged, self._steps, self._has_goal
        ):
            summary = Summary(value=[{"tag": k, "simple_value": v} for k, v in values.items()])
            events.append(Event(wall_time=reached or time.time(), step=step, summary=summary))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.write(b"".join(_record(event.SerializeToString()) for event in events))
        self._logged = int(steps[-1])

    def _last_logged(self, event_type: Any) -> int:
        """The step that the file has reached, once a record that a kill cut short is dropped."""
        step = 0
        if self._path.exists():
            with self._path.open("r+b") as file:
                end = 0
                for record in _records(file):
                    event, end = event_type.FromString(record), file.tell()
                    step = event.step - event.HasField("session_log")
                file.truncate(end)
        return step


def _record(data: bytes) -> bytes:
    from tensorboardX.record_writer import masked_crc32c

    header = _HEADER.pack(len(data), masked_crc32c(struct.pack("<Q", len(data))))
    return header + data + masked_crc32c(data).to_bytes(_CHECKSUM_BYTES, "little")


def _records(file: io.BufferedRandom) -> Iterator[bytes]:
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        rest = file.read(min(_HEADER.unpack(header)[0], 2**20) + _CHECKSUM_BYTES)
        if _record(data := rest[:-_CHECKSUM_BYTES]) != header + rest:
            return
        yield data
