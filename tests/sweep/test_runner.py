"""Run folders: resuming, growing, moving and surviving."""

import dataclasses
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import chex
import psutil
import pytest
from filelock import FileLock

import jaxhint
from jaxhint import signals
from jaxhint.core.member import Member
from jaxhint.errors import InputError
from jaxhint.files import locked
from jaxhint.machine import cores
from jaxhint.settings import Settings, flatten
from jaxhint.sweep import cluster
from jaxhint.sweep.config import Run
from jaxhint.sweep.workspace import FolderWorkspace

WITNESS = """
import os
from pathlib import Path

from flax import struct

class Same(struct.PyTreeNode):
    def __call__(self, key, rewards, experience):
        return self, rewards

def stage(member):
    Path(__file__).with_name(f"seed {member.seed} on {os.environ['CUDA_VISIBLE_DEVICES']}").touch()
    return Same()
"""


def test_only_what_is_new_runs_even_after_a_move(train, rows, tmp_path):
    first = train()
    assert train() == first
    (tmp_path / "run").rename(tmp_path / "moved")
    train("moved", seeds=[0, 1])
    assert rows == [16, 32, 16, 32]
    summary = train("moved", seeds=[0, 1], steps=48)
    assert rows[4:] == [48, 48]
    assert [member["steps"] for member in summary["members"]] == [48, 48]
    assert jaxhint.read_run(tmp_path / "moved").members[0].curve["step"].tolist() == [16, 32, 48]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ppo.clip": 0.3}, "ppo.clip was 0.1, and is now 0.3"),
        ({"steps": 16}, "steps was 32"),
        ({"env": "Acrobot-v1"}, "env was"),
    ],
)
def test_conflicting_settings_are_refused(train, tmp_path, change, reason):
    train()
    before = (tmp_path / "run/run.json").read_text()
    with pytest.raises(InputError, match=reason):
        train(**change)
    assert (tmp_path / "run/run.json").read_text() == before


def test_a_second_process_and_someone_elses_files_are_refused(train, tmp_path):
    with (
        FileLock(tmp_path / "run/.lock"),
        pytest.raises(InputError, match="another jaxhint process"),
    ):
        train()
    (tmp_path / "run/summary.json").write_text("mine")
    with pytest.raises(InputError, match=r"holds summary\.json"):
        train()


def test_a_member_that_turns_nan_fails_alone(train, tmp_path):
    run = {"population": 2}
    summary = train(**{"ppo.learning_rate": [1e-3, 1e30]}, run=run, steps=64)
    train("clean", **{"ppo.learning_rate": [1e-3, 1e-2]}, run=run, steps=64)
    sound, broken = summary["members"]
    assert (sound["status"], broken["status"], broken["mean_return"]) == (
        "finished",
        "failed",
        None,
    )
    path = f"policies/{sound['id']}.npz"
    chex.assert_trees_all_equal(
        *(jaxhint.load_policy(tmp_path / out / path).params for out in ("run", "clean"))
    )


def progress(folder):
    started = (folder / "run.json").exists()
    return sum(member.steps for member in jaxhint.read_run(folder).members) if started else 0


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(cores() < 2, reason="one core needs no other process")
def test_pinned_processes_stop_die_and_resume_as_threads_would(tiny, command, wait_for, tmp_path):
    overrides = flatten(tiny) | {"experiment": "dqn", "seeds": [0, 1], "steps": 6000}
    overrides |= {"run.parallel": 2, "run.checkpoint_seconds": 0}
    cut = tmp_path / "cut"
    for ending, status, said in (("terminate", 130, ""), ("kill a child", 1, "died (Killed)")):
        before = progress(cut)
        arguments = command("ppo-classic", overrides, cut)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda before=before: progress(cut) > before, process)
            children = psutil.Process(process.pid).children()
            first, second = (set(child.cpu_affinity()) for child in children)
            assert not first & second
            process.terminate() if ending == "terminate" else children[0].kill()
            errors = process.stderr.read()
        assert process.returncode == status and said in errors and "Traceback" not in errors
        assert not any(map(is_alive, children))
    overrides |= {"run.checkpoint_seconds": 60}
    resumed = jaxhint.train("ppo-classic", overrides, out=cut)
    threads = overrides | {"run.parallel": 0, "run.population": 1}
    assert resumed["members"] == jaxhint.train("ppo-classic", threads, out=tmp_path)["members"]


def test_on_saved_starts_a_terminated_run_resumes_exactly(
    tiny, short_tasks, command, wait_for, weights, tmp_path
):
    overrides = flatten(tiny) | {
        "tasks": str(short_tasks / "saved.toml"),
        "methods": "extlang",
        "steps": 320,
    }
    whole = jaxhint.train("learn45", overrides, hints=[1], out=tmp_path / "whole")
    overrides |= {"hints": [1], "run.checkpoint_seconds": 0}
    with subprocess.Popen(
        command("learn45", overrides, tmp_path / "cut"), start_new_session=True
    ) as process:
        wait_for(lambda: progress(tmp_path / "cut"), process)
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == 130 and 0 < progress(tmp_path / "cut") < 320
    resumed = jaxhint.train(
        "learn45", overrides | {"run.checkpoint_seconds": 60}, out=tmp_path / "cut"
    )
    assert resumed["members"] == whole["members"] and whole["members"][0]["episodes"] > 0
    chex.assert_trees_all_equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


