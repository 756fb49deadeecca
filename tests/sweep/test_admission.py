"""What a study is refused for, and that a refusal changes nothing."""

import shutil

import numpy as np
import pytest

import jaxhint
from jaxhint import InputError, machine
from jaxhint.cli import main


def test_an_env_that_the_initial_policy_does_not_fit(train, contents, tmp_path):
    train("first")
    start = {"initial_policy": next(tmp_path.glob("first/policies/*"))}
    summary, before = train(**start), contents(tmp_path / "run")
    with pytest.raises(InputError, match=r"initial_policy: .* does not fit"):
        train(**start, env=["CartPole-v1", "Acrobot-v1"])
    assert contents(tmp_path / "run") == before and train(**start) == summary


def test_demonstrations_that_fail_only_when_read_through(train, contents, tmp_path):
    np.savez(tmp_path / "d.npz", observations=np.zeros((9, 4)), actions=[0] * 8 + [2])
    cloning = {"cloning": {"demonstrations": tmp_path / "d.npz", "batch": 8}, "methods": "bc"}
    with pytest.raises(InputError, match="step 8: action 2"):
        train(preset="peer-bc-cartpole", **cloning)
    assert [path.name for path in contents(tmp_path / "run")] in ([], [".lock"])


def test_an_expert_of_another_game(train, tmp_path):
    train("first", env="CartPole-v1")
    expert = next(tmp_path.glob("first/policies/*"))
    with pytest.raises(InputError, match=r"cloning.expert: it plays CartPole-v1, not Acrobot-v1"):
        train(preset="peer-bc-cartpole", env="Acrobot-v1", cloning={"expert": expert})


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ("ppo-classic network.edges=[false,true]", "network.edges"),
        ("ppo-classic atari.noop_max=[1,9]", "atari.noop_max"),
        ("ppo-atari network.mlp=[[8],[9]]", "network.mlp"),
        ("ppo-atari atari.episodic_life=[false,true]", "atari.episodic_life"),  # Pong has no lives
        ("ppo-atari goal_on_room_change=[false,true]", "goal_on_room_change"),
        ("quickstart atari.episodic_life=[false,true]", "atari.episodic_life"),
        ("quickstart saved_start.sticky_actions=[0,.5]", "saved_start.sticky_actions"),
        ("learn45 ssi.segment=[20,40]", "ssi.segment"),
        ("ssi-zero-shot shaping.weight=[1,2]", "shaping.weight"),
        ("peer-bc-cartpole methods=bc cloning.rounds=[2,5]", "cloning.rounds"),
        ("peer-bc-cartpole methods=[bc,dagger] cloning.peer=[sampled,exact]", "cloning.peer"),
        ("learn45-best replay.novelty=0 replay.reach=[.2,1]", "replay.reach"),
    ],
)
def test_a_sweep_that_changes_nothing(capsys, tmp_path, arguments, key):
    assert main(["train", *arguments.split(), "seeds=0", "--out", str(tmp_path / "run")]) == 2
    assert capsys.readouterr().err.startswith(f"jaxhint: {key}: swept, but changes nothing")
    assert not (tmp_path / "run").exists()


def test_sweeps_that_a_given_file_makes_idle(train, tiny, learn_data, tmp_path):
    np.savez(tmp_path / "d.npz", observations=np.zeros((9, 4)), actions=[0] * 9)
    given = {"methods": "bc", "cloning.demonstrations": tmp_path / "d.npz"}
    for key in ("cloning.episodes", "cloning.expert_steps", "ppo.epochs"):
        with pytest.raises(InputError, match=f"{key}: swept"):
            jaxhint.dry_run("peer-bc-cartpole", given | {key: [1, 2]})
    with pytest.raises(InputError, match=r"ssi.temperature: swept"):
        jaxhint.dry_run(
            "learn45", data=learn_data, ssi={"hints": "published", "temperature": [0, 1]}
        )
    train(preset="quickstart", methods="extlang", eval_episodes=1)
    classifier = {"model": next(tmp_path.glob("run/models/R-*")), "noise": [0, 0.3]}
    with pytest.raises(InputError, match=r"classifier.noise: swept"):
        jaxhint.dry_run("quickstart", classifier=classifier)


