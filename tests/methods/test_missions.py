"""BabyAI, whose every episode has a mission of its own."""

from contextlib import closing

import envpool
import numpy as np
import pytest

import jaxhint
from jaxhint.core.environments import open_environments
from jaxhint.core.member import Member
from jaxhint.envs.missions import WORDS, read_missions
from jaxhint.settings import Settings

LEVEL = "BabyAI-GoToLocalS5N2-v0"


def test_each_word_is_counted_in_its_own_phrase():
    text = b"put the red ball next to a blue box".ljust(512, b"\0")
    (counts,) = read_missions(np.frombuffer(text, np.uint8)[None])
    phrases = [{WORDS[i] for i in np.flatnonzero(row)} for row in counts[:4]]
    assert phrases == [{"put"}, {"the", "red", "ball", "next", "to"}, {"a", "blue", "box"}, set()]


def test_the_controls_show_the_mission_before_or_none():
    members = [
        Member("missions", 0, Settings(env=LEVEL, hint_from=source))
        for source in ("own", "other", "none")
    ]
    rng, episodes = np.random.default_rng(0), []
    with closing(open_environments(members, np.zeros((3, 1), int))) as envs:
        episodes.append(envs.reset()["mission"])
        while len(episodes) < 6:
            step = envs.step(np.full(3, rng.integers(3), np.int32))
            if step.game_over.all():
                np.testing.assert_array_equal(step.final_observation["mission"], episodes[-1])
                episodes.append(step.observation["mission"])
    own, other, none = np.swapaxes(episodes, 0, 1)
    np.testing.assert_array_equal(other[1:], own[:-1])
    assert (own != other).any() and not none.any()


def test_the_mission_is_learned_and_the_policy_takes_envpools_observations(tiny, tmp_path):
    study = {"env": LEVEL, "steps": 120_000, "eval_episodes": 200, "run": tiny["run"]}
    own, none = jaxhint.train("babyai", study, hint_from=["own", "none"], out=tmp_path)["members"]
    assert own["success_rate"] >= 0.95
    assert own["mean_return"] > none["mean_return"] + 0.01
    seen = envpool.make_gymnasium(LEVEL, num_envs=2).reset()[0]
    seen["direction"] = np.eye(4)[seen["direction"]]
    logits, _ = jaxhint.load_policy(tmp_path / f"policies/{own['id']}.npz")(seen)
    assert logits.shape == (2, 7)


def test_a_game_without_missions_is_refused():
    with pytest.raises(jaxhint.InputError, match="needs a BabyAI or MiniGrid"):
        jaxhint.dry_run("babyai", env="CartPole-v1")
