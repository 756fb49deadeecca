import os
import signal

import chex
import jax
import numpy as np
import pytest
from jaxhint.experiments import hints
from jaxhint.training import population
from PIL import Image

import jaxhint
from jaxhint import signals
from jaxhint.cli import main
from jaxhint.core.member import Member
from jaxhint.language.fitting import ClassifierFit
from jaxhint.networks.policy import Observations
from jaxhint.settings import Settings, flatten
from jaxhint.sweep import workspace
from jaxhint.sweep.config import Run


def policies(folder, summary):
    return [
        jaxhint.load_policy(folder / f"policies/{m['id']}.npz").params for m in summary["members"]
    ]


def differ(a, b):
    return any(
        np.abs(x - y).max() > 1e-5 for x, y in zip(*map(jax.tree.leaves, (a, b)), strict=True)
    )


@pytest.fixture(scope="module")
def small(tiny, short_tasks):
    return flatten(tiny) | {
        "tasks": str(short_tasks / "power-on.toml"),
        "ssi.steps": 32,
        "ssi.segment": 3,
    }


@pytest.fixture(scope="module")
def run(small, tmp_path_factory):
    """The main job, as one vmapped population."""
    folder = tmp_path_factory.mktemp("main job")
    changes = {"hints": [2], "shaping.weight": [0, 1], "run.population": 5, "run.video": True}
    return folder, jaxhint.train("quickstart", small | changes, out=folder)


def test_the_main_job_leaves_its_summary_curves_and_film(run):
    folder, summary = run
    assert [m["method"] for m in summary["members"]] == [
        "sparse",
        "extlang",
        "ssi",
        "extlang",
        "ssi",
    ]
    assert len(list(folder.glob("waves/*"))) == 1
    assert (summary["format"], summary["data"]) == (2, "bundled") and summary[
        "steps_per_second"
    ] > 0
    for member in summary["members"]:
        assert (member["task"], member["hint"], member["steps"]) == (
            "down",
            "go <b>down</b> for $5$",
            32,
        )
        assert (
            member["episodes"] >= max(2, member["successes"]) and 0 <= member["success_rate"] <= 1
        )
    assert [note["kind"] for note in summary["models"]] == ["decoder", "classifier"]
    assert (Image.open(folder / "curves.png").format, Image.open(folder / "agent.gif").format) == (
        "PNG",
        "GIF",
    )


def test_lambda_zero_is_sparse_training_and_ssi_changes_the_start(run, small, tmp_path):
    sparse, unweighted, taught, hinted, _ = policies(*run)
    chex.assert_trees_all_equal(sparse, unweighted)
    assert differ(sparse, hinted) and differ(sparse, taught)
    alone = jaxhint.train("quickstart", small, hints=[2], methods="sparse", out=tmp_path)
    chex.assert_trees_all_close(sparse, policies(tmp_path, alone)[0], atol=2e-4)


def test_h_r_and_ssi_come_from_the_cache_for_any_task_or_hint(run, small, tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "Stage", pytest.fail)
    jaxhint.train("quickstart", small, methods="ssi", hints=[1], out=tmp_path)
    names = [
        sorted(path.name for path in folder.glob("models/*.npz")) for folder in (run[0], tmp_path)
    ]
    assert names[0] == names[1] and len(names[0]) == 3


def test_ssi_runs_from_saved_starts_and_the_peer_term_changes_it(small, short_tasks, tmp_path):
    changes = {
        "tasks": str(short_tasks / "saved.toml"),
        "hints": [1],
        "methods": ["ssi", "ssi-peer"],
    }
    summary = jaxhint.train("ssi-noise", small | changes | {"ssi.noise": 0.5}, out=tmp_path)
    assert differ(*policies(tmp_path, summary))
    assert len(list(tmp_path.glob("models/SSI-*"))) == 2


@pytest.mark.parametrize("tasks", ["power-on.toml", "saved.toml"])
def test_a_frozen_reader_is_the_ssi_policy_given_its_tasks_hint(
    small, short_tasks, tasks, tmp_path
):
    changes = {"tasks": str(short_tasks / tasks), "hints": [1, 2], "ssi.reads_hint": True}
    summary = jaxhint.train("ssi-zero-shot", small | changes, out=tmp_path)
    reader = jaxhint.load_policy(next(tmp_path.glob("models/SSI-*")))
    frames = np.random.default_rng(0).integers(256, size=(1, 1, 84, 84), dtype=np.uint8)
    inputs = np.zeros((1, 128)), Observations(frames), np.zeros((1, 1), bool)
    for member in summary["members"]:
        hint = jaxhint.load_classifier(tmp_path).encode([member["hint"]])
        told = jaxhint.load_policy(tmp_path / f"policies/{member['id']}.npz")
        expected = reader.policy.unroll(reader.params, *inputs, hint)[1][0]
        np.testing.assert_allclose(told(frames)[0], expected, atol=1e-6)
    assert differ(*policies(tmp_path, summary))


