"""The follower that ships, through the methods and commands that use it."""

import numpy as np
import pytest
from PIL import Image

import jaxhint
from jaxhint import InputError
from jaxhint.cli import main
from jaxhint.data import rooms
from jaxhint.data.bundled import ssi_starts
from jaxhint.follower.model import SHIPPED
from jaxhint.sweep.config import load_study
from jaxhint.sweep.grid import expand
from jaxhint.sweep.manifest import members_of

QUIET = {"progress": False, "video": False, "tensorboard": False}


@pytest.fixture(scope="module")
def two_ways(tmp_path_factory):
    """One start in a corridor, and two goals that only the hints tell apart."""
    folder = tmp_path_factory.mktemp("tasks")

    corridor = [ram for ram in ssi_starts() if ram[rooms.ROOM] == 19 and ram[rooms.Y] == 235]
    np.save(folder / "start.npy", min(corridor, key=lambda ram: abs(int(ram[rooms.X]) - 77)))
    template = """
        [[task]]
        name = "{0}"
        game = "montezuma_revenge"
        start = "start.npy"
        hints = ["go {0}"]
        max_steps = 75
        goal = {{ room = 19, x = {1} }}
        """
    text = template.format("left", [0, 30]) + template.format("right", [125, 160])
    (folder / "tasks.toml").write_text(text)
    return folder / "tasks.toml"


def test_the_weights_are_small():
    assert SHIPPED.stat().st_size < 10 * 2**20


def test_it_goes_where_its_own_hint_says_and_not_with_the_other(two_ways, tmp_path):
    study = {"tasks": two_ways, "hints": [1], "hint_from": ["own", "other"], "run": QUIET}
    jaxhint.train("follow", study, eval_episodes=8, out=tmp_path)
    results = jaxhint.read_run(tmp_path)
    for result, member in zip(results.members, members_of(dict(results.manifest)), strict=True):
        if result.settings["hint_from"] == "own":
            assert member.given_hint == f"go {result.task}"
            assert result.mean_return >= 0.75
        else:
            assert member.given_hint != member.hint
            assert result.mean_return <= 0.25


def test_ppo_starts_from_it_and_changes_it(two_ways, tmp_path):
    study = {"tasks": two_ways, "hints": [1], "methods": "follower-ppo", "run": QUIET}
    summary = jaxhint.train("follow", study, steps=8, eval_episodes=8, out=tmp_path)
    assert all(member["success_rate"] >= 0.5 for member in summary["members"])
    saved = jaxhint.load_policy(next(tmp_path.glob("policies/*left*"))).params["params"]
    start = jaxhint.load_follower().given("go left").params["params"]
    assert 0 < np.abs(saved["GRU_0"]["recurrent"] - start["GRU_0"]["recurrent"]).max() < 0.05


def test_play_takes_hints_in_turn_and_films_them(tmp_path, capsys):
    rope, down = jaxhint.play(
        [
            "climb down the ladder and jump right onto the rope",
            "jump right and climb down the ladder",
        ]
    )
    assert rope.outcome == down.outcome == "done"
    assert rooms.is_near(rope.ram, ["rope"], 4)
    assert down.ram[rooms.X] > 125 and down.ram[rooms.Y] < 160
    hints = [
        "climb down the ladder",
        "now xyzzy, jump to the right and grab hold of the rope there",
    ]
    assert main(["play", *hints, "--out", str(tmp_path / "a.gif")]) == 0
    assert "unknown: xyzzy" in capsys.readouterr().out
    assert Image.open(tmp_path / "a.gif").n_frames > 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hints": "xyzzy"}, "knows none of the words"),
        ({"hints": []}, "hints"),
        ({"hints": "go left", "out": "a.png"}, "gif"),
        ({"hints": "go left", "start": "learn"}, "15 tasks"),
    ],
)
def test_play_refuses(options, message):
    with pytest.raises(InputError, match=message):
        jaxhint.play(**options)


def members(preset, **overrides):
    return expand(load_study(preset, {"seeds": [0], "hints": [1], **overrides}))


def test_another_tasks_hint_is_never_one_of_the_tasks_own():
    for tasks in ("learn", ["3-take"]):
        for member in members("follow", tasks=tasks, hint_from="other", seeds=list(range(5))):
            assert member.given_hint
            assert member.given_hint not in member.task.hints


def test_a_method_that_reads_no_hint_is_not_repeated_for_the_controls():
    found = members("learn45", tasks=["4"], hint_from=["own", "other", "none"])
    assert [member.method for member in found].count("sparse") == 1
    assert len(found) == 7


@pytest.mark.parametrize(("preset", "hinted"), [("learn45", "extlang"), ("learn45-best", "hinted")])
def test_with_no_hint_a_method_learns_what_sparse_does(preset, hinted, tiny, short_tasks, tmp_path):
    study = {"tasks": short_tasks / "saved.toml", "hints": [1], "methods": ["sparse", hinted]}
    study |= {"hint_from": ["none", "other", "own"], "steps": 32 if hinted == "extlang" else 1200}
    study |= {"guide": "classifier"} if hinted == "hinted" else {}
    shared = (
        tiny
        if hinted == "extlang"
        else {k: v for k, v in tiny.items() if k not in ("ppo", "network")}
    )
    jaxhint.train(preset, {k: v for k, v in shared.items() if k != "decoder"} | study, out=tmp_path)
    losses = {
        member.settings.get("hint_from", "sparse"): member.curve["loss"].tolist()
        for member in jaxhint.read_run(tmp_path).members
    }
    assert losses["none"] == pytest.approx(losses["sparse"], rel=1e-4)
    assert len({tuple(losses[arm]) for arm in ("none", "other", "own")}) == 3
