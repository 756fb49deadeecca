"""The numbers behind a report, as CSV."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxhint.files import atomic
from jaxhint.report.arms import Arm, pair
from jaxhint.report.baseline import Match
from jaxhint.report.games import Aggregate, human_normalised
from jaxhint.report.published import published
from jaxhint.report.statistics import Estimate
from jaxhint.report.text import printable

Row = dict[str, Any]


def sheets(arms: Sequence[Arm], matches: Mapping[Arm, Match]) -> dict[str, Iterator[Row]]:
    return {
        "members": rows_of(arms, _members),
        "aggregates": rows_of(arms, lambda arm: _aggregates(arm, matches.get(arm))),
        "curves": rows_of(arms, _curves),
    }


def rows_of(arms: Sequence[Arm], rows: Callable[[Arm], Iterable[Row]]) -> Iterator[Row]:
    keys = dict.fromkeys(key for arm in arms for key in arm.settings if key != "steps")
    for arm in arms:
        names = {"game": arm.game, "arm": arm.label, "method": arm.method}
        names |= {key: arm.settings.get(key) for key in keys}  # type: ignore[misc]
        yield from (names | row for row in rows(arm))


def write_spreadsheets(
    arms: Sequence[Arm], matches: Mapping[Arm, Match], games: Sequence[Aggregate], folder: Path
) -> None:
    for name, rows in sheets(arms, matches).items():
        _write(folder / f"{name}.csv", list(rows))
    if games:
        _write(folder / "games.csv", list(map(_across_games, games)))


def _across_games(one: Aggregate) -> Row:
    row = {
        "arm": one.label,
        "games": len(one.scores),
        "baseline": one.baseline and one.baseline.label,
    }
    for name, estimate in one.measures.items():
        row |= _estimate(name.lower().replace(" ", "_"), estimate)
    return row


def _members(arm: Arm) -> Iterator[Row]:
    for member in arm.members:
        yield {
            "id": member.id,
            "task": member.task,
            "hint": pair(member)[1],
            "source": member.source,
            "seed": member.seed,
            "status": member.status,
            "steps": member.steps,
            "episodes": member.total("episodes"),
            "successes": member.total("successes") if arm.has_goal else None,
            "success_rate": member.success_rate,
            "mean_return": member.mean_return,
            "human_normalised": human_normalised(arm.game, member.mean_return),
        }


def _aggregates(arm: Arm, match: Match | None) -> Iterator[Row]:
    paper = published(arm)
    yield {
        "task": None,
        **_scores(arm),
        "baseline": match and match.baseline.label,
        "steps_to_match": match and match.steps,
        "speed_up": match and match.speed_up,
        **_estimate("difference", match.final.estimate if match else None),
        "paired": match and match.final.paired,
        "published": paper and paper.score,
    }
    for task, part in arm.by_task.items():
        yield {"task": task, **_scores(part)}


def _scores(arm: Arm) -> Row:
    return {
        **{status: len(members) for status, members in arm.by_status.items()},
        **_estimate("mean", arm.mean),
        **_estimate("iqm", arm.iqm),
        "training_successes": arm.training if arm.has_goal else None,
        "training_return": None if arm.has_goal else arm.training,
    }


def _estimate(name: str, estimate: Estimate | None) -> Row:
    low, high = (estimate and estimate.interval) or (None, None)
    return {name: estimate and estimate.value, f"{name}_low": low, f"{name}_high": high}


def _curves(arm: Arm) -> Iterator[Row]:
    for task, part in {None: arm, **arm.by_task}.items():
        for metric, curve in (arm.metric, part.learning), ("successes", part.accumulated):
            if curve is None:
                continue
            columns = {name: column.tolist() for name, column in vars(curve).items()}
            for values in zip(*columns.values(), strict=True):
                yield {"task": task, "metric": metric, **dict(zip(columns, values, strict=True))}


def _write(path: Path, rows: Sequence[Row]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]) if rows else [])
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        text = printable(value)
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    if isinstance(value, float):
        return None if math.isnan(value) else f"{value:.10g}"
    return value
