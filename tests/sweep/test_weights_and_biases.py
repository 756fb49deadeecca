import json

import pytest


@pytest.fixture
def logged(monkeypatch, tmp_path):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    points, log = [], wandb.Run.log

    def noted(run, values, **options):
        points.append((run.id, options["step"], values))
        log(run, values, **options)

    monkeypatch.setattr(wandb.Run, "log", noted)
    yield points
    wandb.teardown()


def test_a_resumed_member_goes_on_in_the_same_run(train, logged, tmp_path):
    train(run={"wandb": "study"})
    train(steps=48, run={"wandb": "study"})
    (note,) = tmp_path.glob("run/wandb/*.json")
    name = json.loads(note.read_text())["id"]
    assert [point[:2] for point in logged] == [(name, 16), (name, 32), (name, 48)]
    wanted = "clip_fraction", "explained_variance", "gradient_norm", "learning_rate"
    assert {f"train/{key}" for key in (*wanted, "steps_per_second")} <= logged[1][2].keys()
    assert list(tmp_path.glob(f"run/wandb/offline-run-*/run-{name}.wandb"))
