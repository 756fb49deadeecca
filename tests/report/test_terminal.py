import json

import numpy as np

from jaxhint.report import results_table


def test_the_table_scores_only_finished_members(make_run):
    members = [
        {"method": "sparse", "final": 0.25},
        {"seed": 0, "final": 0.5, "successes": 2},
        {"seed": 1, "final": 1.0, "successes": 3},
        {"seed": 2, "final": 0.0, "loss": np.nan},
        {"seed": 3, "final": None, "rows": 1},
    ]
    assert results_table([make_run(members)]).splitlines() == [
        "arm     runs  final success rate [95%]  training successes  failed  unfinished",
        "------  ----  ------------------------  ------------------  ------  ----------",
        "sparse     1                     25.0%                 4.0       -           -",
        "ssi        2       75.0% [50.0, 100.0]                10.0       1           1",
        "",
        "Failed and unfinished members are in none of the scores.",
        "Starts and hints: bundled (the hints are model-labelled).",
    ]


def test_histories_of_either_format_give_the_same_table(make_run):
    members = [{"seed": 0, "successes": 2}, {"seed": 1, "final": 1.0}, {"seed": 2, "final": None}]
    new = results_table([make_run(members, "new")])
    old = [member | {"format": 1} for member in members]
    assert results_table([make_run(old, "old")]) == new
    assert results_table([make_run(old[:1] + members[1:], "grown")]) == new


def test_a_game_has_returns(make_run):
    run = make_run([{"method": "true", "final": -20, "return_sum": -205}], env="Pong-v5")
    assert results_table([run]).splitlines()[2].split() == [
        "Pong-v5",
        "true",
        "1",
        "-20.0",
        "-20.5",
    ]


def test_arms_that_finished_different_tasks_are_flagged(make_run):
    run = make_run([{"method": "sparse"}, {}, {"task": "b"}])
    assert "do not all cover the same tasks" in results_table([run])


def test_it_says_what_the_models_were_trained_on(make_run):
    run = make_run([{}], source="user")
    (run.folder / "models").mkdir()
    for name, about in {
        "H": {"kind": "decoder", "source": "bundled clips"},
        "R": {"kind": "classifier", "source": "public clips", "accuracy": 0.825},
    }.items():
        np.savez(run.folder / f"models/{name}-0.npz", header=json.dumps(about))
    assert results_table([run]).splitlines()[-3:] == [
        "Starts and hints: the user's own.",
        "H was trained on the frames of the bundled clips.",
        "R was trained on the public clips. Held out: accuracy 82.5%.",
    ]


def test_control_characters_are_spelt_out(make_run):
    run = make_run([{"settings": {"network.torso": torso}} for torso in ("auto", "\x1b[2J\n")])
    assert r"ssi network.torso=\x1b[2J\n " in results_table([run])
