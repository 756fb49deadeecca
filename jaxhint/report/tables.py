"""The tables, as cells of text that the terminal and the page each lay out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxhint.report.arms import Arm, group_by, pair
from jaxhint.report.baseline import Match
from jaxhint.report.games import Aggregate, human_normalised
from jaxhint.report.published import Published, published
from jaxhint.report.text import ABSENT, number, score

Record = dict[str, str]

_DIFFERENCES = "differs from the released code (its value)"
_WORDS = {
    "game",
    "arm",
    "baseline",
    "task",
    "hint",
    "member",
    "measure",
    "source",
    "in training",
    _DIFFERENCES,
}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def words(self) -> list[bool]:
        """For each column, whether it holds words, which align left."""
        return [key in _WORDS for key in self.header]


def score_tables(arms: Sequence[Arm], iqm: bool = False) -> list[Table]:
    return _tables(_scores(arm, iqm) for arm in arms)


def comparison_tables(arms: Sequence[Arm], matches: Mapping[Arm, Match]) -> list[Table]:
    """Each arm's score, and its difference from its baseline's."""
    # A baseline is named unless it is the only one, or has its arm's own settings.
    several = len({match.baseline.label for match in matches.values()}) > 1 and not (
        len({match.baseline.method for match in matches.values()}) == 1
        and all(m.baseline.settings.items() <= arm.settings.items() for arm, m in matches.items())
    )
    bases = {match.baseline for match in matches.values()}

    def record(arm: Arm) -> Record:
        match, unit = matches.get(arm), ", points" * arm.has_goal
        gain = score(match.final.estimate, arm.has_goal, signed=True) if match else ""
        return {
            **_names(arm),
            "runs": str(len(arm.finished)),
            f"{arm.scored_by} [95%]": score(arm.mean, arm.has_goal),
            f"difference{unit} [95%]": "baseline" if arm in bases else gain,
            "baseline": match.baseline.label if match and several else "",
        }

    return _tables(map(record, arms))


def game_tables(aggregates: Sequence[Aggregate]) -> list[Table]:
    return _tables(
        {
            "arm": one.label,
            "games": str(len(one.scores)),
            **{k: score(v, False, digits=3) if v else "" for k, v in one.measures.items()},
            "baseline": one.baseline.label if one.baseline else "",
        }
        for one in aggregates
    )


def footnotes(arms: Sequence[Arm]) -> list[str]:
    notes = []
    if any(arm.mean.across_tasks for arm in arms if arm.mean):
        notes.append("* A task and hint has only one run, so tasks were resampled as well.")
    if any(_shares_one_pretraining(arm) for arm in arms):
        notes.append("All of an arm's runs share one SSI, whose luck its interval cannot show.")
    if any(len(arm.finished) < len(arm.members) for arm in arms):
        notes.append("Failed and unfinished members are in none of the scores.")
    covered = [set(map(pair, arm.finished)) for arm in arms if arm.on_tasks and arm.mean]
    tasks = {frozenset(task for task, _ in pairs) for pairs in covered}
    hints = {frozenset(pairs) for pairs in covered if any(hint for _, hint in pairs)}
    if len(tasks) > 1 or (len(hints) > 1 and not _by_hint(arms)):
        notes.append("The arms' scores do not all cover the same tasks and hints.")
    if pooled := dict.fromkeys(key for arm in arms for key in arm.pooled):
        notes.append(f"Arms are averaged over {', '.join(pooled)}.")
    return notes


def _by_hint(arms: Sequence[Arm]) -> bool:
    return any("hint" in arm.settings for arm in arms)


def _shares_one_pretraining(arm: Arm) -> bool:
    seeds = [member.seed for member in arm.finished if member.pretrained_by_seed]
    return len(seeds) > 1 and len(set(seeds)) == 1


def match_tables(matches: Mapping[Arm, Match]) -> list[Table]:
    return _tables(_match(arm, match) for arm, match in matches.items() if match.level is not None)


def published_tables(arms: Sequence[Arm], matches: Mapping[Arm, Match]) -> list[Table]:
    """Our figures beside the papers', and then how our settings differ."""
    papers = {arm: paper for arm in arms if (paper := published(arm))}
    figures = [row for arm in papers for row in _beside(arm, papers[arm], matches.get(arm))]
    differences = [
        _names(arm) | {_DIFFERENCES: ", ".join(paper.differences)}
        for arm, paper in papers.items()
        if paper.differences
    ]
    return _tables(figures + differences)


