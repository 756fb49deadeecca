import csv
import re
import subprocess
import sys

import numpy as np
import pytest

from jaxhint.errors import InputError
from jaxhint.report import write_report

pytestmark = pytest.mark.filterwarnings("error")


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_study_under_way_with_awkward_names(make_run):
    task, hint = "../<b>é", '=HYPERLINK("x"),<script>alert(1)</script>'
    run = make_run(
        [
            {"method": "extlang", "successes": 5, "final": 0.25},
            {"method": "ssi", "successes": 8, "final": 0.75},
            {"method": "extlang", "task": task, "hint": hint, "loss": [1, np.nan, 1, 1]},
            {"method": "ssi", "task": task, "hint": hint, "rows": 2, "final": None},
        ]
    )
    page = write_report(run.folder)
    figures = "final-scores", "learning-curves", "accumulated-successes", "task-curves"
    figures += ("diagnostics",)
    assert page == run.folder / "report/index.html"
    assert {path.name for path in page.parent.iterdir()} == {
        *("index.html", "members.csv", "aggregates.csv", "curves.csv", "scores.tex", "scores.md"),
        *(f"{name}.{kind}" for name in figures for kind in ("png", "pdf")),
    }

    text = page.read_text(encoding="utf-8")
    assert re.findall(r'src="(.{15})', text) == ["data:image/png;"] * 5
    assert "<script" not in text and "<b>" not in text and "../&lt;b&gt;é" in text
    assert "Members: 2 finished, 1 failed, 1 unfinished." in text
    assert "no clear difference" in text and "1.60×" not in text
    assert f"{run.members[2].id}</td><td>200</td>" in text
    assert "published" not in text

    failed = read(page.with_name("members.csv"))[1]
    assert (failed["hint"], failed["status"], failed["success_rate"]) == (f"'{hint}", "failed", "")
    ssi = next(row for row in read(page.with_name("aggregates.csv")) if row["arm"] == "ssi")
    assert (ssi["mean"], ssi["mean_low"], ssi["steps_to_match"]) == ("0.75", "", "250")
    assert [
        row["mean"]
        for row in read(page.with_name("curves.csv"))
        if (row["arm"], row["task"], row["metric"]) == ("ssi", "a", "successes")
    ] == ["8", "16", "24", "32"]


def test_games_cloning_and_a_study_that_has_not_begun(make_run, tmp_path):
    runs = [
        make_run([{"method": "bc", "final": -20.5}], "bc", env="Pong-v5", experiment="cloning"),
        make_run([{"method": m, "episodes": 0} for m in ("noisy", "peer")], "ppo", env="Pong-v5"),
        make_run([{"rows": 0, "final": None}], "new"),
    ]
    write_report([run.folder for run in runs], tmp_path)
    means = [row["mean"] for row in read(tmp_path / "aggregates.csv")]
    assert means == ["-20.5", "0.5", "0.5", "", ""]


def test_a_report_replaces_and_removes_only_its_own_files(make_run, tmp_path):
    tasks, game = make_run([{}, {"task": "b"}], "tasks"), make_run([{}], "game", env="Pong-v5")
    out = write_report(tasks.folder, tmp_path / "paper").parent
    (out / "task-curves.pdf").write_text("mine now")
    write_report(game.folder, out)
    assert (out / "task-curves.pdf").read_text() == "mine now"
    assert not (out / "task-curves.png").exists()

    (out / "members.csv").write_text("annotated")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(InputError, match=r"members\.csv: jaxhint did not write this"):
        write_report(game.folder, out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("name", ["index.html", "curves.csv", "final-scores.png"])
def test_a_users_file_of_the_same_name_is_refused(make_run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        write_report(make_run([{}]).folder, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {name, "run"}


def test_a_page_without_a_record_owns_what_it_links_to(make_run):
    page = write_report(make_run([{}]).folder)
    page.write_text(page.read_text().partition("<!-- jaxhint")[0])
    assert "<!-- jaxhint" in write_report(page.parents[1]).read_text()


def test_bad_arguments_are_refused_before_anything_is_written(make_run):
    folder = make_run([{}]).folder
    for arguments, message in [
        (([],), "at least one"),
        ((folder.parent,), "not a jaxhint run folder"),
        ((folder, None, "sssi"), "did you mean 'ssi'"),
        ((folder, folder / "run.json"), "needs a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            write_report(*arguments)
    assert not (folder / "report").exists()


def test_reports_load_nothing_heavy():
    code = "import sys, jaxhint.report; assert not {'jax', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
