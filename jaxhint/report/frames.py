"""Results as tidy pandas DataFrames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxhint.report.arms import Arm, gather, pair
from jaxhint.report.spreadsheets import Row, rows_of, sheets
from jaxhint.sweep.results import read_runs

Folders = Sequence[str | Path] | str | Path


def load_results(folders: Folders) -> Any:
    """A row for each member, as in `members.csv`."""
    import pandas as pd

    return pd.DataFrame(sheets(gather(read_runs(folders)), {})["members"])


def load_curves(folders: Folders) -> Any:
    """A row for each member and step that it logged, and a column for each metric."""
    import pandas as pd

    def members(arm: Arm) -> Iterator[Row]:
        for member in filter(lambda member: member.curve, arm.members):
            task, hint = pair(member)
            yield {"id": member.id, "task": task, "hint": hint, "seed": member.seed, **member.curve}

    parts = list(map(pd.DataFrame, rows_of(gather(read_runs(folders)), members)))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
