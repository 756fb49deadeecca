import numpy as np
import pytest

from jaxhint.data import learn
from jaxhint.data.suites import load_tasks
from jaxhint.errors import InputError


def test_the_learn_suite_is_the_fifteen_tasks():
    tasks = load_tasks("learn", None)
    assert [task.name for task in tasks] == [str(number) for number in range(1, 16)]
    assert {(task.source, len(task.hints), len(task.start)) for task in tasks} == {
        ("bundled", 3, 128)
    }


def test_tasks_by_name_keep_their_order():
    first = load_tasks("first-room", None)[0]
    tasks = load_tasks(["7-take", first.name, "4"], None)
    assert [task.name for task in tasks] == ["7-take", first.name, "4"]
    assert tasks[1] == first
    assert load_tasks("4", None) == tasks[2:]


def test_a_task_file_is_the_users(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('[[task]]\nname="4"\ngame="montezuma_revenge"\nhints=["go"]\ngoal={room=2}')
    (task,) = load_tasks(str(path), tmp_path)
    assert (task.source, task.hints, task.start) == ("user", ("go",), None)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("lern", "did you mean 'learn'"),
        ("gone.toml", "no such file"),
        (["3take"], "did you mean '3-take'"),
        (["4", "4"], "listed twice"),
        ([], "empty"),
    ],
)
def test_bad_selections(selection, message):
    with pytest.raises(InputError, match=message):
        load_tasks(selection, None)


def test_data_brings_the_published_starts_and_hints(learn_data):
    published, bundled = load_tasks("learn", learn_data), load_tasks("learn", None)
    hints = learn.read_task_hints(learn_data)
    for theirs, ours in zip(published, bundled, strict=True):
        assert (theirs.source, theirs.goal, theirs.hints) == (
            "published",
            ours.goal,
            hints[ours.name],
        )
        assert not theirs.goal.holds(np.frombuffer(theirs.start, np.uint8))
    assert [published[3].start[address] for address in (3, 42, 43)] == [4, 77, 246]
    (take,) = load_tasks(["3-take"], learn_data)
    assert (take.start, take.hints) == (published[2].start, published[2].hints)
    assert take.goal != published[2].goal
    assert load_tasks("first-room", learn_data) == load_tasks("first-room", None)
