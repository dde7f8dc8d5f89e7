"""`absa download`, against a server of our own: every call names it as the mirror."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from absa.cli import main
from absa.io import download

FILES = {name: f"<sentences>{name}</sentences>".encode() for name in download.SHA256}


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(name := self.path.removeprefix("/raw/"))
            self.send_response(200 if name in server.files else 404)
            self.end_headers()
            self.wfile.write(server.files.get(name, b""))

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = dict(FILES), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path):
    mirror = f"http://127.0.0.1:{server.server_port}/raw"
    command = ["download", "mams", "--mirror", mirror, "--out", str(tmp_path / "mams")]
    return lambda *flags: main([*command, *flags])


@pytest.fixture
def _small(monkeypatch):
    for name, content in FILES.items():
        monkeypatch.setitem(download.SHA256, name, hashlib.sha256(content).hexdigest())


def saved(tmp_path):
    return {path.name: path.read_bytes() for path in tmp_path.glob("mams/*")}


@pytest.mark.usefixtures("_small")
def test_only_missing_files_are_fetched_and_a_changed_one_is_kept(fetch, server, tmp_path, capsys):
    assert (fetch(), fetch()) == (0, 0)
    assert (saved(tmp_path), server.asked) == (FILES, list(FILES))
    (tmp_path / "mams/val.xml").write_bytes(b"my edits")
    assert fetch() == 2
    assert "--overwrite" in capsys.readouterr().err
    assert saved(tmp_path)["val.xml"] == b"my edits"
    assert fetch("--overwrite") == 0
    assert (saved(tmp_path), server.asked[3:]) == (FILES, ["val.xml"])


@pytest.mark.usefixtures("_small")
def test_a_path_cannot_act_on_the_terminal(fetch, tmp_path, capsys):
    assert fetch("--out", str(tmp_path / "\x1b[2J")) == 0
    assert "\\x1b[2J/val.xml: downloaded" in capsys.readouterr().out


@pytest.mark.usefixtures("_small")
@pytest.mark.parametrize(("content", "message"), [(b"<sent", "SHA-256"), (None, "Not Found")])
def test_nothing_is_saved_unless_all_is_right(fetch, server, tmp_path, capsys, content, message):
    server.files = {name: c for name, c in (FILES | {"test.xml": content}).items() if c}
    assert fetch() == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "mams").exists()


@pytest.mark.skipif("ABSA_DATA" not in os.environ, reason="ABSA_DATA is not set")
def test_the_real_files_pass(fetch, server, tmp_path):
    real = Path(os.environ["ABSA_DATA"], "mams-acsa")
    server.files = {name: (real / name).read_bytes() for name in FILES}
    assert fetch() == 0
    assert saved(tmp_path) == server.files
