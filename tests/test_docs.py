"""The manual's examples run, at a small size, and its table of settings is complete."""

import functools
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

import jaxhint
from jaxhint.cli import main
from jaxhint.settings import Settings, flatten
from jaxhint.sweep.config import Axes

ROOT = Path(__file__).parent.parent
PAGES = sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def settings_table(record=None, prefix=""):
    if record is None:
        return settings_table(Axes) + settings_table(Settings)
    rows = ""
    for name, field in record.model_fields.items():
        if isinstance(field.default, BaseModel):
            rows += settings_table(type(field.default), f"{name}.")
        else:
            unset = field.default in (None, {}) or name == "options"  # a table, held as pairs
            default = "" if unset else f"`{json.dumps(field.default)}`"
            rows += f"| `{prefix}{name}` | {default} | {field.description} |\n"
    return rows


def test_every_setting_is_documented():
    assert settings_table() in (ROOT / "docs/configuration.md").read_text(encoding="utf-8")


@pytest.fixture
def shrunk(tiny, tmp_path, monkeypatch):
    """An empty working folder, in which every study is tiny."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    small = flatten(tiny) | {"ssi.steps": 32, "ssi.segment": 3}
    train = jaxhint.train

    def train_briefly(config, overrides=None, /, **options):
        options = {key: value for key, value in options.items() if key not in small}
        return train(config, {**(overrides or {}), **small}, **options)

    monkeypatch.setattr(jaxhint, "train", train_briefly, raising=False)


def run_commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        # Downloads and timings have their own tests.
        if (call := re.search(r"\bjaxhint (.*)", line)) and not re.search("fetch|bench", line):
            words = shlex.split(call[1].replace("--episodes 100", "--episodes 2"), comments=True)
            assert main(words) == 0, line


def run_python(page):
    for block in blocks(page, "python"):
        Path("example.py").write_text(block, encoding="utf-8")
        runpy.run_path("example.py")


def test_the_examples_run(shrunk, capsys):
    Path("tasks.toml").write_text(blocks("docs/tasks-and-data.md", "toml")[0].replace("200", "45"))
    for page in ("README.md", "docs/tasks-and-data.md", "docs/sweeps.md", "docs/follower.md"):
        run_commands(page)
    for page in ("README.md", "docs/follower.md", "docs/python.md", "docs/losses.md"):
        run_python(page)
    assert capsys.readouterr().out.endswith("0.0 [0 0]\n0.7 [0 1]\n")
    assert Path("runs/demo/report/index.html").is_file()


def test_the_tutorial_runs(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rope.toml").write_text(blocks("docs/tutorial.md", "toml")[0])
    short = functools.partial(jaxhint.train, steps=96, seeds=[0], eval_episodes=1, run=tiny["run"])
    monkeypatch.setattr(jaxhint, "train", short, raising=False)
    run_commands("docs/tutorial.md")
    assert "the goal is met" in capsys.readouterr().out
    table = Path("runs/rope/report/scores.tex").read_text()
    assert table.count("hint=") == 4 and "No hint & 1 &" in table


def test_the_extensions_run(shrunk, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(blocks("docs/extending.md", "python")[0], encoding="utf-8")
    run_commands("docs/extending.md")
    cheap, dear = jaxhint.read_run("runs/cost").members
    assert dear.curve["cost_paid"][0] == pytest.approx(10 * cheap.curve["cost_paid"][0])
    assert "small_logits" in jaxhint.read_run("runs/loss").members[0].curve
    for folder in Path("runs").iterdir():
        assert {member.status for member in jaxhint.read_run(folder).members} == {"finished"}


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", *PAGES])
def test_links_lead_somewhere(page):
    for target in re.findall(r"]\(([^)]+)\)", (ROOT / page).read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, target


@pytest.mark.parametrize("page", PAGES)
def test_the_readme_links_every_page(page):
    assert f"({page})" in (ROOT / "README.md").read_text(encoding="utf-8")
