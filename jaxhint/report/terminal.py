"""The results as plain text."""

from collections.abc import Sequence

from jaxhint.report.arms import gather
from jaxhint.report.provenance import provenance
from jaxhint.report.tables import Table, footnotes, score_tables
from jaxhint.report.text import printable
from jaxhint.sweep.results import RunResults


def results_table(runs: Sequence[RunResults]) -> str:
    """A row for each arm, then where the tasks and models came from."""
    arms = gather(runs)
    notes = "\n".join(map(printable, footnotes(arms) + provenance(runs)))
    return "\n\n".join([*map(_lay_out, score_tables(arms)), notes]).rstrip()


def _lay_out(table: Table) -> str:
    header, *rows = ([printable(cell) for cell in row] for row in (table.header, *table.rows))
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if words else cell.rjust(width)
            for cell, width, words in zip(row, widths, table.words, strict=True)
        )
        for row in (header, ["-" * width for width in widths], *rows)
    )
