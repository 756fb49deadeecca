"""Downloading the public LEARN and SSI files.

rl-learn has the MIT licence. The other two sources state none, so none of the data is shipped.
"""

import hashlib
import http.client
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

from jaxhint import files
from jaxhint.data import learn
from jaxhint.errors import InputError
from jaxhint.places import located

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30

_LEARN = "prasoongoyal/rl-learn/f089410940dd6d65c375126d6caa77f91cfd7bd6"
_SSI = "tsujuifu/code_ssi/3348c562cffff51e0b5eaf4aae0116c71efd0c5f"
# A third party's copy of the annotations, which otherwise come only with every frame of play.
_ANNOTATIONS = "Sino-Huang/Brittleness_of_LRS/d114ad3616674e0d35f9dc9f0a94dfca89b98025"

_SNAPSHOT_CHECKSUMS = {
    "1-2": "9af0bf890fd41b07ba8926b4664dc8fd2bc4c437b0f06033e28e701e3e7a96ac",
    "3": "6be34cfe81eb556695114c184f9b35a6bf86983c098fd0224edf8e789bfeac68",
    "4-5": "6ef778ade6282d465eb42f9cc032abfd785b6df11b16ac360e735082e4360736",
    "6": "9a3a0247aaea389de097b2672b7f9b836d12aefe477c8267c27e203fcc365105",
    "7-8": "5954fe62aa943448fc151905d605e9160d44bf4e7e8b81305dce04b8a3d10a0e",
    "9": "f5b70ddac37dbb2ff3d1c17658734dd80603e677dfa3448ae51b4e1a0529561e",
    "10": "fe3f43cd3b87dc44bf741e9049cd2b403c3a03eb8811dbb215a50d40bb073015",
    "11-12": "03e7ddffc0fd9a509120002c223d4cefb37130e803e5c402b8a753572bc1a27c",
    "13": "98079630b5358c11d5932f7eae99256b6ddb9f2510269749831c2928236fb189",
    "14": "cb78f13b09f8ad517e5f28553b03d676434ea7046ec6a3fb3ac7d00f76d3d2ea",
    "15": "0484779e85aa9601e354a8976b8cda1ccb50d8906d56ca078392fa311c6f17b4",
}


class Source(NamedTuple):
    path: str  # on HOST: repository, commit and file
    sha256: str


SOURCES = {
    learn.ACTION_LABELS: Source(
        f"{_LEARN}/data/action_labels.txt",
        "415b5234f20d5a3923627bfded77af8dc694d6e2384e0fff9d22382060bf678b",
    ),
    learn.ANNOTATIONS: Source(
        f"{_ANNOTATIONS}/data/video-clip-annotations.txt",
        "429078bcc2481dc6ad771c05d225f16fd9d099cfa26193fe4187d4f05d9d38d8",
    ),
    learn.SSI_PAIRS: Source(
        f"{_SSI}/data/ssi.pkl",
        "cb6336a34bb166bfd7a5d029d9c1476ea74b198f4a14ff8fe5c6f81fe8ab15fa",
    ),
    learn.TASK_HINTS: Source(
        f"{_SSI}/data/test_lang_data.pkl",
        "e9fee0a4ea282913e0f40b9b1c5277a8d5b029a6c83415c8334104d4fdf4c876",
    ),
} | {
    name: Source(f"{_LEARN}/rl/{name}", _SNAPSHOT_CHECKSUMS[start])
    for start, name in learn.SNAPSHOTS.items()
}


def fetch_learn(destination: Path | None = None) -> Path:
    """Download the files that are missing or damaged, and return their folder.

    A file appears only once its checksum matches, so a failed fetch can simply be run again.
    """
    folder = destination or files.cache_dir() / "learn"
    for name, source in SOURCES.items():
        path = folder / name
        if path.is_file() and files.checksum(path) == source.sha256:
            continue
        if destination and path.exists():  # it may be the user's own work
            raise InputError(f"{path}: differs from the public file; move it away to fetch that")
        url = f"{HOST}/{source.path}"
        with located(f"cannot fetch {url}"):
            content = _download(url)
            if (found := hashlib.sha256(content).hexdigest()) != source.sha256:
                raise InputError(f"its checksum is {found}, not {source.sha256}")
        try:
            with files.atomic(path) as scratch:
                scratch.write_bytes(content)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
    return folder


def is_public(folder: Path, name: str) -> bool:
    """Whether one of the files is exactly the published one."""
    return files.checksum(learn.find(folder, name)) == SOURCES[name].sha256


def _download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read(learn.MAX_FILE_MB * files.MEGABYTE)
            promised = response.headers.get("Content-Length", "")
    except urllib.error.HTTPError as error:
        error.close()
        raise InputError(f"HTTP {error.code} {error.reason}") from None
    except (OSError, http.client.HTTPException) as error:
        raise InputError(str(getattr(error, "reason", error))) from None
    if promised.isdecimal() and len(content) < int(promised):
        raise InputError(f"the connection was cut after {len(content)} of {promised} bytes")
    return content
