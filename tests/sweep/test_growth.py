"""More steps or more hints in a folder that holds results."""

import chex
import pytest

import jaxhint
from jaxhint import signals


def test_a_mistyped_length_leaves_results_and_can_be_corrected(train, rows, weights, tmp_path):
    first, before = train(), weights(tmp_path / "run")
    rows.then[80] = signals.stop.set
    with pytest.raises(KeyboardInterrupt):
        train(steps=48_000_000)
    assert jaxhint.read_run(tmp_path / "run").summary()["members"] == first["members"]
    assert jaxhint.evaluate(tmp_path / "run", episodes=1)
    assert train()["members"] == first["members"] and rows == [16, 32, 48, 64, 80]
    chex.assert_trees_all_equal(weights(tmp_path / "run"), before)

    corrected = train(steps=48)
    assert rows[5:] == [48]
    train("careful")
    assert corrected["members"] == train("careful", steps=48)["members"]
    assert train()["members"] == corrected["members"]


def test_an_interrupted_longer_run_resumes(train, rows):
    train()
    rows.then[64] = signals.stop.set
    with pytest.raises(KeyboardInterrupt):
        train(steps=96)
    assert train(steps=96)["members"][0]["steps"] == 96 and rows == [16, 32, 48, 64, 80, 96]


def test_steps_within_the_last_rollout_keep_the_checkpoint(train, rows):
    for steps in (40, 44, 64):
        train(steps=steps)
    assert rows == [16, 32, 48, 64]


def test_results_of_different_lengths_are_different_arms(train, rows, tmp_path):
    one_by_one = {"population": 1, "parallel": 1}
    train(seeds=[0, 1], run=one_by_one)
    rows.then[48] = lambda: rows.then.update({48: signals.stop.set})
    with pytest.raises(KeyboardInterrupt):
        train(seeds=[0, 1], run=one_by_one, steps=64)
    table = jaxhint.write_report(tmp_path / "run").with_name("aggregates.csv").read_text()
    assert "PPO steps=64" in table and "PPO steps=32" in table


def test_ssi_that_was_cut_to_a_trial_grows_with_it(train, short_tasks, weights, tmp_path):
    def study(out, steps):
        tasks = str(short_tasks / "power-on.toml")
        return train(out, "learn45", tasks=tasks, hints=[1], methods="ssi", steps=steps)

    study("grown", 16)
    (grown,), (fresh,) = (study(out, 32)["members"] for out in ("grown", "fresh"))
    assert grown | {"id": ""} == fresh | {"id": ""}
    chex.assert_trees_all_equal(weights(tmp_path / "grown"), weights(tmp_path / "fresh"))
    assert study("grown", 16)["members"] == [grown]
    assert jaxhint.read_run(tmp_path / "grown").members[0].settings["ssi.steps"] == 32


def test_a_task_may_gain_a_hint_but_not_lose_one(train, rows, short_tasks, tmp_path):
    def study(text, hints):
        (tmp_path / "tasks.toml").write_text(text)
        tasks = str(tmp_path / "tasks.toml")
        return train(preset="quickstart", tasks=tasks, hints=hints, methods="extlang")

    text = (short_tasks / "power-on.toml").read_text()
    (first,) = study(text, [1])["members"]
    rows.clear()
    same, added = study(text.replace('$5$"', '$5$", "go down"'), [1, 3])["members"]
    assert (same, added["hint"], rows) == (first, "go down", [16, 32])
    with pytest.raises(jaxhint.InputError, match="the hints of task 'down' changed"):
        study(text.replace("climb", "slide"), [1])


def test_a_method_that_reads_no_hint_is_trained_once_for_all_of_them(train, short_tasks, rows):
    study = {
        "preset": "quickstart",
        "tasks": str(short_tasks / "power-on.toml"),
        "methods": "sparse",
    }
    (first,) = train(hints=[2, 1], **study)["members"]
    rows.clear()
    assert train(hints=[1], **study)["members"] == [first] and not rows
