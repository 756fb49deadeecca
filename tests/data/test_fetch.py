import hashlib
import http.server
import threading

import pytest

from jaxhint.data import fetch, learn
from jaxhint.errors import InputError

STAND_INS = {"first.txt": b"one" * 100, "nested/second.txt": b"two" * 100}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/")
        self.server.requests.append(path)
        if path not in self.server.files:
            self.send_error(404)
            return
        content = self.server.files[path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:10] if path == self.server.cut else content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut = {}, [], None
        monkeypatch.setattr(fetch, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def stand_ins(server, monkeypatch):
    server.files = dict(STAND_INS)
    sources = {n: fetch.Source(n, hashlib.sha256(c).hexdigest()) for n, c in STAND_INS.items()}
    monkeypatch.setattr(fetch, "SOURCES", sources)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_the_public_files_match_their_pinned_checksums(server, learn_data, tmp_path):
    server.files = {s.path: (learn_data / name).read_bytes() for name, s in fetch.SOURCES.items()}
    assert fetch.fetch_learn(tmp_path) == tmp_path
    assert len(server.requests) == 15
    assert learn.checksums(tmp_path) == {name: s.sha256 for name, s in fetch.SOURCES.items()}


def test_only_missing_or_damaged_files_are_fetched(server, stand_ins, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXHINT_CACHE", str(tmp_path))
    folder = fetch.fetch_learn()
    assert folder == tmp_path.resolve() / "learn"
    (folder / "first.txt").write_text("damaged")
    fetch.fetch_learn()
    assert server.requests == [*STAND_INS, "first.txt"]
    assert contents(folder) == STAND_INS


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda server, name: setattr(server, "cut", name), "cut after 10 of 300 bytes"),
        (lambda server, name: server.files.pop(name), "HTTP 404"),
        (lambda server, name: server.files.update({name: b"other"}), "its checksum is"),
    ],
)
def test_a_failure_leaves_no_partial_file(server, stand_ins, tmp_path, fault, message):
    fault(server, "nested/second.txt")
    with pytest.raises(InputError, match=f"cannot fetch .*second.txt: .*{message}"):
        fetch.fetch_learn(tmp_path)
    assert contents(tmp_path) == {"first.txt": STAND_INS["first.txt"]}
    server.files, server.cut = STAND_INS, None
    assert contents(fetch.fetch_learn(tmp_path)) == STAND_INS


def test_an_unwritable_destination_is_named(stand_ins, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write .*first\.txt"):
        fetch.fetch_learn(tmp_path / "file")


def test_a_users_own_file_is_not_overwritten(stand_ins, tmp_path):
    (tmp_path / "first.txt").write_text("my own annotations")
    with pytest.raises(InputError, match=r"first\.txt: differs from the public file"):
        fetch.fetch_learn(tmp_path)
    assert contents(tmp_path) == {"first.txt": b"my own annotations"}
