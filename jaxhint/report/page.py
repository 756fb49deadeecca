"""`jaxhint report`: the page, and the figures and CSV beside it."""

import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure

from jaxhint.arrays import Damaged, read_arrays
from jaxhint.errors import InputError
from jaxhint.files import user_path
from jaxhint.report import markup, paper, plots, tables
from jaxhint.report.arms import Arm, gather
from jaxhint.report.baseline import Match, matches
from jaxhint.report.folder import publish
from jaxhint.report.games import SOURCE, Aggregate, across_games
from jaxhint.report.naming import arranged
from jaxhint.report.panels import Panel, by_game, by_metric, by_task
from jaxhint.report.provenance import provenance, versions
from jaxhint.report.spreadsheets import write_spreadsheets
from jaxhint.report.statistics import RESAMPLES
from jaxhint.sweep.results import EPISODE, RunResults, read_runs

_SCORES = (
    "Fresh episodes of each final policy, on the true reward. Brackets and bars are 95% intervals"
    f" from {RESAMPLES:,} bootstrap resamples of the seeds within each task and hint, or game."
    " Runs that share a seed's SSI are resampled together. With few seeds the intervals are too"
    " narrow, and they take the one R, H or expert of a study as given."
)
_CURVES = (
    "Training, as a mean over members in a band of its 95% interval. A line is dotted where only"
    " some members have come that far."
)
_DIFFERENCES = (
    "A difference has Student's 95% interval, over the tasks that both arms have finished. It is"
    " paired by seed where they have the same seeds."
)
_MATCH = (
    "An arm is ahead if the 95% interval puts its successes in training, or on a game its mean"
    " return, above its baseline's. Only then is the step shown at which it reaches the baseline's"
    " last value."
)
_GAMES = f"Scores are 0 for random play and 1 for a human's, by the figures of {SOURCE}."
_SHEETS = ["members.csv", "aggregates.csv", "curves.csv"]
_PUBLISHED = "Only for arms that followed the whole of a published protocol."


def write_report(
    folders: Sequence[str | Path] | str | Path,
    out: str | Path | None = None,
    baseline: str | None = None,
    by: str | None = None,
    rename: Mapping[str, str] | None = None,
    order: Sequence[str] = (),
) -> Path:
    """Report on run folders, finished or under way, and return the path of the page.

    `out` is by default `report` in the first folder. `by` is "hint" or a swept setting, for one arm
    each. `baseline`, the keys of `rename` and the items of `order` name methods or arms.
    """
    runs, rename = read_runs(folders), rename or {}
    arms = arranged(gather(runs, by), rename, [order] if isinstance(order, str) else order)
    matched = matches(arms, baseline and rename.get(baseline, baseline), by)
    games = across_games(arms, matched)
    target = user_path(out) if out else runs[0].folder / "report"
    if target.is_file():
        raise InputError(f"{target}: a file, but the report needs a folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_spreadsheets(arms, matched, games, folder)
        for_paper = tables.comparison_tables(arms, matched) + tables.game_tables(games)
        (folder / "scores.tex").write_text(paper.latex(for_paper), encoding="utf-8")
        (folder / "scores.md").write_text(paper.markdown(for_paper), encoding="utf-8")
        return publish(_page(runs, arms, matched, games, folder), folder, target)


def _page(
    runs: Sequence[RunResults],
    arms: Sequence[Arm],
    matched: Mapping[Arm, Match],
    games: Sequence[Aggregate],
    folder: Path,
) -> str:
    """The page. Its figures are also written in `folder`."""

    def figure(name: str, draw: Callable[[Sequence[Panel]], Figure], of: list[Panel]) -> list[str]:
        return _figure(folder, name, draw(of)) if of else []

    def laid_out(found: Sequence[tables.Table]) -> list[str]:
        return [markup.table(table) for table in found]

    scored = [arm for arm in arms if arm.mean]
    succeeding = [arm for arm in arms if arm.has_goal and arm.plays]
    several = any(len(arm.by_task) > 1 for arm in arms)
    body = [
        *map(markup.paragraph, [_census(arms), *provenance(runs)]),
        markup.section(
            "Final scores",
            laid_out(tables.score_tables(arms, iqm=True))
            + figure("final-scores", plots.scores_figure, by_game(scored)),
            [_SCORES, *tables.footnotes(arms)],
        ),
        markup.section(
            "Differences from the baseline",
            laid_out(tables.comparison_tables(arms, matched) if matched else []),
            [_DIFFERENCES],
        ),
        markup.section(
            "Across games",
            laid_out(tables.game_tables(games))
            + (
                _figure(folder, "performance-profiles", plots.profiles_figure(games))
                if games
                else []
            ),
            [_GAMES],
        ),
        markup.section(
            "Beside the published figures",
            laid_out(tables.published_tables(arms, matched)),
            [_PUBLISHED],
        ),
        markup.section(
            "Learning curves",
            figure("learning-curves", plots.learning_figure, by_game(arms)),
            [_CURVES],
        ),
        markup.section(
            "Accumulated successes",
            figure("accumulated-successes", plots.accumulated_figure, by_game(succeeding)),
        ),
        markup.section(
            "Steps to match the baseline", laid_out(tables.match_tables(matched)), [_MATCH]
        ),
        markup.section(
            "Each task",
            laid_out(tables.task_tables(arms))
            + figure("task-curves", plots.learning_figure, by_task(arms) if several else []),
            ["Final success rates, with their 95% intervals."],
        ),
        markup.section(
            "Inside the learners",
            figure("diagnostics", plots.diagnostics_figure, by_metric(arms)),
        ),
        _episode(runs, folder),
        markup.section(
            "Failed members",
            laid_out(tables.failure_tables(arms)),
            ["Their loss turned NaN. They are in no score and no curve."],
        ),
        markup.section(
            "Data",
            [
                markup.links(_SHEETS + ["games.csv"] * bool(games)),
                markup.links(["scores.tex", "scores.md"]),
            ],
            versions(runs),
        ),
    ]
    title = ", ".join(dict.fromkeys(run.folder.resolve().name for run in runs))
    return markup.document(title, body)


def _episode(runs: Sequence[RunResults], folder: Path) -> str:
    for run in runs:
        with suppress(FileNotFoundError, Damaged):
            episode = read_arrays(run.folder / EPISODE)
            figure = _figure(folder, "episode", plots.episode_figure(episode))
            return markup.section(
                "An episode's hint reward", figure, [f"Played by {episode['id']}."]
            )
    return ""


def _figure(folder: Path, name: str, figure: Figure) -> list[str]:
    paths = png, _ = [folder / f"{name}.{kind}" for kind in ("png", "pdf")]
    for path in paths:
        plots.save(figure, path)
    return [markup.image(png, figure.get_figwidth()), markup.links(path.name for path in paths)]


def _census(arms: Sequence[Arm]) -> str:
    statuses = Counter(member.status for arm in arms for member in arm.members)
    return "Members: " + ", ".join(f"{n:,} {status}" for status, n in statuses.most_common()) + "."
