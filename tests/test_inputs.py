"""Input as people give it is taken, or refused with its cause."""

import json
import shutil

import gymnasium
import numpy as np
import pytest
from PIL import Image

import jaxhint
from jaxhint import InputError, runtime
from jaxhint.cli import main
from jaxhint.settings import flatten


def listing(capsys, *arguments):
    assert main(["train", *arguments, "--dry-run"]) == 0
    return capsys.readouterr().out


def test_numbers_and_booleans_as_people_type_them(capsys):
    typed = ["ppo.clip=[.2,5.]", "ppo.gamma=.9", "ppo.anneal=True", "run.video=False"]
    clean = ["ppo.clip=[0.2,5.0]", "ppo.gamma=0.9", "ppo.anneal=true", "run.video=false"]
    assert listing(capsys, "ppo-classic", *typed) == listing(capsys, "ppo-classic", *clean)


def test_numpy_values_and_ranges():
    given = {"seeds": np.arange(2), "steps": np.int64(64), "ppo.clip": np.float32([0.5, 0.25])}
    given |= {"ppo.anneal": np.True_, "ppo.epochs": range(1, 3), "ppo.envs": [np.int8(4)]}
    clean = {"seeds": [0, 1], "steps": 64, "ppo.clip": [0.5, 0.25], "ppo.anneal": True}
    clean |= {"ppo.epochs": [1, 2], "ppo.envs": 4}
    assert jaxhint.dry_run("ppo-classic", given) == jaxhint.dry_run("ppo-classic", clean)


