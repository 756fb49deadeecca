import hashlib
import json
import sys
import time

import pytest

import jaxhint
from jaxhint.settings import flatten
from jaxhint.sweep.history import History


@pytest.fixture
def train(tiny, tmp_path):
    def run(out="run", preset="ppo-classic", **changes):
        return jaxhint.train(preset, flatten(tiny) | flatten(changes), out=tmp_path / out)

    return run


@pytest.fixture
def rows(monkeypatch):
    """The step of each row of metrics trained here. `rows.then[step]` runs after one."""

    class Rows(list):
        def __init__(self):
            self.then = {}

    steps, add = Rows(), History.add

    def counted(history, step, *rest):
        add(history, step, *rest)
        steps.append(step)
        steps.then.pop(step, lambda: None)()

    monkeypatch.setattr(History, "add", counted)
    return steps


@pytest.fixture
def contents():
    """A checksum of each file in a folder."""
    return lambda folder: {
        path: hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for path in folder.rglob("*")
    }


@pytest.fixture
def weights():
    return lambda folder: [
        jaxhint.load_policy(folder / f"policies/{member.id}.npz").params
        for member in jaxhint.read_run(folder).members
    ]


@pytest.fixture
def command():
    def line(preset, overrides, folder):
        arguments = [f"{key}={json.dumps(value)}" for key, value in flatten(overrides).items()]
        return [sys.executable, "-m", "jaxhint", "train", preset, *arguments, "--out", str(folder)]

    return line


@pytest.fixture
def wait_for():
    def wait(condition, process):
        deadline = time.monotonic() + 120
        while not condition() and process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