def test_a_sweep_killed_at_random_loses_and_doubles_nothing(tiny, command, wait_for, tmp_path):
    kills, rng = int(os.environ.get("JAXHINT_TEST_KILLS", 2)), random.Random(0)
    updates = 8 * kills
    overrides = flatten(tiny) | {"seeds": [0, 1, 2, 3], "steps": 16 * updates, "run.population": 1}
    for kill in range(kills):
        before = progress(tmp_path)
        run = {"checkpoint_seconds": 0, "parallel": 2 * (kill % 2)}  # threads, then processes
        eager = command("ppo-classic", overrides | {"run": run}, tmp_path)
        with subprocess.Popen(eager) as process:
            wait_for(lambda before=before: progress(tmp_path) > before, process)
            time.sleep(rng.uniform(0, 0.4))
            children = psutil.Process(process.pid).children()
            process.kill()
        assert process.returncode == -signal.SIGKILL
        while any(map(is_alive, children)):
            time.sleep(0.01)
    summary = jaxhint.train("ppo-classic", overrides, out=tmp_path)
    assert [(m["seed"], m["status"]) for m in summary["members"]] == [
        (s, "finished") for s in range(4)
    ]
    for member in jaxhint.read_run(tmp_path).members:
        assert member.curve["step"].tolist() == [16 * (1 + i) for i in range(updates)]
    assert not list(tmp_path.glob("waves/*/damaged*"))


def test_four_devices_match_one_and_their_checkpoint_restores_on_one(
    tiny, short_tasks, command, weights, tmp_path
):
    overrides = flatten(tiny) | {
        "tasks": str(short_tasks / "saved.toml"),
        "methods": "sparse",
        "hints": [1],
    }
    overrides |= {"seeds": [0, 1, 2, 3], "run.population": 4, "ppo.anneal": False}
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run(
        command("learn45", overrides, tmp_path / "four"), env=four, check=True, timeout=300
    )
    overrides |= {"steps": 48}
    resumed = jaxhint.train("learn45", overrides, out=tmp_path / "four")
    alone = jaxhint.train("learn45", overrides | {"run.population": 1}, out=tmp_path / "one")
    assert resumed["members"] == alone["members"]
    chex.assert_trees_all_close(weights(tmp_path / "four"), weights(tmp_path / "one"), atol=1e-4)


def test_a_pre_empted_task_saves_and_is_requeued(tiny, tmp_path):
    pytest.importorskip("submitit")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(
            jaxhint.train, "ppo-classic", tiny, steps=16000, out=tmp_path, cluster="local"
        )
        while not (running.done() or (tmp_path / "waves/0000/.lock").exists()):
            time.sleep(0.01)
        for child in psutil.Process().children(recursive=True):
            if is_alive(child) and "submitit.core._submit" in child.cmdline():
                child.send_signal(signal.SIGUSR2)
    assert running.result()["members"][0]["status"] == "finished"
    assert jaxhint.read_run(tmp_path).members[0].curve["step"].tolist() == [*range(16, 16001, 16)]
    assert "Requeued" in next(tmp_path.glob("cluster/*_log.out")).read_text()
    assert len(list(tmp_path.glob("waves/0000/checkpoints/*"))) == 2


def test_local_tasks_each_get_their_own_gpu(tiny, tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    (tmp_path / "witness.py").write_text(WITNESS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    changes = {"seeds": [0, 1, 2], "run.population": 1, "reward_stages": "witness:stage"}
    jaxhint.train("ppo-classic", flatten(tiny) | changes, out=tmp_path / "run", cluster="local")
    seen = {path.name for path in tmp_path.glob("seed *")}
    assert {name for name in seen if "," not in name} == {
        "seed 0 on 3",
        "seed 1 on 5",
        "seed 2 on 3",
    }


def test_a_folder_is_refused_while_its_array_lives(train, tmp_path, monkeypatch):
    (tmp_path / "run/cluster").mkdir(parents=True)
    (tmp_path / "run/cluster/array").write_text("12")
    (tmp_path / "squeue").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "squeue").write_text("#!/bin/sh\necho 12")
    with pytest.raises(InputError, match="scancel 12"):
        train()
    (tmp_path / "squeue").write_text("#!/bin/sh\necho 112")
    cluster.refuse_live_array(tmp_path / "run")


def test_a_wait_for_a_lock_ends_on_request(tmp_path):
    with FileLock(tmp_path / "l"), signals.deferred_signals(), pytest.raises(signals.Interrupted):
        signal.raise_signal(signal.SIGTERM)
        locked(tmp_path / "l")


def test_tasks_that_share_a_name_share_no_expert_or_demonstrations(tmp_path):
    (task,), workspace = jaxhint.tasks(["4"]), FolderWorkspace(tmp_path, {}, Run())
    tasks = task, *jaxhint.tasks(["4"]), dataclasses.replace(task, start=bytes(128))
    first, same, other = (workspace.path(Member("expert", 0, Settings(), one)) for one in tasks)
    assert first == same != other
