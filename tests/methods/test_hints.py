import functools
import os
import signal
import sys
from contextlib import closing

import chex
import jax
import numpy as np
import pytest
from PIL import Image

import jaxhint
from jaxhint import signals
from jaxhint.cli import main
from jaxhint.core import population
from jaxhint.core.collector import Collector
from jaxhint.core.member import Member
from jaxhint.data.suites import load_tasks
from jaxhint.language.fitting import ClassifierFit
from jaxhint.methods.hints import PPO_METHODS
from jaxhint.methods.language_models import CLASSIFIER, DECODER
from jaxhint.networks import sharding
from jaxhint.settings import Settings, flatten, nest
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
        "methods": ["sparse", "extlang", "ssi"],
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
    summary = jaxhint.train("ssi-zero-shot", small | changes, methods="ssi-frozen", out=tmp_path)
    reader = jaxhint.load_policy(next(tmp_path.glob("models/SSI-*")))
    frames = np.random.default_rng(0).integers(256, size=(1, 1, 84, 84), dtype=np.uint8)
    inputs = np.zeros((1, 128)), frames, np.zeros((1, 1), bool)
    for member in summary["members"]:
        hint = jaxhint.load_classifier(tmp_path).encode([member["hint"]])
        told = jaxhint.load_policy(tmp_path / f"policies/{member['id']}.npz")
        expected = reader.policy.unroll(reader.params, *inputs, hint)[1][0]
        np.testing.assert_allclose(told(frames)[0], expected, atol=1e-6)
    assert differ(*policies(tmp_path, summary))


def test_a_frozen_member_stays_frozen_beside_one_that_learns(small, tmp_path):
    changes = {"methods": ["ssi-frozen", "ssi"], "run.population": 2}
    summary = jaxhint.train("quickstart", small | changes, out=tmp_path)
    frozen, learning = policies(tmp_path, summary)
    start = jaxhint.load_policy(next(tmp_path.glob("models/SSI-*"))).params
    chex.assert_trees_all_equal(frozen, start)
    assert differ(learning, start) and len(list(tmp_path.glob("waves/*"))) == 1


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
    monkeypatch.setattr(sharding, "on_cpu", lambda: False)
    monkeypatch.setattr(population, "_jit", functools.cache(population._jit.__wrapped__))
    dense = jaxhint.train("quickstart", small, hints=[2], methods="sparse", out=tmp_path)
    chex.assert_trees_all_close(policies(tmp_path, dense)[0], policies(*run)[0], atol=2e-4)


def test_pre_training_saves_when_stopped_and_resumes_exactly(tmp_path, monkeypatch):
    member = Member("extlang", 0, Settings(classifier={"pairs": 2000, "updates": 41}))
    whole, advance, starts = ClassifierFit(CLASSIFIER.source(member)), ClassifierFit.advance, []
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
        place.resolve(CLASSIFIER, [member])
    place.resolve(CLASSIFIER, [member])
    chex.assert_trees_all_equal(place.model(CLASSIFIER, member).params, whole.export()[0].params)
    assert starts == [0, 20, 40]


def test_a_xi_of_zero_is_the_plain_hint_reward(small, tmp_path):
    changes = {"methods": ["extlang", "extlang-peer"], "xi": [0, 0.5], "run.population": 1}
    summary = jaxhint.train("quickstart", small | changes, out=tmp_path)
    plain, zero, peer = policies(tmp_path, summary)
    chex.assert_trees_all_equal(plain, zero)
    assert differ(plain, peer)


@pytest.mark.parametrize("reads_hint", [False, True])
def test_each_ssi_episode_is_paid_for_hs_hint_on_its_first_frame(
    tiny, short_tasks, tmp_path, reads_hint
):
    changes = {"ppo.envs": 8, "ppo.rollout": 2, "decoder.updates": 100}
    changes |= {"ssi.temperature": 0, "ssi.reads_hint": reads_hint}
    tables = {name: tiny[name] for name in ("network", "ppo", "classifier")}
    (task,) = load_tasks([str(short_tasks / "saved.toml")], None)
    member = Member("ssi", 0, Settings.parse(nest(flatten(tables) | changes)), task)
    ssi = PPO_METHODS["ssi"].starts_from
    place = workspace.FolderWorkspace(tmp_path, {"bundled": ""}, Run(progress=False))
    for need in ssi.needs:
        place.resolve(need, [member])
    with closing(ssi.job([ssi.source(member)], place)) as job:
        frames = job.state()["pending"].observations[0, :, -1]
        assert job.advance()["episodes"] == 0
        (shaping,) = job.state()["stages"].shaping
    written = place.model(DECODER, member)(frames)
    assert len(set(written)) > 1  # greedy, so only the frames can tell them apart
    encoded = place.model(CLASSIFIER, member).encode(written)
    np.testing.assert_allclose(shaping.hints[0, :, 0], encoded, atol=1e-5)


