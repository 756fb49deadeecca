"""TensorBoard logs. Each is written anew from the history, so a resume doubles no point."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxhint.files import atomic
from jaxhint.training.episodes import TOTALS

_POINTS = 200


def write_events(folder: Path, curve: Mapping[str, np.ndarray], has_goal: bool) -> None:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    means = {"return": "return_sum", "length": "length_sum"}
    means |= {"success_rate": "successes"} if has_goal else {}
    rows = np.arange(len(curve["step"]))
    with atomic(folder / "events.out.tfevents.0.jaxhint") as scratch:
        writer = RecordWriter(str(scratch))
        for span in np.array_split(rows, min(_POINTS, len(rows))):
            values = {
                f"train/{k}": v[span].mean() for k, v in curve.items() if k not in ("step", *TOTALS)
            }
            if "episodes" in curve and (episodes := curve["episodes"][span].sum()):
                values |= {
                    f"episode/{k}": curve[v][span].sum() / episodes for k, v in means.items()
                }
            summary = Summary(value=[{"tag": tag, "simple_value": v} for tag, v in values.items()])
            event = Event(wall_time=time.time(), step=curve["step"][span[-1]], summary=summary)
            writer.write(event.SerializeToString())
        writer.close()
