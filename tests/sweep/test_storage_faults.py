"""Damaged files, failing disks, odd paths, closed pipes and late signals cost no work."""

import errno
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import jaxhint
from jaxhint.cli import main
from jaxhint.data import bundled
from jaxhint.settings import flatten

EAGER = {"checkpoint_seconds": 0}


def steps_of(folder):
    return jaxhint.read_run(folder).members[0].curve["step"].tolist()


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 900), flip_a_byte])
def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(
    train, rows, tmp_path, capsys, damage
):
    train(run=EAGER, network={"mlp": [64]})
    damage(tmp_path / "run/waves/0000/checkpoints/2/arrays.npz")
    train(steps=48, network={"mlp": [64]})
    assert "checkpoints/2 is damaged" in capsys.readouterr().err
    assert rows == [16, 32, 32, 48] and steps_of(tmp_path / "run") == [16, 32, 48]
    assert len(list(tmp_path.glob("run/waves/0000/damaged-*"))) == 1


@pytest.mark.parametrize("failing", ["arrays.npz", "history.npz"])
def test_an_io_error_is_not_taken_for_damage(train, rows, tmp_path, monkeypatch, failing):
    train(run=EAGER)
    read = Path.read_bytes

    def fail(path):
        if path.name == failing:
            raise OSError(errno.EIO, "Input/output error")
        return read(path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Input/output"):
        patch.setattr(Path, "read_bytes", fail)
        train(steps=48)
    train(steps=48)
    assert rows == [16, 32, 48] and not list(tmp_path.rglob("damaged*"))


@pytest.mark.parametrize("name", ["lr[3e-4]", "a\\b ?#%é", "\udcff"])
def test_any_path_resumes(train, rows, name):
    train(name)
    train(name, steps=48)
    assert rows == [16, 32, 48]


def test_a_damaged_history_is_written_again_without_training(train, rows, tmp_path):
    first = train()
    path = tmp_path / "run/waves/0000/history.npz"
    path.write_bytes(path.read_bytes().replace(b"names.npy", b"nomes.npy"))
    (tmp_path / "run/models").mkdir()
    (tmp_path / "run/models/R-cut.npz").write_bytes(b"PK\3\4")
    with pytest.raises(jaxhint.InputError, match="no member has finished"):
        jaxhint.evaluate(tmp_path / "run")
    assert train() == first and rows == [16, 32]


def test_a_full_disk_keeps_the_last_checkpoint(train, rows, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        rows.then[48] = lambda: patch.setattr(os, "fsync", full)
        train(steps=64, run=EAGER)
    train(steps=64)
    assert rows == [16, 32, 48, 48, 64]


@pytest.mark.parametrize("written", ["arrays.npz", "history.npz", "summary.json", "curves.png"])
def test_sigterm_during_a_last_write_loses_nothing(tiny, rows, tmp_path, monkeypatch, written):
    replace = Path.replace

    def signalled(scratch, path):
        if path.name == written:
            os.kill(os.getpid(), signal.SIGTERM)
        return replace(scratch, path)

    settings = [f"{key}={value}" for key, value in flatten(tiny).items()]
    arguments = ["train", "ppo-classic", *settings, "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", signalled)
        assert main(arguments) in (0, 130)
    assert main(arguments) == 0 and rows == [16, 32]
    assert jaxhint.read_run(tmp_path).members[0].status == "finished"


def test_closed_pipes_an_ascii_locale_and_an_unwritable_cache_end_no_run(tiny, command, tmp_path):
    (tmp_path / "file").touch()
    hostile = {"LC_ALL": "C", "PYTHONUTF8": "0", "JAXHINT_CACHE": str(tmp_path / "file/cache")}
    changes = {
        "cloning": {"expert_steps": 16, "episodes": 1, "batch": 8},
        "methods": "bc",
        "noise": 0,
    }
    changes |= {"run": {"progress": True}}
    reader, writer = os.pipe()
    os.close(reader)
    line = command("peer-bc-cartpole", tiny | changes, tmp_path / "run")
    ended = subprocess.run(line, stdout=writer, stderr=writer, env=os.environ | hostile)
    os.close(writer)
    assert ended.returncode == 0 and (tmp_path / "run/curves.png").is_file()
    listed = subprocess.run([*line[:3], "presets"], capture_output=True, env=os.environ | hostile)
    assert listed.returncode == 0 and rb"pairs \xd7 3 methods" in listed.stdout


def test_a_truncated_cache_is_written_again(tiny, command, tmp_path):
    changes = {
        "cloning": {"expert_steps": 16, "episodes": 1, "batch": 8},
        "methods": "bc",
        "noise": 0,
    }
    own = os.environ | {"JAXHINT_CACHE": str(tmp_path / "cache")}
    for out in ("first", "second"):
        for path in filter(Path.is_file, tmp_path.glob("cache/**/*")):
            os.truncate(path, 40)
        line = command("peer-bc-cartpole", tiny | changes, tmp_path / out)
        assert (
            b"Warning" not in subprocess.run(line, env=own, check=True, capture_output=True).stderr
        )
    entries = [*tmp_path.glob("cache/xla/*"), *tmp_path.glob("cache/models/*")]
    assert len(entries) > 5 and all(path.stat().st_size > 40 for path in entries)


def test_truncated_frames_in_the_cache_are_drawn_again(tmp_path, monkeypatch):
    with np.load(bundled.ASSET) as asset:
        np.savez(tmp_path / "few.npz", moment_ram=asset["moment_ram"][:2])
    monkeypatch.setattr(bundled, "ASSET", tmp_path / "few.npz")
    monkeypatch.setenv("JAXHINT_CACHE", str(tmp_path))
    frames, _ = bundled.render_frames()
    os.truncate(next(tmp_path.glob("frames/*")), 1000)
    np.testing.assert_array_equal(bundled.render_frames()[0], frames)
