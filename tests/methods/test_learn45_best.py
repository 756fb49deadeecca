import os
import signal

import chex
import numpy as np
import pytest

import jaxhint
from jaxhint import signals
from jaxhint.core.collector import Collector


@pytest.fixture(scope="module")
def small(tiny, short_tasks, tmp_path_factory):
    """From the top of a ladder to a little way down it, in at most 12 steps."""
    path = tmp_path_factory.mktemp("ladder") / "tasks.toml"
    jaxhint.make_start("montezuma_revenge", "NOOP", path.with_name("top.npy"))
    saved = (short_tasks / "power-on.toml").read_text().replace("230]", "212]")
    path.write_text(f"{saved.replace('= 12', '= 14')}\nstart = 'top.npy'")
    return {
        "tasks": str(path),
        "hints": [1],
        "steps": 4800,
        "eval_episodes": 8,
        "saved_start.idle_steps": [2, 2],
        "replay": {"envs": 4, "hidden": [32], "capacity": 128, "batch": 8, "length": 4},
        "classifier": tiny["classifier"],
        "run": tiny["run"],
    }


@pytest.fixture(scope="module")
def run(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("best")
    return folder, jaxhint.train("learn45-best", small, out=folder)


def weights(folder, summary):
    files = (folder / f"policies/{member['id']}.npz" for member in summary["members"])
    return [jaxhint.load_policy(file).params for file in files]


def test_both_methods_learn_and_their_saved_policies_play(run):
    folder, summary = run
    assert [(m["method"], m["steps"], m["success_rate"]) for m in summary["members"]] == [
        ("sparse", 4800, 1),
        ("hinted", 4800, 1),
    ]
    played = jaxhint.evaluate(folder, episodes=4, video=True)
    assert [row["success_rate"] for row in played] == [1, 1]
    lengths = [row["mean_length"] for row in played]
    assert min(lengths) >= 4 and max(lengths) <= 12, lengths  # steps; the decisions are 2 or 3
    assert jaxhint.write_report([folder]).is_file()


def test_every_held_step_counts_towards_the_budget(run):
    for member in jaxhint.read_run(run[0]).members:
        assert 4800 - 4 * 12 < member.curve["length_sum"].sum() <= 4800


def test_a_hint_share_of_zero_is_sparse_training_in_one_population(small, tmp_path):
    changes = {
        "steps": 720,
        "replay.hint_share": [0, 1],
        "run.population": 3,
        "guide": "classifier",
    }
    summary = jaxhint.train("learn45-best", small | changes, out=tmp_path)
    sparse, unhinted, hinted = (p["params"]["Dense_1"] for p in weights(tmp_path, summary))
    chex.assert_trees_all_equal(sparse, unhinted)
    assert not np.allclose(sparse["kernel"], hinted["kernel"])
    assert len(list(tmp_path.glob("waves/*"))) == 1


def test_a_stopped_run_resumes_exactly(run, small, tmp_path, monkeypatch):
    advance, starts = Collector.advance, []

    def interrupted(job):
        starts.append(job.steps)
        if job.steps == 1920:
            os.kill(os.getpid(), signal.SIGINT)
            signals.stop.wait()
        return advance(job)

    monkeypatch.setattr(Collector, "advance", interrupted)
    with pytest.raises(signals.Interrupted):
        jaxhint.train("learn45-best", small, methods="sparse", out=tmp_path)
    summary = jaxhint.train("learn45-best", small, methods="sparse", out=tmp_path)
    chex.assert_trees_all_equal(weights(tmp_path, summary)[0], weights(*run)[0])
    assert starts == list(range(0, 4800, 384))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tasks": "first-room", "hints": [1]}, "each have a `start`"),
        ({"env": "Pong-v5"}, "each have a `start`"),
        ({"replay.horizon": 38}, "38 idle steps"),
        ({"replay.capacity": 8}, "more than replay.length"),
        ({"methods": "ssi"}, "unknown replay method"),
    ],
)
def test_what_cannot_run_is_refused(change, message):
    with pytest.raises(jaxhint.InputError, match=message):
        jaxhint.dry_run("learn45-best", change)


def test_nothing_is_learned_before_a_whole_sequence_has_been_played(small, tmp_path):
    def trained(decisions):
        changes = {"methods": "sparse", "steps": decisions * 12, "replay.length": 64}
        out = tmp_path / str(decisions)
        (params,) = weights(out, jaxhint.train("learn45-best", small | changes, out=out))
        return np.abs(params["params"]["Dense_1"]["kernel"]).max()  # it starts at 0

    assert trained(64) == 0 < trained(66)
