"""What can be checked of an accelerator without one. Each check has a process to itself, since
the number of devices, and which programs are traced, are fixed for a process's life."""

import json
import os
import subprocess
import sys
from pathlib import Path

import chex
import pytest

import jaxhint
from jaxhint.settings import flatten
from jaxhint.sweep import devices

SCRIPT = Path(__file__).with_name("as_on_an_accelerator.py")
STORED = Path(__file__).parents[1] / "sweep/format-1-methods"
FRAMES = {"atari.max_frames": 200, "network.gru": 8}


def train_there(runs, count=1, lower=False):
    """Each run is a preset, its overrides and a folder. Returns the lowered programs' names."""
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={count}"
    done = subprocess.run(
        [sys.executable, SCRIPT, json.dumps([runs, lower], default=str)],
        env=os.environ | {"XLA_FLAGS": flags},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return set(done.stdout.split())


def params(folder):
    members = jaxhint.read_run(folder).members
    return [jaxhint.load_policy(folder / f"policies/{member.id}.npz").params for member in members]


def test_any_number_of_members_on_four_devices_matches_one(tiny, tmp_path):
    def study(count):
        sizes = {"seeds": list(range(count)), "ppo.envs": 8, "steps": 192, "run.population": 8}
        return flatten(tiny) | sizes

    train_there([("ppo-classic", study(n), tmp_path / f"{n}") for n in (1, 3, 6)], count=4)
    summary = jaxhint.train("ppo-classic", study(6), out=tmp_path / "one")
    assert len(summary["devices"]) == 1
    for count, used in {1: 4, 3: 3, 6: 3}.items():
        there = jaxhint.read_run(tmp_path / f"{count}").summary()
        assert len(there["devices"]) == used
        assert there["members"][0]["mean_return"] == summary["members"][0]["mean_return"]
        chex.assert_trees_all_close(
            params(tmp_path / f"{count}"), params(tmp_path / "one")[:count], atol=1e-5
        )


def test_an_atari_agent_split_over_two_devices_matches_one(tiny, tmp_path):
    study = flatten(tiny) | FRAMES | {"ppo.envs": 4, "steps": 64}
    train_there([("ppo-atari", study, tmp_path / "split")], count=2)
    jaxhint.train("ppo-atari", study, out=tmp_path / "one")
    assert len(jaxhint.read_run(tmp_path / "split").summary()["devices"]) == 2
    chex.assert_trees_all_close(params(tmp_path / "split"), params(tmp_path / "one"), atol=1e-4)


def test_groups_in_threads_learn_what_one_group_does(tiny, tmp_path):
    study = flatten(tiny) | FRAMES | {"ppo.envs": 4, "steps": 64}
    train_there([("ppo-atari", study, tmp_path / "two")])
    jaxhint.train("ppo-atari", study, out=tmp_path / "one")
    chex.assert_trees_all_close(params(tmp_path / "two"), params(tmp_path / "one"), atol=1e-4)


@pytest.mark.parametrize(
    ("study", "programs"),
    [
        ("ssi", {"act", "prepare", "update_part"}),
        ("dqn", {"learn_and_act"}),
        ("q-lambda", {"act"}),
        ("cloning", {"act"}),
        ("co-training", {"act"}),
    ],
)
def test_every_program_lowers_for_cuda_and_tpu_and_moves_no_array_unasked(
    study, programs, tmp_path
):
    assert programs <= train_there([(STORED / f"{study}.toml", {}, tmp_path / "run")], lower=True)


def test_a_run_on_the_cpu_beside_an_idle_gpu_says_so(tmp_path, monkeypatch, capsys):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(devices.sharding, "on_cpu", lambda: True)
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        monkeypatch.delenv(name, raising=False)
    devices.announce(progress=False)
    assert "has a GPU that JAX does not use: install jaxhint's `cuda`" in capsys.readouterr().err