@pytest.mark.parametrize("value", ["0", "[0,1]", "first", "[]"])
def test_hints_are_numbered_from_one(capsys, value):
    assert main(["train", "quickstart", f"hints={value}", "--dry-run"]) == 2
    assert capsys.readouterr().err.startswith("jaxhint: hints: a task's hints are numbered from 1")


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("ALE/Pong-v5", "Pong-v5"),
        ("PongNoFrameskip-v4", "Pong-v5"),
        ("QbertDeterministic-v4", "Qbert-v5"),
        ("ms_pacman", "MsPacman-v5"),
        ("ALE/UpNDown-ram-v5", "UpNDown-v5"),
        ("cartpole", "CartPole-v1"),
    ],
)
def test_an_id_is_pointed_to_the_same_game(spelt, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        jaxhint.dry_run("ppo-atari", env=spelt)


def test_several_task_files_at_once(short_tasks, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        text = (short_tasks / "power-on.toml").read_text()
        (tmp_path / f"{name}.toml").write_text(text.replace('"down"', f'"{name}"'))
    assert main(["tasks", "a.toml", "b.toml", "4"]) == 0
    assert [line[0] for line in capsys.readouterr().out.splitlines() if ":" in line] == [*"ab4"]
    assert "2 of 2" in listing(capsys, "quickstart", "tasks=[a.toml,b.toml]", "methods=sparse")


@pytest.fixture(scope="module")
def clone(tiny, tmp_path_factory):
    def train(demonstrations, env="Breakout-v5", **changes):
        out = tmp_path_factory.mktemp("clone")
        cloning = {"demonstrations": demonstrations, "batch": 8} | changes
        settings = flatten(tiny) | {"env": env, "methods": "bc", "atari.max_frames": 40}
        jaxhint.train("peer-bc", settings, cloning=cloning, out=out)
        return jaxhint.load_policy(next(out.glob("policies/*")))

    return train


FRAMES = np.random.default_rng(0).integers(256, size=(8, 84, 84), dtype=np.uint8)
STACKS = FRAMES.reshape(2, 4, 84, 84)


def test_frames_with_a_channel_axis_and_a_saved_policys_inputs(clone, tmp_path):
    def cloned(frames):
        np.savez(
            tmp_path / "d.npz",
            observations=frames,
            actions=np.arange(8) % 4,
            episode_starts=np.arange(8) == 0,
        )
        return clone(tmp_path / "d.npz")

    policy = cloned(FRAMES)
    logits = policy(STACKS)[0]
    for frames in (FRAMES[:, None], FRAMES[..., None]):
        np.testing.assert_array_equal(cloned(frames)(STACKS)[0], logits)
    for same in (STACKS.astype(float), np.moveaxis(STACKS, 1, -1), STACKS.tolist()):
        np.testing.assert_array_equal(policy(same)[0], logits)
    np.testing.assert_allclose(policy(STACKS[0])[0], logits[:1], atol=1e-6)
    for scaled in (STACKS / 255, STACKS / 127.5 - 1, STACKS // 128 * 1.0):
        with pytest.raises(InputError, match="whole numbers from 0 to 255"):
            policy(scaled)
    with pytest.raises(InputError, match=r"shape \[N, 4, 84, 84\], not uint8 of shape \[2, 1, 84"):
        policy(STACKS[:, :1])


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    gymnasium.register_envs(pytest.importorskip("ale_py"))

    def record(jpeg=False, **options):
        env = minari.DataCollector(gymnasium.make("ALE/Breakout-v5", **options), jpeg_encoding=jpeg)
        env.reset(seed=0)
        for step in range(8):
            env.step(step % 4)
        shutil.rmtree(tmp_path / "breakout-v0", ignore_errors=True)
        env.create_dataset("breakout-v0")
        return "breakout-v0"

    return record


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_must_be_of_this_game_and_lossless(clone, dataset):
    assert clone(dataset())(STACKS)[0].shape == (2, 4)
    with pytest.raises(InputError, match="recorded in ALE/Breakout-v5, not in Atlantis-v5"):
        clone(dataset(), env="Atlantis-v5")  # which has four actions too
    with pytest.raises(InputError, match=r"Discrete\(18\), but .* has 4; see atari.full_action"):
        clone(dataset(full_action_space=True))
    with pytest.raises(InputError, match="lossy JPEG"):
        clone(dataset(jpeg=True))
    assert clone("breakout-v0", lossy_frames=True)(STACKS)[0].shape == (2, 4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", ["0.5.2", "9.0.0"])
def test_a_dataset_from_another_minari(clone, dataset, tmp_path, version):
    path = tmp_path / dataset() / "data/metadata.json"
    about = json.loads(path.read_text()) | {"minari_version": version}
    del about["jpeg_encoding"]
    path.write_text(json.dumps(about))
    with pytest.raises(InputError, match=rf"\Abreakout-v0: was written by Minari {version}.*\Z"):
        clone("breakout-v0")


def test_dqn_saves_the_greedy_policy_that_was_scored(tiny, tmp_path):
    changes = {"methods": "true", "steps": 3000, "dqn.dueling": True, "eval_episodes": 8}
    (member,) = jaxhint.train("peer-cartpole", flatten(tiny) | changes, out=tmp_path)["members"]
    (played,) = jaxhint.evaluate(tmp_path, episodes=np.int64(8), video=True)
    assert played["mean_return"] == pytest.approx(member["mean_return"], rel=0.25)
    logits, _ = jaxhint.load_policy(next(tmp_path.glob("policies/*")))(
        [[0, 0, -0.1, -1], [0, 0, 0.1, 1]]
    )
    assert np.exp(logits).tolist() == [[1, 0], [0, 1]]


def test_only_an_agent_that_used_its_hint_is_captioned_with_it(tiny, short_tasks, tmp_path):
    study = {"tasks": short_tasks / "power-on.toml", "methods": ["sparse", "extlang"]}
    jaxhint.train("quickstart", tiny | study, out=tmp_path)
    jaxhint.evaluate(tmp_path, episodes=1, video=True)
    sparse, hinted = (Image.open(next(tmp_path.glob(f"videos/{m}-*"))) for m in study["methods"])
    assert hinted.height - sparse.height == 16  # one line


def test_the_allocator_asks_nothing_that_glibc_2_34_refuses():
    class OldGlibc(dict):
        def mallopt(self, option, value):
            assert option != -3 or value <= 32 * 2**20  # M_MMAP_THRESHOLD
            self[option] = value

    runtime.keep_freed_memory(libc := OldGlibc())
    assert libc[-4] == 0  # M_MMAP_MAX: no block is mapped, and so none is handed back at once
