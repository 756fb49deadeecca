"""The PeerPL presets, end to end."""

import chex
import numpy as np
import pytest

import jaxhint
from jaxhint.experiments.co_training import views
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


def test_views_hide_a_coordinate_or_alternate_columns():
    assert views(np.zeros(4, np.float32)).tolist() == [[0, 1, 1, 1], [1, 0, 1, 1]]
    assert views(np.zeros((4, 84, 84), np.uint8))[:, 2, 9, :4].tolist() == [
        [1, 0, 1, 0],
        [0, 1, 0, 1],
    ]


def test_the_peer_term_acts_only_within_its_window(tiny, tmp_path):
    changes = {
        "xi": 0.5,
        "co_training.schedule": "constant",
        "co_training.window": [[0, 1], [0.9, 1]],
    }
    jaxhint.train("co-training-cartpole", flatten(tiny) | changes | {"steps": 64}, out=tmp_path)
    apart, plain, peer, late = (m.curve["loss"] for m in jaxhint.read_run(tmp_path).members)
    np.testing.assert_allclose(late, plain, rtol=1e-6)
    assert apart[-1] != plain[-1] != peer[-1]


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
