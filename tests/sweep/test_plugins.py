"""Users' code: a folder never pools what different code made."""

import importlib
import sys

import chex
import pytest

import jaxhint
from jaxhint import InputError, plugins

MINE = """
import flax.linen as nn
import jax
from flax import struct

from my_helpers import cost

WIDTH = 4

class Jitter(struct.PyTreeNode):
    def __call__(self, key, rewards, experience):
        return self, rewards - cost() * jax.random.uniform(key, rewards.shape)

def stage(member):
    return Jitter()

class Torso(nn.Module):
    @nn.compact
    def __call__(self, observations):
        return nn.tanh(nn.Dense(WIDTH)(observations))

if __name__ == "__main__":
    SEEDS = [0]
"""
OWN = {"reward_stages": "my_code:stage", "network.torso": "my_code:Torso"}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Changes a module, as between two commands."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "my_code.py").write_text(MINE)
    (tmp_path / "my_helpers.py").write_text("def cost():\n    return 0.5\n")

    def change(module, old, new):
        path = tmp_path / f"{module}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        for name in ("my_code", "my_helpers"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    change("my_code", "", "")
    return change


@pytest.mark.parametrize(
    ("module", "old", "new"),
    [("my_code", "rewards -", "rewards +"), ("my_code", "tanh", "relu"), ("my_helpers", "5", "7")],
)
def test_edited_code_is_refused_by_name(train, edit, contents, tmp_path, module, old, new):
    first, before = train(**OWN), contents(tmp_path / "run")
    edit(module, old, new)
    with pytest.raises(InputError, match=f"module '{module}' has changed"):
        train(**OWN, seeds=[0, 1])
    assert contents(tmp_path / "run") == before
    edit(module, new, old)
    assert train(**OWN) == first


def test_edits_that_the_plugin_does_not_reach_are_free(train, edit):
    first = train(**OWN)
    edit("my_code", "[0]", "[0, 1]  # more")
    edit("my_code", "WIDTH = 4", "WIDTH = 4  # wide enough\nOTHER = 5")
    edit("my_helpers", "def cost", "def other():\n    pass\n\ndef cost")
    assert train(**OWN) == first


def test_new_code_runs_as_itself_and_is_its_own_arm(train, edit, weights, tmp_path):
    train("old", **OWN)
    edit("my_code", "tanh", "relu")
    with pytest.raises(InputError, match="module 'my_code' has changed"):
        jaxhint.evaluate(tmp_path / "old")
    train("new", **OWN)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_equal(weights(tmp_path / "old"), weights(tmp_path / "new"))
    page = jaxhint.write_report([tmp_path / "old", tmp_path / "new"])
    assert page.with_name("aggregates.csv").read_text().count("v1,PPO network.torso=my_code") == 2


def test_a_file_edited_under_a_loaded_module_is_refused(train, edit, tmp_path):
    train(**OWN)
    (tmp_path / "my_code.py").write_text(MINE.replace("tanh", "relu"))
    with pytest.raises(InputError, match="'my_code' was edited after it was imported"):
        train("other", **OWN)


def test_a_notebooks_code_is_known_without_a_file(monkeypatch):
    def run_cell(text):
        notebook = type(sys)("my_notebook")
        monkeypatch.setitem(sys.modules, "my_notebook", notebook)
        exec(text.replace("from my_helpers import cost", "cost = lambda: 0.5"), vars(notebook))
        return [plugins.fingerprint(f"my_notebook:{name}") for name in ("stage", "Torso")]

    stage, torso = run_cell(MINE)
    assert run_cell(MINE + "\n# again") == [stage, torso]
    assert [
        new == old
        for new, old in zip(run_cell(MINE.replace("= 4", "= 5")), (stage, torso), strict=True)
    ] == [True, False]
    assert run_cell(MINE.replace("rewards -", "rewards +"))[0] != stage


def test_a_stages_random_stream_is_the_same_in_any_wave(train, edit, weights, tmp_path):
    own = {"reward_stages": "my_code:stage", "ppo.learning_rate": 0.01}
    train("alone", **own)
    train("shared", **own, methods=["true", "noisy"], noise=0.2, run={"population": 2})
    alone, shared = (weights(tmp_path / name)[0] for name in ("alone", "shared"))
    chex.assert_trees_all_close(alone, shared, atol=1e-5)
