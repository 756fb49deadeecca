"""The PeerPL presets, end to end."""

import os
import signal
from operator import itemgetter

import chex
import jax
import numpy as np
import pytest

import jaxhint
from jaxhint import signals
from jaxhint.core.collector import Collector
from jaxhint.learners.co_training import PartialView
from jaxhint.methods.cloning_job import CloningJob
from jaxhint.networks.policy import Policy
from jaxhint.networks.settings import Network
from jaxhint.settings import flatten

CLONING = {
    "cloning.expert_steps": 32,
    "cloning.episodes": 2,
    "cloning.batch": 8,
    "cloning.rounds": 2,
}


SHORT_GAMES = {"atari.max_frames": 80}


@pytest.mark.parametrize(
    ("preset", "changes", "members"),
    [
        ("peer-atari", {}, 5),
        ("peer-bc", CLONING | {"xi": 0.5, "env": ["Pong-v5", "Boxing-v5"]}, 4),
        ("co-training-pong", {"xi": 0.5}, 3),
        ("co-training-acrobot", {"xi": 0.5, "co_training.schedule": "rising"}, 3),
        ("peer-cartpole", {"noise": 0.2, "xi": 0.2, "dqn.peer": "reward"}, 10),
    ],
)
def test_a_preset_runs_at_a_small_size(tiny, tmp_path, preset, changes, members):
    summary = jaxhint.train(preset, flatten(tiny) | SHORT_GAMES | changes, out=tmp_path)
    assert [(m["status"], m["steps"], m["success_rate"]) for m in summary["members"]] == [
        ("finished", 32, None)
    ] * members


def test_dagger_adds_its_own_play_and_resumes(tiny, tmp_path):
    changes = (
        flatten(tiny)
        | CLONING
        | {"methods": ["dagger", "peer-dagger"], "xi": [0, 0.5], "noise": 0.2}
    )
    for steps in (320, 400):
        summary = jaxhint.train("peer-bc-cartpole", changes | {"steps": steps}, out=tmp_path)
    assert len(list(tmp_path.glob("data/*dagger*/round-1/index.npz"))) == 3
    plain, zero, peer = (
        jaxhint.load_policy(tmp_path / f"policies/{m['id']}.npz") for m in summary["members"]
    )
    chex.assert_trees_all_close(plain.params, zero.params, atol=1e-6)
    assert not np.allclose(plain(np.ones((1, 4)))[0], peer(np.ones((1, 4)))[0])


def weights(folder, summary):
    files = (folder / f"policies/{member['id']}.npz" for member in summary["members"])
    return [jaxhint.load_policy(file).params for file in files]


def differ(a, b):
    return max(jax.tree.leaves(jax.tree.map(lambda x, y: np.abs(x - y).max(), a, b))) > 1e-5


@pytest.mark.parametrize("last_step", [480, 640], ids=["within a round", "between rounds"])
def test_a_stopped_dagger_run_resumes_exactly(tiny, tmp_path, monkeypatch, last_step):
    changes = flatten(tiny) | CLONING | {"methods": "peer-dagger", "xi": 0.5, "noise": 0.2}
    changes |= {"steps": 960, "cloning.rounds": 3}
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    expected = jaxhint.train("peer-bc-cartpole", changes, out=whole)
    advance, starts = CloningJob.advance, []

    def interrupted(job):
        starts.append(job.steps)
        metrics = advance(job)
        if job.steps == last_step:  # the first round of its own play is in the dataset
            os.kill(os.getpid(), signal.SIGINT)
            signals.stop.wait()
        return metrics

    monkeypatch.setattr(CloningJob, "advance", interrupted)
    with pytest.raises(signals.Interrupted):
        jaxhint.train("peer-bc-cartpole", changes, out=resumed)
    assert [path.name for path in resumed.glob("data/*/round-*")] == ["round-1"]
    summary = jaxhint.train("peer-bc-cartpole", changes, out=resumed)
    assert starts == list(range(0, 960, 160))
    chex.assert_trees_all_equal(weights(resumed, summary), weights(whole, expected))
    assert summary["members"][0]["mean_return"] == expected["members"][0]["mean_return"]
    played = [next(f.glob("data/*/round-2/rows.bin")).read_bytes() for f in (whole, resumed)]
    assert played[0] == played[1]


@pytest.mark.parametrize(
    ("preset", "methods", "changes"),
    [
        ("peer-cartpole", ["noisy", "peer"], {"dqn.peer": "reward", "dqn.dueling": False}),
        ("peer-cartpole", ["noisy", "peer"], {"dqn.peer": "second-step", "dqn.dueling": False}),
        ("ppo-classic", ["noisy", "peer"], {}),
        ("ppo-classic", ["true", "peer"], {"noise": 0.0}),  # the first has no stage at all
        ("peer-bc-cartpole", ["bc", "peer-bc"], CLONING | {"cloning.peer": "sampled"}),
        ("peer-bc-cartpole", ["bc", "peer-bc"], CLONING | {"cloning.peer": "exact"}),
    ],
)
def test_a_xi_of_zero_is_no_peer_term(tiny, tmp_path, preset, methods, changes):
    # In waves of one, so that each method gets only the stages and the loss that it asks for.
    sweep = {"methods": methods, "xi": [0, 0.5], "noise": 0.2, "run.population": 1}
    summary = jaxhint.train(preset, flatten(tiny) | sweep | changes, out=tmp_path)
    plain, zero, peer = weights(tmp_path, summary)
    chex.assert_trees_all_close(plain, zero, atol=1e-6)
    assert differ(plain, peer)