def test_a_sweep_is_not_repeated_on_a_game_that_ignores_it():
    listing = jaxhint.dry_run(
        "ppo-classic", env=["CartPole-v1", "Pong-v5"], network={"edges": [False, True]}
    )
    assert "3 of 3 members" in listing


@pytest.mark.parametrize("hint", ["спустись по лестнице", "en bas de l’échelle", "はしごを降りる"])  # noqa: RUF001
@pytest.mark.parametrize(
    ("preset", "method"), [("quickstart", "extlang"), ("learn45-best", "hinted")]
)
def test_a_hint_with_no_known_word(short_tasks, tmp_path, hint, preset, method):
    text = (short_tasks / "saved.toml").read_text().replace("climb down the ladder", hint)
    (tmp_path / "t.toml").write_text(text.replace("go <b>down</b> for $5$", "climb-down"), "utf-8")
    study = {"tasks": tmp_path / "t.toml", "seeds": 0}
    reader = "R" if method == "extlang" else "the follower"
    message = f"task 'down': {reader} knows none of the words of '{hint}'"
    with pytest.raises(InputError, match=message):
        jaxhint.train(preset, study, methods=method, hints=1, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert "1 of 1" in jaxhint.dry_run(preset, study, methods=method, hints=2)
    assert "1 of 1" in jaxhint.dry_run(preset, study, methods="sparse", hints=1)


def test_a_job_too_big_for_the_machine(tmp_path):
    with pytest.raises(
        InputError, match=r"needs about [\d,.]+ GB of memory, and this job can have"
    ):
        jaxhint.train("ppo-atari", ppo={"envs": 4096, "rollout": 65536}, out=tmp_path / "run")
    with pytest.raises(InputError, match=r"run.memory_gb is 0.1 GB"):
        jaxhint.train("ppo-atari", run={"memory_gb": 0.1}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


CGROUPS = {
    "0::/job/step": {
        "job/memory.max": "300000000",
        "job/step/memory.max": "max",
        "job/step/cpu.max": "50000 100000",
    },
    "4:memory:/job\n3:cpu,cpuacct:/outside/this/container": {
        "memory/job/memory.limit_in_bytes": "300000000",
        "cpu,cpuacct/cpu.cfs_quota_us": "100000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("membership", CGROUPS)
def test_a_control_groups_limits_count(tmp_path, monkeypatch, membership):
    for name, text in {"cgroup": membership, **CGROUPS[membership]}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert (machine.cores(), machine.memory_bytes()) == (1, 300_000_000)
    with pytest.raises(InputError, match=r"this job can have 0.3 GB"):
        jaxhint.train("ppo-atari", out=tmp_path / "run")


def test_own_annotations_are_all_used_and_named_as_such(train, learn_data, tmp_path):
    data = shutil.copytree(learn_data, tmp_path / "data", copy_function=shutil.copyfile)
    clips = [f"9999/{50 * n}-{50 * n + 150}.mp4\tzoom westwards\n" for n in range(12)]
    actions = [f"9999/clip_{n}.mp4 {'4 ' * 150}\n" for n in range(12)]
    for name, lines in (("annotations.txt", clips), ("action_labels.txt", actions)):
        (data / name).write_text((data / name).read_text("utf-8") + "".join(lines), "utf-8")
    summary = train(preset="quickstart", methods="extlang", data=data, eval_episodes=1)
    (note,) = summary["models"]
    assert (summary["data"], note["source"]) == ("user", "user's own descriptions")
    counted = ("training_sentences", "motionless_sentences", "held_out_sentences")
    assert sum(note[key] for key in counted) == 6870 + 12
    assert jaxhint.score("zoom westwards", "LEFT", tmp_path / "run").unknown_words == []
