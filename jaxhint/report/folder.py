"""Putting a report in a folder that may hold other files. Its page lists its own."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from jaxhint.errors import InputError
from jaxhint.files import atomic, checksum, listing

PAGE = "index.html"
_RECORD = re.compile(rb"<!-- jaxhint report: (\{.*?\}) -->")
# A page from release 0.1.0 has no record, and only links to its files.
_UNRECORDED = b'<p><a href="members.csv">members.csv</a> \xc2\xb7 <a href="aggregates.csv">'
_LINK = re.compile(rb'<a href="([a-z-]+\.(?:csv|png|pdf|tex|md))">')


def publish(page: str, files: Path, target: Path) -> Path:
    """Copy `files` to `target`, in place of an earlier report's and of nothing else."""
    new = {path.name: checksum(path) for path in listing(files)}
    present = {path.name: path for path in listing(target)}
    recorded = _recorded(present[PAGE]) if PAGE in present else {}

    def is_ours(name: str) -> bool:
        if name not in recorded or not present[name].is_file():
            return False
        return recorded[name] in (None, checksum(present[name]))

    for name in (PAGE, *new):
        if name in present and not is_ours(name):
            raise InputError(
                f"{present[name]}: jaxhint did not write this, or it has been edited;"
                " move it, or choose another --out"
            )
    stale = [path for name, path in present.items() if name not in (PAGE, *new) and is_ours(name)]
    # The page first, and owning whatever is there: a report that is cut short can be run again.
    _write_page(page, dict.fromkeys([*new, *(path.name for path in stale)]), target)
    for name in new:
        with atomic(target / name) as scratch:
            shutil.copyfile(files / name, scratch)
    for path in stale:
        path.unlink()  # it would pass for this report's
    _write_page(page, new, target)
    return target / PAGE


def _write_page(page: str, record: Mapping[str, str | None], target: Path) -> None:
    with atomic(target / PAGE) as scratch:
        scratch.write_text(f"{page}<!-- jaxhint report: {json.dumps(record)} -->\n", "utf-8")


def _recorded(page: Path) -> dict[str, str | None]:
    """The files that a page owns, itself among them, each with its checksum if that is known."""
    content = page.read_bytes() if page.is_file() else b""
    if record := _RECORD.search(content):
        return {PAGE: None, **json.loads(record[1])}
    links = _LINK.findall(content) if _UNRECORDED in content else []
    return dict.fromkeys([PAGE, *map(bytes.decode, links)] if links else [])
