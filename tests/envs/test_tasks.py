import contextlib
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxhint.data.task_files import read_tasks
from jaxhint.envs.goals import Condition, Goal
from jaxhint.envs.starts import read_start
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError

RAM = np.arange(128, dtype=np.uint8)
FILE = """\
[[task]]
name = "échelle"
game = "montezuma_revenge"
start = "start.npy"
hints = ["descends l'échelle", "go down"]
goal = { room = 4, x = [72, 82], item = { not = 0 }, 88 = 0 }
max_steps = 200
"""
CONDITIONS = (
    Condition(3, 4, 4),
    Condition(42, 72, 82),
    Condition(49, 0, 0, True),
    Condition(88, 0, 0),
)
TASK = Task(
    "échelle",
    "montezuma_revenge",
    ("descends l'échelle", "go down"),
    Goal(CONDITIONS),
    RAM.tobytes(),
    200,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    np.save(folder / "start.npy", RAM)

    def read(text):
        (folder / "tasks.toml").write_bytes(text.encode())
        return read_tasks(folder / "tasks.toml")

    return read


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", " \r\n\r\n"),
        FILE.replace('= "', '= " ').replace("go down", " go   down "),
        unicodedata.normalize("NFD", FILE),
        FILE.replace("200", "2e2"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    assert set(read(text)) == {TASK}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"go down"', '" "', "task 1: hints.2: is empty"),
        ('"go down"', '"?!"', "hints.2: '?!' has no words"),
        ("go down", "a" * 501, "hints.2: has 501 characters, over the limit of 500"),
        ('["descends l\'échelle", "go down"]', "[]", "hints: give a list"),
        ('["descends l\'échelle", "go down"]', '"go"', "hints: give a list"),
        ("200\n", "200\n" + FILE, "task 2: name: 'échelle' is already the name of task 1"),
        ("[72, 82]", "[82, 72]", "goal: x: the range [82, 72] is reversed"),
        ("[72, 82]", "[72, 256]", "goal: x: [72, 256] is outside 0 to 255"),
        ("[72, 82]", "true", "goal: x: should be a whole number"),
        ("not = 0", "not = [0, 255]", "goal: item: excludes every value"),
        ("88 =", "128 =", "goal: address 128 is outside 0 to 127"),
        ("88 =", "42 =", "goal: 42: is a second condition on RAM[42]"),
        ("room", "rom", "goal: unknown key 'rom'; did you mean 'room'?"),
        ("hints", "hint", "unknown key 'hint'; did you mean 'hints'?"),
        ("[[task]]", "[[tasks]]", "did you mean 'task'?"),
        ("[[task]]", "[task]", "[[task]]"),
        ("montezuma_revenge", "Montezuma", "game: unknown game 'Montezuma'; did you mean 'monte"),
        ("montezuma_revenge", "pong", "goal: 'room' is not a RAM address"),
        ("4, x = [72, 82], item = { not = 0 }, 88 = 0", "3", "goal: already holds at the start"),
        ("start.npy", "gone.npy", "gone.npy: no such file"),
        ("200", "-1", "max_steps: should be greater than or equal to 1"),
        ("200", "", "line 7"),
    ],
)
def test_a_mistake_is_named_on_one_line(read, old, new, message):
    with pytest.raises(InputError, match=r"\A[^\n]*tasks\.toml: [^\n]*\Z") as error:
        read(FILE.replace(old, new))
    assert message in str(error.value)


def test_a_goal_that_holds_at_power_on_is_refused(read):
    with pytest.raises(InputError, match=r"already holds at the start \(room = 1\)"):
        read('[[task]]\nname="a"\ngame="montezuma_revenge"\nhints=["go"]\ngoal={room=1}')


@seeded
@given(st.integers(0, 127), st.lists(st.integers(128, 255), min_size=2, max_size=2).map(sorted))
def test_a_written_range_holds_for_exactly_its_values(read, address, bounds):
    (task,) = read(FILE.split("goal")[0] + f"goal = {{ {address} = {json.dumps(bounds)} }}")
    ram = np.zeros((256, 128), np.uint8)
    ram[:, address] = range(256)
    assert np.flatnonzero(task.goal.holds(ram)).tolist() == list(range(bounds[0], bounds[1] + 1))


@seeded
@given(st.integers(0, len(FILE)), st.integers(0, 8), st.text('[]{}=,."-09 \nxé', max_size=4))
def test_an_edited_file_is_read_or_refused(read, at, cut, typed):
    with contextlib.suppress(InputError):
        assert read(FILE[:at] + typed + FILE[at + cut :])[0].hints


def test_a_start_is_ram_or_a_snapshot(tmp_path):
    snapshot = b"junk M6532" + np.array([128, *RAM], "<i4").tobytes() + b"more"
    for array in (RAM, RAM.astype(int), np.frombuffer(snapshot, np.uint8)):
        np.save(tmp_path / "start.npy", array)
        assert read_start(tmp_path / "start.npy").ram == RAM.tobytes()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (RAM[:100], r"expected 128 RAM bytes .* shape \(100,\)"),
        (np.zeros(1037, np.uint8), "expected 128 RAM bytes"),
        (RAM / 2, "not float64"),
        (RAM.astype(int) * 3, r"RAM\[86\] is 258"),
        (RAM.astype(object), "not an array saved by numpy.save"),
        (np.zeros(2**20 + 1, np.uint8), "limit of 1 MB"),
    ],
)
def test_bad_starts(tmp_path, array, message):
    np.save(tmp_path / "start.npy", array)
    with pytest.raises(InputError, match=message):
        read_start(tmp_path / "start.npy")


@seeded
@given(st.integers(0, 255), st.binary(max_size=3), st.integers(0, 300))
def test_a_damaged_start_is_read_or_refused(tmp_path_factory, at, junk, length):
    path = tmp_path_factory.getbasetemp() / "damaged.npy"
    np.save(path, RAM)
    whole = path.read_bytes()
    path.write_bytes((whole[:at] + junk + whole[at + len(junk) :])[:length])
    with contextlib.suppress(InputError):
        assert len(read_start(path).ram) == 128
