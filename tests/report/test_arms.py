import numpy as np
import pytest

from jaxhint.errors import InputError
from jaxhint.report.arms import gather
from jaxhint.report.baseline import matches


def sizes(*runs):
    return {arm.label: len(arm.members) for arm in gather(runs)}


def test_an_arm_is_a_method_and_the_swept_settings_that_it_reads(make_run):
    noisy = [{"method": "noisy", "settings": {"noise": noise}} for noise in (0.1, 0.2)]
    true = [{"method": "true", "seed": seed, "ignores": ["noise"]} for seed in (0, 1)]
    run = make_run(true + noisy, env="Pong-v5")
    assert sizes(run) == {"true": 2, "noisy noise=0.1": 1, "noisy noise=0.2": 1}


def test_games_are_never_pooled(make_run):
    games = {"Pong-v5": -21, "Enduro-v5": 300}
    run = make_run([{"settings": {"env": env}, "final": final} for env, final in games.items()])
    assert {arm.game: arm.mean.value for arm in gather([run])} == games


def test_folders_pool_only_what_is_alike(make_run):
    first = make_run([{"seed": 0, "final": None}, {"seed": 1}], "first")
    more = make_run([{"seed": 0}, {"seed": 2}], "more")
    (arm,) = gather([first, more, first])
    assert [member.status for member in arm.members] == ["finished"] * 3
    assert sizes(first, make_run([{}], "longer", steps=800)) == {
        "ssi steps=400": 2,
        "ssi steps=800": 1,
    }
    assert list(sizes(first, make_run([{}], "other-goal", goal=1)).values()) == [2, 1]


def test_a_folder_from_before_a_setting_existed_has_its_default(make_run):
    older = make_run([{"ignores": ["ssi.reads_hint"]}], "older")
    newer = make_run([{}, {"seed": 1}, {"settings": {"ssi.reads_hint": True}}], "newer")
    assert sizes(older, newer) == {"ssi ssi.reads_hint=false": 2, "ssi ssi.reads_hint=true": 1}


def test_files_are_known_by_their_content(make_run):
    def run(seed, path, checksum):
        checksums = {"initial_policy": checksum}
        return make_run([{"seed": seed}], str(seed), initial_policy=path, checksums=checksums)

    original, moved, replaced = run(0, "a.npz", "1"), run(1, "b.npz", "1"), run(2, "a.npz", "2")
    assert list(sizes(original, moved, replaced).values()) == [2, 1]


def test_a_window_without_episodes_repeats_the_last(make_run):
    (arm,) = gather([make_run([{"episodes": [0, 4, 0, 2], "successes": [0, 1, 0, 2]}])])
    np.testing.assert_array_equal(arm.learning.steps, [100, 200, 300, 400])
    np.testing.assert_array_equal(arm.learning.mean, [np.nan, 0.25, 0.25, 1])
    np.testing.assert_array_equal(arm.accumulated.mean, [0, 1, 1, 3])
    assert np.isnan(arm.learning.low).all()


def test_long_curves_are_pooled_into_windows(make_run):
    (arm,) = gather(
        [make_run([{"of": 64, "episodes": [1, 3] * 32, "successes": [1, 0] * 32}], steps=640)]
    )
    np.testing.assert_allclose(arm.learning.mean, [0.25] * 32)


def test_curves_hold_unfinished_members_as_far_as_they_go_and_no_failed_ones(make_run):
    members = [
        {"seed": 0, "successes": 2},
        {"seed": 1, "successes": 4, "rows": 2, "final": None},
        {"seed": 2, "rows": 0, "final": None},
        {"seed": 3, "successes": 10, "loss": [1, 1, 1, np.nan]},
    ]
    (arm,) = gather([make_run(members)])
    np.testing.assert_allclose(arm.learning.mean, [0.3, 0.3, 0.2, 0.2])
    np.testing.assert_allclose(arm.learning.high, [0.4, 0.4, np.nan, np.nan])
    assert arm.learning.runs.tolist() == [2, 2, 1, 1]


def test_cloning_shows_its_loss(make_run):
    (arm,) = gather([make_run([{"loss": [3, 2, 1, -1]}], env="Pong-v5", experiment="cloning")])
    assert (arm.metric, arm.learning.mean.tolist()) == ("loss", [3, 2, 1, -1])
    assert arm.training is None


def matched(run, baseline=None):
    found = matches(gather([run]), baseline)
    return {arm.label: (match.baseline.label, match.steps) for arm, match in found.items()}


def test_steps_to_match_count_successes_on_the_tasks_that_both_finished(make_run):
    run = make_run(
        [
            {"method": "sparse", "successes": 1},
            {"method": "extlang", "successes": 5},
            {"method": "ssi", "successes": 8},
            {"method": "extlang", "task": "b", "successes": 10},
            {"method": "ssi", "task": "b", "successes": 10, "rows": 1, "final": None},
        ]
    )
    assert matched(run) == {"sparse": ("extlang", None), "ssi": ("extlang", 250)}
    assert matched(run, "sparse") == {"extlang": ("sparse", 80), "ssi": ("sparse", 50)}
    with pytest.raises(InputError, match="unknown baseline 'extlnag'; did you mean 'extlang'"):
        matched(run, "extlnag")


def test_on_a_game_the_baseline_has_the_same_noise(make_run):
    members = [
        {"method": method, "settings": {"noise": noise}, "episodes": 1, "return_sum": returns}
        for method, noise, returns in [
            ("noisy", 0.1, 30),
            ("noisy", 0.4, 15),
            ("peer", 0.1, [10, 20, 30, 40]),
            ("peer", 0.4, [10, 20, 30, 40]),
        ]
    ]
    assert matched(make_run(members, env="CartPole-v0")) == {
        "peer noise=0.1": ("noisy noise=0.1", 300),
        "peer noise=0.4": ("noisy noise=0.4", 150),
    }
