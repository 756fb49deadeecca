"""Arms by hint or setting, their differences, and tables for a paper."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import jaxhint
from jaxhint.cli import main
from jaxhint.report.arms import gather
from jaxhint.report.baseline import matches
from jaxhint.report.text import distinct

SPARSE = {"method": "sparse", "ignores": ["shaping.weight", "replay.hint_share", "hint_from"]}
AWKWARD = r"go_left 100% & {up} \ [x] *now* <b>|#~^$"


def runs(finals, **member):
    return [{"method": "extlang", **member, "seed": i, "final": x} for i, x in enumerate(finals)]


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if not row.get("task")]


@pytest.fixture
def hints(make_run):
    good, bad = runs([0.9, 0.7, 0.9], hint="jump"), runs([0.1, 0.3, 0.1], hint=AWKWARD)
    return make_run(runs([0.2, 0.1, 0.3], hint="jump", **SPARSE) + good + bad)


def test_each_hint_is_an_arm_with_a_paired_difference_from_no_hint(hints):
    assert main(["report", str(hints.folder), "--by", "hint"]) == 0
    sparse, good, bad = read(hints.folder / "report/aggregates.csv")
    assert [row["arm"] for row in (sparse, good)] == ["sparse", "extlang hint=jump"]
    assert (good["baseline"], good["paired"], sparse["difference"]) == ("sparse", "True", "")
    expected = stats.ttest_rel([0.9, 0.7, 0.9], [0.2, 0.1, 0.3]).confidence_interval()
    assert [float(good[f"difference_{end}"]) for end in ("low", "high")] == pytest.approx(expected)
    assert float(bad["difference_low"]) < 0 < float(bad["difference_high"])


def test_other_seeds_get_welchs_interval(make_run):
    own, base = [0.9, 0.5, 0.8, 0.7], [0.2, 0.1, 0.3]
    (match,) = matches(gather([make_run(runs(own) + runs(base, **SPARSE))]), None).values()
    assert not match.final.paired
    expected = stats.ttest_ind(own, base, equal_var=False).confidence_interval()
    assert match.final.estimate.interval == pytest.approx(expected)


def test_by_a_setting_the_others_are_averaged_over(make_run):
    grid = [
        member
        for clip in (0.1, 0.2)
        for gamma in (0.9, 0.99)
        for member in runs([clip, clip], settings={"ppo.clip": clip, "ppo.gamma": gamma})
    ]
    arms = gather([run := make_run(grid)], "ppo.clip")
    assert [(arm.label, len(arm.members), arm.pooled) for arm in arms] == [
        (f"extlang ppo.clip={clip}", 4, ("ppo.gamma",)) for clip in (0.1, 0.2)
    ]
    (match,) = matches(arms, "0.2", "ppo.clip").values()
    assert match.final.estimate.value == pytest.approx(-0.1)
    with pytest.raises(jaxhint.InputError, match=r"did you mean 'ppo\.clip'"):
        gather([run], "ppo.clp")


@pytest.mark.parametrize(("successes", "speed_up"), [([9, 1, 2], None), ([4, 4, 4], 2)])
def test_sooner_is_claimed_only_where_the_interval_supports_it(make_run, successes, speed_up):
    own = [m | {"successes": n} for m, n in zip(runs([1, 1, 1]), successes, strict=True)]
    run = make_run(own + runs([1, 1, 1], successes=2, **SPARSE))
    (match,) = matches(gather([run]), None).values()
    assert (match.steps, match.speed_up) == (200, speed_up)
    assert ("2.00×" in jaxhint.write_report(run.folder).read_text("utf-8")) == bool(speed_up)


def test_arms_are_renamed_and_ordered(hints):
    names = {"sparse": "No hint", "jump": "Short"}
    jaxhint.write_report(hints.folder, None, "No hint", "hint", names, ["Short", "go_left"])
    lines = (hints.folder / "report/scores.md").read_text("utf-8").splitlines()
    assert lines[2] == r"| Short | 3 | 83.3% \[70.0, 90.0\] | +63.3 \[+49.0, +77.7\] |"
    assert lines[3].startswith(r"| extlang hint=go\_left 100% \& {up} \\ \[x\] \*now\* \<b\>\|#")
    assert lines[4].startswith("| No hint |") and lines[4].endswith("| baseline |")
    with pytest.raises(jaxhint.InputError, match="a name of its own"):
        jaxhint.write_report(hints.folder, by="hint", rename={"jump": "sparse"})


def test_latex_keeps_text_as_text(hints, tmp_path):
    table = jaxhint.write_report(hints.folder, tmp_path / "paper", by="hint").with_name(
        "scores.tex"
    )
    assert r"go\_left 100\% \& \{up\} \textbackslash{} {[}x]" in table.read_text("utf-8")
    if shutil.which("pdflatex"):
        document = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (table.parent / "a.tex").write_text(document + r"\input{scores}\end{document}")
        subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=table.parent, check=True)


def test_long_labels_stay_distinct():
    labels = [f"extlang hint=climb down the ladder and then go {way}" for way in ("left", "right")]
    assert distinct([*labels, "sparse"], 24) == [
        "extlang …then go left",
        "extlang …then go right",
        "sparse",
    ]


def test_across_games_the_measures_are_rliables(make_run):
    scale = {"Pong-v5": (-20.7, 14.6), "Breakout-v5": (1.7, 30.5), "MsPacman-v5": (307.3, 6951.6)}
    scores = dict(
        zip(("true", "peer"), np.random.default_rng(0).random((2, 5, 3)) * 1.5, strict=True)
    )
    members = [
        member
        for method, matrix in scores.items()
        for (env, (low, high)), column in zip(scale.items(), matrix.T, strict=True)
        for member in runs(low + column * (high - low), method=method, settings={"env": env})
    ]
    page = jaxhint.write_report(make_run(members).folder)
    _, peer = read(page.with_name("games.csv"))
    own, base = scores["peer"], scores["true"]
    assert float(peer["iqm"]) == pytest.approx(stats.trim_mean(own, 0.25, axis=None))
    assert float(peer["optimality_gap"]) == pytest.approx(1 - np.minimum(own, 1).mean())
    wins = stats.mannwhitneyu(own, base).statistic / 25
    assert float(peer["probability_of_improvement"]) == pytest.approx(wins.mean())
    assert page.with_name("performance-profiles.pdf").is_file()


def test_results_and_curves_load_as_frames(hints):
    results, curves = jaxhint.load_results(hints.folder), jaxhint.load_curves([hints.folder])
    assert results.groupby("hint").success_rate.max().to_dict() == {"jump": 0.9, AWKWARD: 0.3}
    assert len(results) == 9 and len(curves) == 36
    assert curves[curves.id == results.id[0]].step.tolist() == [100, 200, 300, 400]
