"""A saved policy scores in a plain Gymnasium loop as it did in its run."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jaxhint
from jaxhint.core import evaluation
from jaxhint.sweep.manifest import members_of


def saved(folder):
    return next(folder.glob("policies/*.npz"))


def test_a_policy_that_has_learned_scores_the_same(tiny, tmp_path):
    study = {"steps": 20_000, "ppo.learning_rate": 2e-3, "eval_episodes": 64, "run": tiny["run"]}
    (member,) = jaxhint.train("ppo-classic", study, out=tmp_path)["members"]
    policy, rng, returns = jaxhint.load_policy(saved(tmp_path)), np.random.default_rng(0), []
    with jaxhint.make_env(saved(tmp_path)) as env:
        for seed in range(24):
            (observation, _), total, over = env.reset(seed=seed), 0, False
            while not over:
                observation, reward, *ends, _ = env.step(policy.act(observation, None, rng)[0])
                total, over = total + reward, any(ends)
            returns.append(total)
    assert member["mean_return"] > 100
    assert np.mean(returns) == pytest.approx(member["mean_return"], rel=0.3)


@pytest.mark.filterwarnings("ignore")
def test_it_shows_the_frames_that_evaluation_does(tiny, tmp_path, monkeypatch):
    study = {"env": "Breakout-v5", "atari": {"frame_stack": 3, "max_frames": 400}}
    jaxhint.train("ppo-atari", tiny | study, out=tmp_path)
    env, steps = jaxhint.make_env(saved(tmp_path)), []
    observation, _ = env.reset(seed=5)
    seeds = np.random.default_rng(5).integers(2**31, size=(1, 1))
    monkeypatch.setattr(evaluation, "environment_seeds", lambda *_: seeds)

    def watch(group, _):
        steps.append((np.array(group.device.pending.observations)[0, 0], int(group.actions[0])))

    members = members_of(dict(jaxhint.read_run(tmp_path).manifest))
    policies = [jaxhint.load_policy(saved(tmp_path)).repeated(1)]
    played, total, firsts = evaluation.evaluate(members, policies, 1, watch=watch), 0, 0
    for seen, action in steps:
        np.testing.assert_array_equal(observation, seen)
        observation, reward, *ends, info = env.step(action)
        total, firsts = total + reward, firsts + info["first"]
    assert any(ends) and firsts > 1 and total == played.returns.item()
    check_env(env, skip_render_check=True)


def test_a_policy_outside_its_folder_is_refused(tmp_path):
    with pytest.raises(jaxhint.InputError, match="not in a run folder"):
        jaxhint.make_env(tmp_path / "policy.npz")
