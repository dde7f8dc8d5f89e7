"""Where Windows differs: files in use, pipes and code pages. Every system runs these."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from absa import InputError
from absa.io import folder

ROOT = Path(__file__).parents[2]


@pytest.fixture
def hold(monkeypatch):
    """`hold(path)` opens a file as another program would, so that it cannot be replaced."""
    files, replace = [], Path.replace

    def replace_as_windows_does(path, target):
        if any(file.name == str(target) and not file.closed for file in files):
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        return replace(path, target)

    def hold(path):
        files.append(open(str(path), "a"))  # noqa: SIM115
        return files[-1]

    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", replace_as_windows_does)
    yield hold
    for file in files:
        file.close()


def test_a_file_that_is_held_for_a_moment_is_still_replaced(tmp_path, hold):
    scanner = hold(tmp_path / "out.csv")
    with folder.writing(tmp_path / "out.csv", overwrite=True) as file:
        file.write(b"new")
        threading.Timer(0.05, scanner.close).start()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "new"}


def test_a_file_that_stays_open_is_named_and_nothing_is_lost(tmp_path, hold, monkeypatch):
    monkeypatch.setattr(folder, "_PAUSES", [0])
    (out := tmp_path / "out.csv").write_text("old")
    hold(out)
    message = r"out\.csv is open in another program.*is in .*out\.csv\.partial"
    with pytest.raises(InputError, match=message), folder.writing(out, overwrite=True) as file:
        file.write(b"new")
    assert (out.read_text(), Path(f"{out}.partial").read_text()) == ("old", "new")


def test_a_failure_before_any_output_leaves_nothing(tmp_path):
    with suppress(InputError), folder.writing(tmp_path / "new" / "out.csv", overwrite=False):
        raise InputError("bad input")
    assert not list(tmp_path.iterdir())


def test_a_command_ends_quietly_when_its_reader_has_gone():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [sys.executable, "-m", "absa", "models"]
        result = subprocess.run(command, cwd=ROOT, stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


def test_redirected_text_keeps_its_script(tmp_path):
    (path := tmp_path / "отзывы 好.csv").write_text("text,category,label\nOk,еда,pos\n", "utf-8")
    command = [sys.executable, "-m", "absa", "stats", str(path)]
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True)
    assert "еда" in result.stdout.decode()
