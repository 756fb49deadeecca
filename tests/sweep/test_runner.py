"""Run folders: resuming, growing, moving and surviving."""

import dataclasses
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chex
import numpy as np
import orbax.checkpoint as ocp
import psutil
import pytest
from filelock import FileLock

import jaxhint
from jaxhint import signals
from jaxhint.commands.train import _study
from jaxhint.errors import InputError
from jaxhint.files import locked
from jaxhint.runtime import cores
from jaxhint.settings import Settings, flatten
from jaxhint.sweep import cluster
from jaxhint.sweep.checkpoints import Checkpoints
from jaxhint.sweep.config import Run
from jaxhint.sweep.workspace import FolderWorkspace
from jaxhint.training.member import Member
from jaxhint.training.ppo import PPOJob

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def train(tiny, tmp_path):
    def run(out="run", **changes):
        return jaxhint.train("ppo-classic", flatten(tiny) | flatten(changes), out=tmp_path / out)

    return run


@pytest.fixture
def advances(monkeypatch):
    """The seeds and starting step of each PPO update."""
    calls, advance = [], PPOJob.advance

    def counted(job):
        calls.append(([member.seed for member in job.members], job.steps))
        return advance(job)

    monkeypatch.setattr(PPOJob, "advance", counted)
    return calls


def weights(folder):
    return [jaxhint.load_policy(path).params for path in sorted(folder.glob("policies/*"))]


def test_only_what_is_new_runs_even_after_a_move(train, advances, tmp_path):
    first = train()
    assert train() == first
    (tmp_path / "run").rename(tmp_path / "moved")
    train("moved", seeds=[0, 1])
    assert advances == [([0], 0), ([0], 16), ([1], 0), ([1], 16)]
    summary = train("moved", seeds=[0, 1], steps=48)
    assert sorted(advances[4:]) == [([0], 32), ([1], 32)]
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


def test_a_damaged_checkpoint_falls_back_and_says_so(train, advances, tmp_path, capsys):
    train(run={"checkpoint_seconds": 0})
    for path in (tmp_path / "run/waves/0000/checkpoints/2/arrays").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:-20])
    train(steps=48)
    assert "checkpoints/2 is damaged" in capsys.readouterr().err
    assert [step for _, step in advances] == [0, 16, 16, 32]
    assert jaxhint.read_run(tmp_path / "run").members[0].curve["step"].tolist() == [16, 32, 48]


@pytest.mark.parametrize("pattern", ["index/*", "arrays/**/d/*", "arrays/manifest.ocdbt"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 9)])
def test_either_checkpoint_survives_the_other(tmp_path, pattern, damage):
    for broken, sound in ((1, 2), (2, 1)):
        checkpoints, said = Checkpoints(tmp_path / f"run-{broken}"), []
        for step in (1, 2):
            checkpoints.save(step, [np.full(2, step)])
        for path in list(tmp_path.glob(f"run-{broken}/{broken}/{pattern}")):
            damage(path)
        assert checkpoints.restore([0], said.append)[0].tolist() == [sound, sound]
        assert len(said) == (broken == 2)


def test_a_damaged_history_is_written_again_without_training(train, advances, tmp_path):
    first = train()
    path = tmp_path / "run/waves/0000/history.npz"
    path.write_bytes(path.read_bytes().replace(b"names.npy", b"nomes.npy"))
    (tmp_path / "run/models").mkdir()
    (tmp_path / "run/models/R-cut.npz").write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match="no member has finished"):
        jaxhint.evaluate(tmp_path / "run")
    assert train() == first and len(advances) == 2


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch, caplog):
    checkpoints = Checkpoints(tmp_path)
    for step in (1, 2):
        checkpoints.save(step, {"x": np.full(3, step), "empty": np.zeros((2, 0))})

    async def full(*_, **__):
        raise ValueError("RESOURCE_EXHAUSTED: No space left on device [os_error_code='28']")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"left on device$"):
        patch.setattr(ocp.JsonCheckpointHandler, "async_save", full)
        checkpoints.save(3, {"x": np.full(3, 3), "empty": np.zeros((2, 0))})
    restored = checkpoints.restore({"x": 0, "empty": 0}, pytest.fail)
    assert (restored["x"].tolist(), restored["empty"].shape) == ([2, 2, 2], (2, 0))
    assert not caplog.records


def test_a_format_1_folder_opens_and_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    stored = json.loads((folder / "summary.json").read_text())["members"]
    assert jaxhint.read_run(folder).summary()["members"] == stored
    assert jaxhint.evaluate(folder, episodes=2)[0]["mean_return"] > 8
    (member,) = jaxhint.train(folder / "config.toml", steps=48, out=folder)["members"]
    assert (member["id"], member["steps"]) == (stored[0]["id"], 48)
    assert not list(folder.glob("waves/*/damaged*"))


def command(preset, overrides, folder):
    arguments = [f"{key}={json.dumps(value)}" for key, value in flatten(overrides).items()]
    return [sys.executable, "-m", "jaxhint", "train", preset, *arguments, "--out", str(folder)]


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def progress(folder):
    started = (folder / "run.json").exists()
    return sum(member.steps for member in jaxhint.read_run(folder).members) if started else 0


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(cores() < 2, reason="one core needs no other process")
def test_pinned_processes_stop_die_and_resume_as_threads_would(tiny, tmp_path):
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


def test_on_saved_starts_a_terminated_run_resumes_exactly(tiny, short_tasks, tmp_path):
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


def test_a_sweep_killed_at_random_loses_and_doubles_nothing(tiny, tmp_path):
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


def test_four_devices_match_one_and_their_checkpoint_restores_on_one(tiny, short_tasks, tmp_path):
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
            jaxhint.train, "ppo-classic", tiny, steps=320, out=tmp_path, cluster="local"
        )
        while not (running.done() or (tmp_path / "waves/0000/.lock").exists()):
            time.sleep(0.01)
        for child in psutil.Process().children(recursive=True):
            if is_alive(child) and "submitit.core._submit" in child.cmdline():
                child.send_signal(signal.SIGUSR2)
    assert running.result()["members"][0]["status"] == "finished"
    assert jaxhint.read_run(tmp_path).members[0].curve["step"].tolist() == [*range(16, 321, 16)]
    assert "Requeued" in next(tmp_path.glob("cluster/*_log.out")).read_text()
    assert len(list(tmp_path.glob("waves/0000/checkpoints/*"))) == 2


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


def test_ssi_is_not_cut_to_the_steps_of_a_study_without_it(train, tmp_path):
    train()
    assert _study("ppo-classic", {"steps": 999}, tmp_path / "run").variants[0].ssi.steps == 999


def test_tensorboard_logs_hold_each_point_once(train, tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    for steps in (32, 48):
        train(steps=steps, run={"tensorboard": True})
    (path,) = tmp_path.glob("run/tensorboard/*/*")
    records, events = path.read_bytes(), []
    while records:
        size = int.from_bytes(records[:8], "little")
        events.append(Event.FromString(records[12 : 12 + size]))
        records = records[16 + size :]
    assert [event.step for event in events] == [16, 32, 48]
    assert "train/entropy" in [value.tag for value in events[0].summary.value]
