"""HTML. Every piece of text passes through `_element`, which escapes it."""

import base64
import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxhint.report.tables import Table
from jaxhint.report.text import printable


def document(title: str, body: Iterable[str]) -> str:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    parts = head, _element("title", title), f"<style>{style}</style>", _element("h1", title)
    return "\n".join([*parts, *body, "</html>\n"])


def section(title: str, content: Sequence[str], notes: Iterable[str] = ()) -> str:
    """Nothing, if there is no content."""
    parts = _element("h2", title), *map(paragraph, notes), *content
    return "\n".join(parts) if content else ""


def paragraph(text: str) -> str:
    return _element("p", text)


def table(content: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = [' class="name"' * words for words in content.words]
        return f"<tr>{''.join(map(_element, [tag] * len(cells), cells, kinds))}</tr>"

    head, body = row("th", content.header), "\n".join(row("td", cells) for cells in content.rows)
    return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def image(png: Path, inches: float) -> str:
    """The picture itself, so that the page can be sent alone."""
    source = "data:image/png;base64," + base64.b64encode(png.read_bytes()).decode()
    return f'<img alt="{png.stem}" width="{round(110 * inches)}" src="{source}">'


def links(names: Iterable[str]) -> str:
    return "<p>" + " · ".join(_element("a", name, f' href="{name}"') for name in names) + "</p>"


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{html.escape(printable(text))}</{tag}>"