@pytest.fixture
def co_train(tiny, tmp_path, monkeypatch):
    """Each member's pair of agents. No policy is saved, and the loss barely shows the peer term."""
    export, pairs = Collector.export, []

    def noted(job):
        params = [agent.params for agent in job.state()["learner"]]
        pairs.extend(jax.tree.map(itemgetter(i), params) for i in range(len(job.members)))
        return export(job)

    def train(changes):
        # One wave at a time, so that they end in order.
        common = {"steps": 64, "co_training.schedule": "constant", "run.parallel": 1}
        jaxhint.train("co-training-cartpole", flatten(tiny) | common | changes, out=tmp_path)
        return pairs

    monkeypatch.setattr(Collector, "export", noted)
    return train


def test_a_xi_of_zero_is_plain_co_training(co_train):
    changes = {"methods": ["co-training", "peer-co-training"], "xi": [0, 0.5], "run.population": 1}
    plain, zero, peer = co_train(changes)
    chex.assert_trees_all_equal(plain, zero)
    assert all(map(differ, plain, peer))


def test_a_clone_of_a_users_rule_balances_the_pole(tiny, tmp_path):
    states = np.random.default_rng(0).normal(0, [0.5, 0.5, 0.05, 0.5], (2000, 4))
    np.savez(
        tmp_path / "rule.npz", observations=states, actions=3 * states[:, 2] + states[:, 3] > 0
    )
    changes = {
        "methods": "peer-bc",
        "xi": 0.5,
        "noise": 0.0,
        "steps": 64_000,
        "cloning.learning_rate": 0.03,
    }
    changes |= {"cloning.demonstrations": tmp_path / "rule.npz", "cloning.peer": "exact"}
    (member,) = jaxhint.train("peer-bc-cartpole", flatten(tiny) | changes, out=tmp_path / "run")[
        "members"
    ]
    assert member["mean_return"] > 200 and member["episodes"] is None


def test_a_faulty_loss_of_a_clone_shows_before_its_expert_is_trained(tiny, tmp_path, monkeypatch):
    (tmp_path / "clone_losses.py").write_text(
        "def sound(prediction):\n    return prediction.values.mean()\n"
        "def faulty(prediction):\n    return prediction.advantages\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    changes = flatten(tiny) | CLONING | {"methods": "bc", "noise": 0.0}
    with pytest.raises(AttributeError, match="advantages"):
        faulty = {"auxiliary_losses": "clone_losses:faulty"}
        jaxhint.train("peer-bc-cartpole", changes | faulty, out=tmp_path / "run")
    assert not list(tmp_path.glob("run/models/*"))
    sound = {"auxiliary_losses": "clone_losses:sound"}
    jaxhint.train("peer-bc-cartpole", changes | sound, out=tmp_path / "run")
    assert "sound" in jaxhint.read_run(tmp_path / "run").members[0].curve


def test_views_hide_a_coordinate_or_alternate_columns(monkeypatch):
    monkeypatch.setattr(Policy, "__call__", lambda self, carry, observations: observations)

    def views(shape, dtype):
        policies = (PartialView(Network(), 2, view) for view in (0, 1))
        return np.concatenate([p.apply({}, None, np.ones((1, *shape), dtype)) for p in policies])

    assert views((4,), np.float32).tolist() == [[0, 1, 1, 1], [1, 0, 1, 1]]
    alternating = [[1, 0, 1, 0], [0, 1, 0, 1]]
    assert views((4, 84, 84), np.uint8)[:, 2, 9, :4].tolist() == alternating
    assert views((84, 84, 3), np.uint8)[:, 9, :4, 2].tolist() == alternating


def test_the_peer_term_acts_only_within_its_window(co_train):
    apart, plain, peer, late = co_train({"xi": 0.5, "co_training.window": [[0, 1], [0.9, 1]]})
    chex.assert_trees_all_close(late, plain, atol=1e-6)
    assert all(map(differ, apart, plain)) and all(map(differ, plain, peer))


def test_the_tie_breaking_preset_prints_its_table(tmp_path, capsys):
    summary = jaxhint.train("tie-breaking", out=tmp_path)
    assert "inferred" in capsys.readouterr().out
    assert next(iter(summary["tie_breaking"].values())) == pytest.approx((54.6, 5.6, 39.8), abs=0.5)


def test_a_clone_learns_from_pixels(tiny, tmp_path):
    frames, actions = np.zeros((64, 4, 84, 84), np.uint8), np.arange(64) % 4
    for frame, action in zip(frames, actions, strict=True):
        frame[:, 10 + 16 * action : 20 + 16 * action, 30:50] = 255
    np.savez(tmp_path / "bars.npz", observations=frames, actions=actions)
    changes = CLONING | {"env": "Pong-v5", "methods": "peer-bc", "xi": 0.5, "steps": 800}
    changes |= {"cloning.demonstrations": tmp_path / "bars.npz", "cloning.learning_rate": 3e-3}
    jaxhint.train("peer-bc", flatten(tiny) | SHORT_GAMES | changes, out=tmp_path / "run")
    logits, _ = jaxhint.load_policy(next(tmp_path.glob("run/policies/*")))(frames[:4])
    assert logits.argmax(1).tolist() == [0, 1, 2, 3]