def test_published_starts_and_pairs_need_no_decoder(small, learn_data, tmp_path):
    changes = {"tasks": ["13"], "hints": [1], "methods": "ssi", "ssi.hints": "published"}
    summary = jaxhint.train("learn45", small | changes, data=learn_data, out=tmp_path)
    assert (summary["data"], summary["members"][0]["source"]) == ("public", "published")
    assert [note["source"] for note in summary["models"]] == ["human descriptions"]


def test_looking_inside_h_and_r(run, tmp_path, capsys):
    model = ["--model", str(run[0])]
    assert main(["score", "Climb down the zigzag!", "DOWN*9", "LEFT", *model]) == 0
    relevance = jaxhint.load_classifier(run[0])("climb down the zigzag", [5] * 9 + [4])
    assert capsys.readouterr().out == f"R = {relevance:.3f}\nR does not know: zigzag\n"
    assert main(["hint", "4", "--samples", "2", "--out", str(tmp_path / "h.png"), *model]) == 0
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "greedy",
        "sampled",
        "sampled",
    ]
    assert (
        jaxhint.hint(tmp_path / "h.png", run[0], samples=0)
        == jaxhint.hint(tmp_path / "h.png", run[0])[:1]
    )


def test_eval_plays_and_films_saved_policies(run, capsys):
    assert main(["eval", str(run[0]), "--member", "sparse", "--episodes", "2", "--video"]) == 0
    assert capsys.readouterr().out.count("over 2 episodes") == 1
    assert len(list(run[0].glob("videos/sparse-down-*.gif"))) == 1


def test_a_saved_policy_h_and_r_start_a_new_run(run, small, tmp_path):
    folder, summary = run
    policy = folder / f"policies/{summary['members'][0]['id']}.npz"
    frozen = small | {"methods": "sparse", "ppo.learning_rate": 0, "initial_policy": policy}
    again = jaxhint.train("quickstart", frozen, out=tmp_path / "policy")
    chex.assert_trees_all_equal(policies(tmp_path / "policy", again)[0], policies(*run)[0])
    with pytest.raises(jaxhint.InputError, match="does not fit this network"):
        jaxhint.train("quickstart", frozen | {"network.dense": 9}, out=tmp_path / "other")

    saved = {
        "classifier.model": next(folder.glob("models/R-*")),
        "decoder.model": next(folder.glob("models/H-*")),
    }
    again = jaxhint.train(
        "quickstart",
        small | saved | {"shaping.weight": 1},
        methods="ssi",
        hints=[2],
        out=tmp_path / "language",
    )
    chex.assert_trees_all_close(
        policies(tmp_path / "language", again)[0], policies(*run)[4], atol=2e-4
    )


def test_the_accelerators_dense_path_learns_the_same(run, small, tmp_path, monkeypatch):
    monkeypatch.setattr(population, "shares_patches", lambda: False)
    dense = jaxhint.train("quickstart", small, hints=[2], methods="sparse", out=tmp_path)
    chex.assert_trees_all_close(policies(tmp_path, dense)[0], policies(*run)[0], atol=2e-4)


def test_pre_training_saves_when_stopped_and_resumes_exactly(tmp_path, monkeypatch):
    settings = Settings(classifier={"pairs": 2000, "updates": 41})
    whole, advance, starts = ClassifierFit(Member("R", 0, settings)), ClassifierFit.advance, []
    while not whole.finished:
        whole.advance()

    def interrupted(job):
        starts.append(job.steps)
        if job.steps == 0:
            os.kill(os.getpid(), signal.SIGINT)
            signals.stop.wait()
        return advance(job)

    monkeypatch.setattr(ClassifierFit, "advance", interrupted)
    place = workspace.FolderWorkspace(tmp_path, {"bundled": str(tmp_path)}, Run(progress=False))
    with pytest.raises(signals.Interrupted), signals.deferred_signals():
        hints.classifier(settings, place)
    chex.assert_trees_all_equal(hints.classifier(settings, place).params, whole.export()[0].params)
    assert starts == [0, 20, 40]
