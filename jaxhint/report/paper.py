"""Tables to paste into a paper: LaTeX with booktabs, and Markdown."""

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
_WIDE = 40  # characters, past which a column of words is wrapped


def latex(tables: Sequence[Table]) -> str:
    return "\n".join(["% Needs \\usepackage{booktabs}", *map(_tabular, tables)])


def _tabular(table: Table) -> str:
    def row(cells: Sequence[str]) -> str:
        texts = [printable(cell).translate(str.maketrans(_LATEX)) for cell in cells]
        for i, words in enumerate(table.words):
            texts[i] = texts[i] if words else re.sub(r"-\{}(?=\d)", "$-$", texts[i])
        return " & ".join(texts) + r" \\"

    columns = "".join(
        "r" if not words else "l" if max(map(len, cells)) <= _WIDE else r"p{0.3\linewidth}"
        for words, cells in zip(table.words, zip(*table.rows, strict=True), strict=True)
    )
    head = rf"\begin{{tabular}}{{{columns}}}", r"\toprule", row(table.header), r"\midrule"
    return "\n".join([*head, *map(row, table.rows), r"\bottomrule", r"\end{tabular}", ""])


def markdown(tables: Sequence[Table]) -> str:
    def row(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"[\\`*_<>[\]|&$~]", r"\\\g<0>", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "\n".join(
        "".join(map(row, [table.header, ["---" + ":" * (not w) for w in table.words], *table.rows]))
        for table in tables
    )
