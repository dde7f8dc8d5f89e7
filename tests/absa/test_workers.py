"""Work that is shared among processes or threads."""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import closing
from itertools import count, islice
from multiprocessing.connection import Connection
from pathlib import Path
from threading import get_ident

import pytest
import torch

from absa import InputError
from absa.distributed import workers
from absa.distributed.workers import overlapped

forking = pytest.mark.skipif(not workers._FORKS, reason="only Linux forks")


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 2
    assert not multiprocessing.active_children()


def place(job):
    """The sum is large enough for OpenMP, whose threads a forked process lacks."""
    assert torch.ones(1 << 17).sum() == 1 << 17
    return job, os.getpid(), get_ident(), torch.get_num_threads()


@forking
def test_later_jobs_run_in_other_processes_and_an_endless_stream_can_be_left():
    with closing(overlapped(place, count())) as results:
        jobs, processes, _, threads = zip(*islice(results, 20), strict=True)
    assert jobs == tuple(range(20))
    assert processes[0] == os.getpid() not in processes[1:]
    assert threads == (2, *[1] * 19)


def test_threads_stand_in_where_no_process_can_be_made(monkeypatch):
    def refuse():
        raise OSError("Cannot allocate memory")

    monkeypatch.setattr(os, "fork", refuse, raising=False)
    jobs, processes, threads, _ = zip(*overlapped(place, range(9)), strict=True)
    assert (jobs, set(processes)) == (tuple(range(9)), {os.getpid()})
    assert get_ident() not in threads[1:]


def test_a_refusal_comes_in_its_turn_and_in_its_own_words():
    def work(job):
        if job == 5:
            raise InputError("five is too many")
        return job

    results = overlapped(work, count())
    assert list(islice(results, 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(InputError) as refusal:
        next(results)
    assert str(refusal.value) == "five is too many"


@forking
@pytest.mark.parametrize("midway", [False, True])
def test_a_killed_process_loses_no_job(midway, monkeypatch):
    parent, send = os.getpid(), Connection._send

    def dying(self, data):
        if os.getpid() == parent:
            return send(self, data)
        send(self, data[: len(data) // 2 * midway])
        signal.raise_signal(signal.SIGKILL)

    monkeypatch.setattr(Connection, "_send", dying)
    assert list(overlapped(str, range(20))) == list(map(str, range(20)))


@forking
def test_ctrl_c_is_left_to_the_parent():
    _, handler = overlapped(signal.getsignal, [signal.SIGINT] * 2)
    assert handler == signal.SIG_IGN


@forking
def test_no_process_outlives_a_parent_that_is_killed():
    """One that did would hold the pipe open."""
    code = """if True:
        import signal, torch
        from absa.distributed.workers import overlapped
        torch.set_num_threads(3)
        for job in overlapped(abs, range(99)):
            if job == 9:
                signal.raise_signal(signal.SIGKILL)"""
    root = Path(__file__).parents[2]
    ended = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, timeout=600)
    assert (ended.returncode, ended.stderr) == (-signal.SIGKILL, b"")
