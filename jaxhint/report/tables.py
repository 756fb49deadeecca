"""The tables, as cells of text that the terminal and the page each lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jaxhint.report.arms import Arm, group_by
from jaxhint.report.text import ABSENT, number, score

STAR = "* A task has only one run, so tasks were resampled as well as seeds."


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1  # leading columns that hold words, and align left

    @classmethod
    def of(cls, records: Sequence[Mapping[str, str]], names: Sequence[str]) -> "Table":
        """A row for each record, without the columns that are empty throughout."""
        header = [key for key in records[0] if any(record[key] for record in records)]
        rows = [[record[key] or ABSENT for key in header] for record in records]
        return cls(header, rows, len(set(names) & set(header)))


def score_tables(arms: Sequence[Arm], iqm: bool = False) -> list[Table]:
    """A row for each arm. Tasks and games are scored differently, so each has a table."""
    return [
        Table.of([_scores(arm, iqm) for arm in alike], names=["game", "arm"])
        for alike in group_by(arms, lambda arm: arm.on_tasks).values()
    ]


def footnotes(arms: Sequence[Arm]) -> list[str]:
    notes = [STAR] * any(arm.mean.across_tasks for arm in arms if arm.mean)
    if any(len(arm.finished) < len(arm.members) for arm in arms):
        notes.append("Failed and unfinished members are in none of the scores.")
    return notes


def _scores(arm: Arm, iqm: bool) -> dict[str, str]:
    final, training = ("success rate", "successes") if arm.on_tasks else ("return", "return")
    return {
        "game": arm.game or "",
        "arm": arm.label,
        "runs": str(len(arm.finished)),
        f"final {final} [95%]": score(arm.mean, arm.on_tasks),
        "IQM [95%]": score(arm.iqm, arm.on_tasks) if iqm else "",
        f"training {training}": number(arm.training) if arm.plays else "",
        **{status: str(len(arm.by_status[status]) or "") for status in ("failed", "unfinished")},
    }
