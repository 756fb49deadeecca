"""A user's learner, optimiser, loss, stage, torso and callback, with no edit to jaxhint."""

from pathlib import Path

import chex
import numpy as np
import pytest

import jaxhint
from jaxhint import InputError
from jaxhint.settings import flatten

EXAMPLES = Path(__file__).parents[2] / "examples"
A2C = {"experiment": "a2c:A2C", "options.envs": 2, "options.rollout": 8, "seeds": [0, 1]}
EXTENSIONS = """
import flax.linen as nn
import jax.numpy as jnp
import optax
from flax import struct

def frozen(learning_rate, speed=0.0):
    return optax.sgd(speed * learning_rate)

def squared_logits(prediction, penalty=0.5):
    return penalty * (1 + jnp.mean(prediction.logits**2))

class Bonus(struct.PyTreeNode):
    size: float

    def __call__(self, key, rewards, experience):
        ended = experience.terminated | experience.truncated
        return self, rewards + self.size, {"bonus": self.size, "ended": ended}

def bonus(member, size=1.0):
    return Bonus(size)

class Looking(struct.PyTreeNode):
    def __call__(self, key, rewards, experience):
        final = experience.next_observations[:, :, -1].mean((2, 3)) > 0
        seen = {"cut": experience.truncated, "drawn": final, "lives": experience.ram[..., 57]}
        return self, rewards, seen

def looking(member):
    return Looking()

class Torso(nn.Module):
    @nn.compact
    def __call__(self, observations):
        return nn.tanh(nn.Dense(5, name="own")(observations))
"""


@pytest.fixture
def train(tiny, tmp_path, monkeypatch):
    (tmp_path / "extensions.py").write_text(EXTENSIONS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(changes, out="run", preset="ppo-classic", **options):
        jaxhint.train(preset, flatten(tiny) | changes, out=tmp_path / out, **options)
        return jaxhint.read_run(tmp_path / out).members

    return run


def params(folder, members):
    return [jaxhint.load_policy(folder / f"policies/{member.id}.npz").params for member in members]


def test_the_example_learner_sweeps_resumes_exactly_and_is_reported(train, tmp_path):
    study = A2C | {"options.learning_rate": [1e-3, 1e-2]}
    whole = train(study | {"steps": 96}, "whole")
    train(study | {"steps": 48}, "resumed")
    resumed = train(study | {"steps": 96}, "resumed")
    assert [m.settings["options.learning_rate"] for m in whole] == [1e-3, 1e-2] * 2
    chex.assert_trees_all_equal([m.curve for m in whole], [m.curve for m in resumed])
    chex.assert_trees_all_equal(
        params(tmp_path / "whole", whole), params(tmp_path / "resumed", resumed)
    )
    assert whole[0].curve["loss"][-1] != whole[1].curve["loss"][-1]
    page = jaxhint.write_report([tmp_path / "whole"])
    assert "learning_rate=0.01" in page.with_name("aggregates.csv").read_text()
    assert len((EXAMPLES / "a2c.py").read_text().splitlines()) < 150


@pytest.mark.parametrize("learner", [{}, {"experiment": "dqn"}, A2C], ids=["ppo", "dqn", "a2c"])
def test_the_same_extensions_serve_every_learner(train, tmp_path, learner):
    rows, own = [], {
        "optimizer": "extensions:frozen",
        "auxiliary_losses": "extensions:squared_logits",
        "reward_stages": "extensions:bonus",
        "network.torso": "extensions:Torso",
        "options.size": [1, 3],
        "seeds": [0],
    }  # fmt: skip
    members = train(learner | own, callback=rows.append)
    assert [m.curve["bonus"][-1] for m in members] == [1, 3]
    assert all(m.curve["squared_logits"][-1] > 0.3 for m in members)
    assert [row["loss"] for row in rows if row["id"] == members[1].id] == pytest.approx(
        members[1].curve["loss"]
    )
    # The rewards differ, so only the frozen optimiser can have kept the weights equal.
    first, second = params(tmp_path / "run", members)
    chex.assert_trees_all_equal(first, second)
    assert "own" in str(first)


def test_a_stage_sees_time_limits_final_frames_and_ram(train):
    study = {
        "env": "Breakout-v5",
        "atari.max_frames": 16,
        "atari.noop_max": 0,
        "atari.fire_reset": False,
        "reward_stages": "extensions:looking",
    }
    (member,) = train(study, preset="ppo-atari")
    seen = [member.curve[name] for name in ("cut", "drawn", "lives")]
    np.testing.assert_allclose(seen, [[0.25] * 2, [1] * 2, [5] * 2])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": "sgd"}, "should be 'adam' or module:function"),
        ({"experiment": "extensions:Torso"}, "should be a subclass of jaxhint.Learner"),
        (A2C | {"options.gama": 0.9}, "options.gama"),
        (A2C | {"options.gamma": "high"}, "options.gamma"),
    ],
)
def test_a_slip_is_refused_by_name(train, changes, message):
    with pytest.raises(InputError, match=message):
        train(changes)
