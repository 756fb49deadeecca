"""Tables to paste into a paper: LaTeX with booktabs, and Markdown."""

import itertools
import re
from collections.abc import Sequence

from jaxhint.report.tables import Table
from jaxhint.report.text import printable

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "×": r"$\times$",
    # After a row's end these two would be read as its options, and the last two make ligatures.
    "[": "{[}",
    "*": "{*}",
    "-": "-{}",
    "`": r"\`{}",
}
_WIDE = 28  # characters, past which a column of words is wrapped


def latex(tables: Sequence[Table]) -> str:
    return "\n".join(
        [
            "% Needs \\usepackage{booktabs}. Brackets are 95% intervals.",
            *map(_tabular, tables),
        ]
    )


def _tabular(table: Table) -> str:
    wraps = [
        words and max(map(len, cells)) > _WIDE
        for words, cells in zip(table.words, zip(*table.rows, strict=True), strict=True)
    ]

    def cell(column: int, text: str) -> str:
        text = printable(text).translate(str.maketrans(_LATEX))
        if not table.words[column]:
            return re.sub(r"-\{}(?=\d)", "$-$", text)
        # In the last column, it would take over the \\ that ends the row.
        return r"\raggedright " * (wraps[column] and column + 1 < len(wraps)) + text

    def row(cells: Sequence[str]) -> str:
        return " & ".join(itertools.starmap(cell, enumerate(cells))) + r" \\"

    wrapped = rf"p{{{0.3 / max(sum(wraps), 1):.2f}\linewidth}}"
    columns = "".join(
        wrapped if wrap else "l" if words else "r"
        for words, wrap in zip(table.words, wraps, strict=True)
    )
    header = row([name.removesuffix(" [95%]") for name in table.header])
    head = rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", header, r"\midrule"
    body = ("\n\\addlinespace\n" if any(wraps) else "\n").join(map(row, table.rows))
    return "\n".join([*head, body, r"\bottomrule", r"\end{tabular}", ""])


def markdown(tables: Sequence[Table]) -> str:
    def row(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"[\\`*_<>[\]|&$~]", r"\\\g<0>", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "\n".join(
        "".join(map(row, [table.header, ["---" + ":" * (not w) for w in table.words], *table.rows]))
        for table in tables
    )
