import os
from pathlib import Path

import pytest

from jaxhint import runtime


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """A fresh cache, which parallel test workers share."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["JAXHINT_CACHE"] = os.environ.get("JAXHINT_TEST_CACHE", str(base / "cache"))
    runtime.prepare()


@pytest.fixture(scope="session")
def learn_data():
    folder = os.environ.get("JAXHINT_TEST_DATA")
    if not folder:
        pytest.skip("set JAXHINT_TEST_DATA to a folder with the public LEARN files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny():
    """Overrides that shrink any preset. Tests share them, and so share compiled programs."""
    return {
        "seeds": [0],
        "steps": 32,
        "eval_episodes": 2,
        "network": {"channels": [4, 4, 4], "dense": 8, "mlp": [8]},
        "ppo": {"envs": 2, "rollout": 8, "epochs": 1, "minibatches": 2},
        "classifier": {"pairs": 2000, "updates": 20},
        "decoder": {"updates": 5},
        "run": {"progress": False, "video": False, "tensorboard": False},
    }


@pytest.fixture(scope="session")
def short_tasks(tmp_path_factory):
    """Task files with brief episodes, from power-on and from a saved start."""
    folder = tmp_path_factory.mktemp("tasks")
    start = Path(runtime.__file__).parent / "envs/suites/starts/4-5.npy"
    template = """
        [[task]]
        name = "down"
        game = "montezuma_revenge"
        hints = ["climb down the ladder", "go <b>down</b> for $5$"]
        """
    (folder / "power-on.toml").write_text(f"{template}max_steps = 12\ngoal = {{ y = [0, 230] }}")
    (folder / "saved.toml").write_text(
        f"{template}max_steps = 45\nstart = '{start}'\ngoal = {{ y = [0, 240] }}"
    )
    return folder
