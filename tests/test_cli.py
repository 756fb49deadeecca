import json
import subprocess
import sys

import pytest

import jaxhint
from jaxhint import machine
from jaxhint.cli import main
from jaxhint.settings import flatten


@pytest.mark.parametrize(
    ("arguments", "wrong", "nearest"),
    [
        ("quickstrat", "quickstrat", "quickstart"),
        ("quickstart step=5", "step", "steps"),
        ("quickstart ppo.lerning_rate=1", "ppo.lerning_rate", "ppo.learning_rate"),
        ("ppo-atari env=Pnog-v5", "Pnog-v5", "Pong-v5"),
        ("quickstart tasks=[flor]", "flor", "floor"),
        ("quickstart tasks=first-rom", "first-rom", "first-room"),
        ("quickstart methods=[extlnag]", "extlnag", "extlang"),
    ],
)
def test_a_misspelling_gets_one_line_and_the_nearest_choice(
    tmp_path, capsys, arguments, wrong, nearest
):
    assert main(["train", *arguments.split(), "--out", str(tmp_path / "run")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"{wrong!r}; did you mean {nearest!r}?")
    assert not (tmp_path / "run").exists()


def test_help_loads_no_heavy_library():
    probe = (
        "import sys, jaxhint.cli as c; c._parsers(); print(*{m.split('.')[0] for m in sys.modules})"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", probe], capture_output=True, text=True
    ).stdout.split()
    assert "jaxhint" in loaded and not {"jax", "numpy", "envpool", "pydantic"} & set(loaded)


def test_a_dry_run_lists_members_and_memory_and_writes_nothing(tmp_path, capsys):
    assert main(["train", "learn45", "--dry-run", "--out", str(tmp_path / "run"), "seeds=[0]"]) == 0
    *members, total = capsys.readouterr().out.splitlines()
    assert len(members) == 105 and "105 of 105 members" in total and "GB of memory" in total
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "keys"),
    [
        ("ppo-classic noise=0.2 hints=2 ppo.clip=0.3", "hints, noise"),
        ("ppo-classic noise=0.2 methods=[true,noisy] atari.noop_max=2", "atari.noop_max"),
        ("learn45 tasks=4 atari.frame_stack=2 atari.frame_skip=2", "atari.frame_skip"),
        ("quickstart methods=sparse slurm.slurm_additional_parameters.qos=low", ""),
    ],
)
def test_settings_without_effect_are_named(capsys, arguments, keys):
    assert main(["train", *arguments.split(), "--dry-run"]) == 0
    assert capsys.readouterr().err.rpartition("uses them: ")[2].strip() == keys


def test_keywords_add_to_a_table_of_overrides():
    listing = jaxhint.dry_run("ppo-classic", {"ppo": {"clip": [0.1, 0.2]}}, ppo={"epochs": 1})
    assert "2 of 2 members" in listing


def test_a_recorded_start_makes_a_task(tmp_path, capsys):
    start = ["start", "montezuma_revenge", "NOOP*2 DOWN*5", "--out", str(tmp_path / "s.npy")]
    assert (main(start), main(start)) == (0, 2)
    assert "room 1, x 77, y 207" in capsys.readouterr().out
    task = '[[task]]\nname="up"\ngame="montezuma_revenge"\nstart="s.npy"\nhints=["go up"]\n'
    (tmp_path / "t.toml").write_text(task + "goal={y=235}")
    assert main(["tasks", str(tmp_path / "t.toml"), "--out", str(tmp_path / "t.png")]) == 0
    assert (
        capsys.readouterr().out == "up: montezuma_revenge, user start, goal y = 235\n  1. go up\n"
    )
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_bench_measures_each_size(tiny, tmp_path):
    figures = jaxhint.bench("ppo-classic", flatten(tiny), members=[2], seconds=0.3, out=tmp_path)
    (row,) = figures["rows"]
    assert (row["members"], row["envs"]) == (2, 2)
    assert sum(row["shares"].values()) == pytest.approx(1) and row["shares"]["emulation"] > 0
    assert min(row["steps_per_second"], row["compile_seconds"], row["peak_memory_mb"]) > 0
    assert json.loads((tmp_path / "bench.json").read_text()) == figures
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(machine.cores() < 2, reason="needs a core for each process")
def test_bench_divides_members_among_processes_as_a_run_does(tiny, tmp_path):
    small = flatten(tiny) | {"run.parallel": 2}
    (row,) = jaxhint.bench("ppo-classic", small, members=[2], seconds=0.3, out=tmp_path)["rows"]
    assert (row["processes"], row["members"], row["population"]) == (2, 2, 1)
    assert sum(row["shares"].values()) == pytest.approx(1) and row["steps_per_second"] > 0
