"""Lists of described clips, as JSON Lines or CSV. A clip is an `.npz` file, or only its actions."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from jaxhint.data.text import words
from jaxhint.envs.recording import parse_actions
from jaxhint.errors import InputError
from jaxhint.files import listing, read_text
from jaxhint.places import located
from jaxhint.schema import Record

SUFFIXES = (".jsonl", ".csv")


class Described(NamedTuple):
    place: str  # of its first line, for errors
    clip: Path | tuple[int, ...]
    sentences: tuple[str, ...]


def _actions(value: Any) -> list[int]:
    return parse_actions(" ".join(map(str, value)) if isinstance(value, list) else str(value))


class _Line(Record):
    file: str = ""
    actions: Annotated[tuple[int, ...], BeforeValidator(_actions)] = ()
    sentences: Annotated[tuple[str, ...], Field(min_length=1)]


def is_clip_list(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def read_list(source: Path) -> list[Described]:
    """Of a file, or of a folder's `.jsonl` files. Lines for the same clip are joined."""
    paths = [p for p in listing(source) if p.match("[!.]*.jsonl")] if source.is_dir() else [source]
    found: dict[Path | tuple[int, ...], Described] = {}
    for path in sorted(paths):
        rows = _csv if path.suffix.lower() == ".csv" else _json_lines
        for number, row in rows(path, read_text(path, limit_mb=256)):
            with located(place := f"{path}, line {number}"):
                line = _checked(row)
            clip = line.actions or path.parent / line.file
            before = found.get(clip, Described(place, clip, ()))
            found[clip] = before._replace(sentences=before.sentences + line.sentences)
    if not found:
        raise InputError(f"{source}: lists no clips; expected a .jsonl or .csv file")
    return list(found.values())


def _checked(row: Any) -> _Line:
    if isinstance(row, dict):
        if {"sentence", "sentences"} <= row.keys():
            raise InputError("give either `sentence` or `sentences`")
        row |= {"sentences": [row["sentence"]]} if "sentence" in row else {}
        row = {key: value for key, value in row.items() if key in _Line.model_fields}
    line = _Line.parse(row)
    if bool(line.file) == bool(line.actions):
        raise InputError("give either `file` or `actions`")
    if not all(map(words, line.sentences)):
        raise InputError("a sentence has no words")
    return line


def _json_lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{path}, line {number}: not JSON: {error.msg}") from None


def _csv(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    # Spreadsheets part cells with semicolons where the comma is the decimal mark.
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    try:
        for cells in (cells for cells in reader if any(map(str.strip, cells))):
            named = {i: cell.strip() for i, cell in enumerate(cells) if cell.strip()}
            if not header:
                header = [cell.strip().lower() for cell in cells]
                if "sentence" not in header or len(set(header) - {""}) < len(named):
                    raise csv.Error("the header should name `sentence`, and `file` or `actions`")
            elif max(named) >= len(header):
                raise csv.Error("more cells than the header; quote a sentence that has commas")
            elif any("\n" in cell for cell in named.values()):
                raise csv.Error("a cell runs over several lines; is a quote left open?")
            else:
                yield reader.line_num, {"sentence": ""} | {header[i]: c for i, c in named.items()}
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
