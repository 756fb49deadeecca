import json
import zlib

import numpy as np
import pytest

from jaxhint.arrays import read_arrays, write_arrays
from jaxhint.settings import Settings, as_flat
from jaxhint.sweep.history import History
from jaxhint.sweep.results import read_run, wave_folder

NEW_IN_FORMAT_2 = ("times", "devices")


def write_run(folder, members, source="bundled", goal=0, checksums=None, **shared):
    """A run folder with a wave for each member, read back.

    A member is a dict of `method`, `seed`, `task`, `hint`, `settings`, its `final` return (None if
    unfinished), and rows of metrics, which by default cover all of `steps`. With `format=1`, its
    history is stored as release 0.1.0 did.
    """
    shared = {**as_flat(Settings()), "steps": 400, **shared}
    tables, tasks, entries = [], [], []
    for wave, member in enumerate(members):
        own = {"method": "ssi", "seed": 0, "task": "a", "hint": "go", "final": 0.5} | member
        table = shared | own.pop("settings", {})
        table = {key: value for key, value in table.items() if key not in own.get("ignores", ())}
        task = None if table["env"] else {"name": own["task"], "source": source, "goal": goal}
        tables += [table] * (table not in tables)
        tasks += [task] * (task is not None and task not in tasks)
        entries.append(
            {
                "id": f"member-{zlib.crc32(repr(member).encode()):08x}",
                "method": own["method"],
                "seed": own["seed"],
                "task": task and tasks.index(task),
                "hint": task and own["hint"],
                "settings": tables.index(table),
            }
        )
        rows = {"loss": 1, "episodes": 10, "successes": 1, "return_sum": 1}
        rows = {"loss": 1} if table["experiment"] == "cloning" else rows
        rows = {name: own.get(name, value) for name, value in rows.items()}
        count = own.get("of", 4)
        *columns, steps = np.broadcast_arrays(*rows.values(), np.arange(1, count + 1))
        history = History()
        for row in range(own.get("rows", count)):
            metrics = {name: column[row, None] for name, column in zip(rows, columns, strict=True)}
            history.add(steps[row] * shared["steps"] // count, metrics, 1.0)
        ended = {"returns": [[own["final"]]], "target": shared["steps"]}
        if history.rows:
            path = wave_folder(folder, wave) / "history.npz"
            history.write(path, **({} if own["final"] is None else ended))
            if own.get("format") == 1:
                arrays = {k: v for k, v in read_arrays(path).items() if k not in NEW_IN_FORMAT_2}
                names = np.frombuffer(" ".join(history.names).encode(), np.uint8)
                write_arrays(path, arrays | {"names": names}, compress=True)
    manifest = {
        "format": 1,
        "config": shared,
        "versions": [{"python": "3.11.7", "jaxhint": "0.1.0"}],
        "checksums": checksums or {"data": "public"},
        "settings": tables,
        "tasks": tasks,
        "members": entries,
        "waves": [[i] for i in range(len(entries))],
    }
    folder.mkdir(exist_ok=True)
    (folder / "run.json").write_text(json.dumps(manifest))
    return read_run(folder)


@pytest.fixture
def make_run(tmp_path):
    def make(members, name="run", **options):
        return write_run(tmp_path / name, members, **options)

    return make
