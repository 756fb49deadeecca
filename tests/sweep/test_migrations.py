"""Folders that release 0.1.0 wrote open whole, and train on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxhint

HERE = Path(__file__).parent
STUDIES = {
    "frames": 48,
    "ssi": 48,
    "dqn": 400,
    "q-lambda": 360,
    "cloning": 400,
    "stage": 48,
    "co-training": 48,
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    copy = shutil.copytree(HERE / "format-1-methods", tmp_path / "stored [old]")
    monkeypatch.syspath_prepend(copy)
    return copy


@pytest.mark.parametrize(("name", "steps"), STUDIES.items())
def test_a_folder_has_the_same_scores_and_trains_on(stored, rows, name, steps):
    folder, config = stored / name, stored / f"{name}.toml"
    members, old = (
        json.loads((folder / "summary.json").read_text())["members"],
        jaxhint.read_run(folder),
    )
    assert old.summary()["members"] == members
    assert jaxhint.train(config, out=folder)["members"] == members and not rows
    made = {*folder.glob("data/*"), *folder.glob("models/[Se]*.npz")}

    jaxhint.train(config, steps=steps, out=folder)
    for before, after in zip(old.members, jaxhint.read_run(folder).members, strict=True):
        assert (after.id, after.steps, after.status) == (before.id, steps, "finished")
        np.testing.assert_array_equal(after.curve["loss"][:-1], before.curve["loss"])
    assert {*folder.glob("data/*"), *folder.glob("models/[Se]*.npz")} == made
    assert not list(folder.rglob("damaged*"))


@pytest.mark.parametrize(
    ("name", "shape", "actions"),
    [("frames", (2, 84, 84), 4), ("q-lambda", (1, 84, 84), 18), ("cloning", (4,), 2)],
)
def test_a_policy_plays_and_knows_its_input(stored, name, shape, actions):
    policy = jaxhint.load_policy(next(stored.glob(f"{name}/policies/*")))
    assert policy(np.zeros((3, *shape), np.uint8))[0].shape == (3, actions)
    with pytest.raises(jaxhint.InputError, match="expected numbers of shape"):
        policy(np.zeros((3, 5, *shape[1:]), np.uint8))


def test_a_folder_keeps_its_goals_and_says_so(stored, capsys):
    jaxhint.train(stored / "q-lambda.toml", seeds=[0, 1], out=stored / "q-lambda")
    assert "keeps goal_on_room_change=true" in capsys.readouterr().err
    members = jaxhint.read_run(stored / "q-lambda").members
    assert [member.settings["goal_on_room_change"] for member in members] == [True, True]


def test_a_folder_keeps_its_r_and_its_hint_reward(stored, capsys):
    jaxhint.train(stored / "ssi.toml", steps=48, out=stored / "ssi")
    assert "shaping.lost_life=keeps, classifier.actions=frequencies" in capsys.readouterr().err
    assert jaxhint.load_classifier(stored / "ssi").parts == 1


def test_an_old_folder_pools_with_a_new_one(stored, tmp_path):
    jaxhint.train(stored / "dqn.toml", seeds=[1], out=tmp_path / "new")
    page = jaxhint.write_report([stored / "dqn", tmp_path / "new"])
    assert (
        page.with_name("aggregates.csv")
        .read_text()
        .splitlines()[1]
        .startswith("CartPole-v0,peer,peer,,2,")
    )


def test_a_damaged_orbax_checkpoint_is_set_aside(stored, rows, capsys):
    for path in stored.glob("stage/waves/0000/checkpoints/2/arrays/**/d/*"):
        path.write_bytes(path.read_bytes()[:-20])
    jaxhint.train(stored / "stage.toml", steps=48, out=stored / "stage")
    assert "is damaged" in capsys.readouterr().err and rows == [16, 32, 48]
    assert len(list(stored.glob("stage/waves/0000/damaged*"))) == 1


def test_the_first_folder_of_format_1(tmp_path):
    folder = shutil.copytree(HERE / "format-1", tmp_path / "old")
    (stored,) = json.loads((folder / "summary.json").read_text())["members"]
    assert jaxhint.evaluate(folder, episodes=2)[0]["mean_return"] > 8
    (member,) = jaxhint.train(folder / "config.toml", steps=48, out=folder)["members"]
    assert (member["id"], member["steps"]) == (stored["id"], 48)