def task_tables(arms: Sequence[Arm]) -> list[Table]:
    """A column for each arm; a row for each task, and in a second table for each hint."""
    arms = [arm for arm in arms if arm.on_tasks]
    pairs = dict.fromkeys(pair(member) for arm in arms for member in arm.members)
    tasks = dict.fromkeys(task for task, _ in pairs)
    pairs = {(task, hint): None for task, hint in pairs if hint and not _by_hint(arms)}
    hinted = {arm: arm.split(pair) for arm in arms}
    by_task = [
        {"task": task or ""} | {arm.label: _cell(arm.by_task.get(task)) for arm in arms}
        for task in tasks
    ]
    by_hint = [
        {"task": task or "", "hint": hint or ""}
        | {
            arm.label: _cell(hinted[arm].get((task, hint), hinted[arm].get((task, None))))
            for arm in arms
        }
        for task, hint in pairs
    ]
    return (_tables(by_task) if len(pairs) != len(tasks) else []) + _tables(by_hint)


def failure_tables(arms: Sequence[Arm]) -> list[Table]:
    return _tables(
        {
            **_names(arm),
            "task": member.task or "",
            "hint": member.hint or "",
            "member": member.id,
            "failed by step": f"{member.curve['step'][~np.isfinite(member.curve['loss'])][0]:,}",
        }
        for arm in arms
        for member in arm.by_status["failed"]
    )


def _tables(records: Iterable[Record]) -> list[Table]:
    """Records with the same keys share a table, which drops the columns that are all empty."""
    tables = []
    for keys, alike in group_by(records, tuple).items():
        header = [key for key in keys if any(record[key] for record in alike)]
        tables.append(Table(header, [[row[key] or ABSENT for key in header] for row in alike]))
    return tables


def _names(arm: Arm) -> Record:
    return {"game": arm.game or "", "arm": arm.label}


def _missing(arm: Arm) -> dict[str, int]:
    return {status: len(arm.by_status[status]) for status in ("failed", "unfinished")}


def _scores(arm: Arm, iqm: bool) -> Record:
    training = "successes" if arm.has_goal else "return"
    normalised = human_normalised(arm.game, arm.mean.value if arm.mean else None)
    return {
        **_names(arm),
        "runs": str(len(arm.finished)),
        f"final {arm.scored_by} [95%]": score(arm.mean, arm.has_goal),
        "IQM [95%]": score(arm.iqm, arm.has_goal) if iqm else "",
        "human-normalised": f"{normalised:.3f}" if iqm and normalised is not None else "",
        f"training {training}": number(arm.training) if arm.plays else "",
        **{status: str(count or "") for status, count in _missing(arm).items()},
    }


def _cell(arm: Arm | None) -> str:
    if arm is None:
        return ""
    missing = [f"({count} {status})" for status, count in _missing(arm).items() if count]
    return " ".join([score(arm.mean, rate=True), *missing])


def _match(arm: Arm, match: Match) -> Record:
    verdict = {1: "ahead", 0: "no clear difference", -1: "behind"}[match.lead]
    return {
        **_names(arm),
        "baseline": match.baseline.label,
        f"baseline's {'successes' if arm.has_goal else 'last return'}": number(match.level),
        "in training": verdict,
        "steps to match": _steps(match) if match.speed_up else "",
        "speed-up": f"{match.speed_up:.2f}×" if match.speed_up else "",
    }


def _steps(match: Match) -> str:
    return f"{match.steps:,.0f}" if match.steps else "not reached"


def _beside(arm: Arm, paper: Published, match: Match | None) -> Iterator[Record]:
    their_score = f"{paper.score:.2%}" if arm.has_goal else number(paper.score)
    figures = {f"final {arm.scored_by}": (score(arm.mean, arm.has_goal), their_score)}
    if paper.successes:
        figures["training successes"] = number(arm.training), number(paper.successes)
    against_extlang = match and match.baseline.method == "extlang" and published(match.baseline)
    if paper.steps_to_match and match and against_extlang:
        figures["steps to match extlang"] = _steps(match), f"{paper.steps_to_match:,}"
    for measure, (ours, theirs) in figures.items():
        yield _names(arm) | {
            "measure": measure,
            "ours": ours,
            "published": theirs,
            "source": paper.source,
        }
