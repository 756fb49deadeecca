"""The manual's examples run, at a small size, and its table of settings is complete."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from pydantic import BaseModel

import jaxhint
from jaxhint.cli import main
from jaxhint.settings import Settings, flatten
from jaxhint.sweep.config import Axes

ROOT = Path(__file__).parent.parent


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
            default = "" if field.default in (None, {}) else f"`{json.dumps(field.default)}`"
            rows += f"| `{prefix}{name}` | {default} | {field.description} |\n"
    return rows


def test_every_setting_is_documented():
    assert settings_table() in (ROOT / "docs/configuration.md").read_text(encoding="utf-8")


def test_the_examples_run(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    small = flatten(tiny) | {"ssi.steps": 32, "ssi.segment": 3}
    train = jaxhint.train

    def shrunk(config, overrides=None, /, **options):
        options = {key: value for key, value in options.items() if key not in small}
        return train(config, {**(overrides or {}), **small}, **options)

    monkeypatch.setattr(jaxhint, "train", shrunk, raising=False)
    Path("tasks.toml").write_text(blocks("docs/tasks-and-data.md", "toml")[0].replace("200", "45"))
    Path("mine.py").write_text(blocks("docs/python.md", "python")[1])
    pages = ["README.md", "docs/tasks-and-data.md", "docs/sweeps.md", "docs/python.md"]
    for page in pages:
        for line in "".join(blocks(page, "sh")).splitlines():
            # Downloads and timings have their own tests.
            if (call := re.search(r"\bjaxhint (.*)", line)) and not re.search("fetch|bench", line):
                words = shlex.split(
                    call[1].replace("--episodes 100", "--episodes 2"), comments=True
                )
                assert main(words) == 0, line
    for page in ("README.md", "docs/python.md", "docs/losses.md"):
        Path("example.py").write_text(blocks(page, "python")[0], encoding="utf-8")
        runpy.run_path("example.py")
    assert capsys.readouterr().out.endswith("0.0 [0 0]\n0.7 [0 1]\n")
    assert Path("runs/demo/report/index.html").is_file()
    (own,) = jaxhint.read_run("runs/own").members
    assert (own.status, own.settings["reward_stages"]) == ("finished", ["mine:step_cost"])


@pytest.mark.parametrize("page", sorted(path.name for path in ROOT.glob("docs/*.md")))
def test_the_readme_links_every_page(page):
    assert f"(docs/{page})" in (ROOT / "README.md").read_text(encoding="utf-8")
