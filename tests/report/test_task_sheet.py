import dataclasses

import numpy as np
import pytest
from PIL import Image

from jaxhint.envs.ale import Console
from jaxhint.envs.goals import Condition, Goal
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.report.task_sheet import draw_tasks, goal_box

GOAL = Goal((Condition(42, 77, 77), Condition(43, 235, 235)))
TASK = Task(r"$\oops$", "montezuma_revenge", (r"pay $\notacommand{ or $5",), GOAL, None)


def test_the_goal_box_encloses_the_hero():
    console = Console(TASK.game)
    console.act(0)
    assert GOAL.holds(console.ram())
    left, top, width, height = goal_box(TASK)
    hero = console.screen().any(axis=-1)
    hero[:60] = hero[93:] = hero[:, :60] = hero[:, 100:] = False  # The score, floor and doors.
    assert hero[top : top + height, left : left + width].sum() == hero.sum() > width * height / 3


def test_a_sheet_boxes_montezumas_goals_and_keeps_text_as_text(tmp_path):
    draw_tasks([TASK, dataclasses.replace(TASK, game="pong")], tmp_path / "tasks.png")
    pixels = np.asarray(Image.open(tmp_path / "tasks.png").convert("RGB"))
    boxed = [(half == (0, 255, 0)).all(axis=-1).any() for half in np.array_split(pixels, 2, axis=1)]
    assert boxed == [True, False]


def test_too_many_tasks_are_refused(tmp_path):
    with pytest.raises(InputError, match="1 to 200 tasks, not 201"):
        draw_tasks([TASK] * 201, tmp_path / "tasks.png")