def test_each_length_of_ssi_in_a_sweep_is_trained_for_its_own_steps(
    run, small, tmp_path, monkeypatch
):
    export, trained = Collector.export, []

    def noted(job):
        trained.extend((m.settings.ssi.steps, job.steps) for m in job.members if m.method == "SSI")
        return export(job)

    monkeypatch.setattr(Collector, "export", noted)
    monkeypatch.setattr(workspace, "cache_dir", lambda: tmp_path / "empty cache")
    changes = {
        "classifier.model": next(run[0].glob("models/R-*")),
        "decoder.model": next(run[0].glob("models/H-*")),
        "methods": "ssi-frozen",
        "ssi.steps": [16, 48],
        "run.population": 2,
    }
    summary = jaxhint.train("quickstart", small | changes, out=tmp_path / "run")
    assert sorted(trained) == [(16, 16), (48, 48)]
    assert differ(*policies(tmp_path / "run", summary))


BAG_OF_WORDS = """
import flax.linen as nn

class Encoder(nn.Module):
    vocabulary_size: int

    @nn.compact
    def __call__(self, tokens):
        return (nn.Embed(self.vocabulary_size, 12)(tokens) * (tokens > 0)[..., None]).sum(-2)
"""


def test_a_users_text_encoder_reads_rs_sentences(small, tmp_path, monkeypatch, request):
    (tmp_path / "bag_of_words.py").write_text(BAG_OF_WORDS)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("bag_of_words", None))
    changes = {"methods": "extlang", "classifier.text_encoder": ["lstm", "bag_of_words:Encoder"]}
    summary = jaxhint.train("quickstart", small | changes, out=tmp_path / "run")
    assert differ(*policies(tmp_path / "run", summary))
    saved = map(jaxhint.load_classifier, tmp_path.glob("run/models/R-*"))
    bag, lstm = sorted(saved, key=lambda model: model.about["text_encoder"])
    sentences = ["go left", "left go", "go right"]
    forwards, backwards, other = bag.encode(sentences)
    np.testing.assert_allclose(forwards, backwards, atol=1e-6)
    assert differ(forwards, other) and differ(*lstm.encode(sentences)[:2])


@pytest.mark.parametrize(
    ("name", "message"), [("gru", "'minilm' or"), ("nowhere:Bag", "cannot use")]
)
def test_an_unknown_text_encoder_is_refused(name, message):
    with pytest.raises(jaxhint.InputError, match=message):
        jaxhint.dry_run("quickstart", {"classifier.text_encoder": name})


def test_sentences_serve_as_hints_in_a_whole_game(small, tmp_path):
    study = {k: v for k, v in small.items() if k != "tasks"} | {"methods": "extlang"}
    study |= {"env": "Freeway-v5", "atari.max_frames": 200, "hints": ["go up", "go down"]}
    summary = jaxhint.train("quickstart", study, out=tmp_path)
    assert [member["hint"] for member in summary["members"]] == ["go up", "go down"]
    assert differ(*policies(tmp_path, summary))
    assert jaxhint.write_report([tmp_path]).is_file()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": "Pong-v5"}, "sentences as `hints`"),
        ({"env": "CartPole-v1", "hints": ["go left"]}, "Atari joystick"),
        ({"env": "Pong-v5", "hints": ["xyzzy qq"]}, "hints: R knows none"),
    ],
)
def test_a_hint_that_cannot_be_used_is_refused(change, message):
    with pytest.raises(jaxhint.InputError, match=message):
        jaxhint.dry_run("quickstart", change, methods="extlang")
