import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import absa
from absa.cli import main
from absa.training import checkpoint
from absa.training.checkpoint import Checkpoint
from absa.training.steps import Steps
from tests.absa import toy

ROOT = Path(__file__).parents[2]
PSS = {"pss": "as", "rounds": 3, "round_epochs": 2}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_xml(Path("train.xml"), toy.sentences(20))


def command(*more, out="run"):
    settings = toy.flags(toy.small("mn", epochs=3, dropout=0.3, **PSS))
    return ["train", "--model", "mn", "--train", "train.xml", "--out", out, *settings, *more]


def interrupt(patch, owner, name, call):
    """Press Ctrl-C just as `owner.name` is called for the `call`th time."""
    original, calls = getattr(owner, name), iter(range(1, call))

    def interrupted(*given, **keywords):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return original(*given, **keywords)

    patch.setattr(owner, name, interrupted)


@pytest.fixture
def unfinished(monkeypatch):
    with monkeypatch.context() as patch:
        interrupt(patch, Steps, "run", 5)
        assert main(command()) == 130


def outcome(classifier):
    report = classifier.report
    history = [entry | {"seconds": 0} for entry in report.metrics["history"]]
    weights = {name: value.tolist() for name, value in classifier.module.state_dict().items()}
    return weights, history, report.metrics["best_epoch"], report.mined


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("m-can-2ro", {"optimizer": "adagrad", "epochs": 12, "warmup": 2, "patience": 2}),
        ("mn", PSS),
        ("mn", PSS | {"restart": True, "rounds": 2}),
        ("tnet-att", {"pss": "kt", "rounds": 1}),
    ],
)
def test_a_run_stopped_in_every_epoch_ends_as_an_unbroken_one(monkeypatch, model, changes):
    settings = {"dropout": 0.3, "size": 8, "count": 20, "batch_size": 8} | changes
    unbroken, resumed, attempts = toy.train(model, **settings), None, 0
    while resumed is None:
        attempts += 1
        with monkeypatch.context() as patch:
            interrupt(patch, Checkpoint, "save", 2)  # so each attempt keeps one epoch and loses one
            try:
                resumed = toy.train(model, checkpoint="kept", **settings)
            except KeyboardInterrupt:
                assert attempts < 50
    assert outcome(resumed) == outcome(unbroken)
    assert attempts == len(unbroken.report.metrics["history"])


class Normalised(torch.nn.Module):
    """Has running statistics, and a parameter under two names."""

    def __init__(self, vectors, schema):
        super().__init__()
        self.words = self.again = torch.nn.Embedding.from_pretrained(vectors, freeze=False)
        self.norm = torch.nn.BatchNorm1d(vectors.shape[1])

    def forward(self, batch):
        return absa.Output(self.norm(self.words(batch.words))[batch.in_term, :2])


def test_a_model_of_ones_own_resumes_with_its_buffers(monkeypatch):
    def train(**more):
        model = absa.Architecture("own", "term", Normalised, attends=False)
        return absa.train(model, "train.xml", epochs=3, embedding_size=4, **more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        interrupt(patch, Steps, "run", 2)
        train(checkpoint="kept")
    assert outcome(train(checkpoint="kept")) == outcome(train())


def contents(folder):
    """A folder's files, but for the timings in metrics.json."""
    files = sorted(Path(folder).iterdir())
    return {
        file.name: re.sub(rb'seconds": (\[.*?\]|[^,]*)', b"", file.read_bytes(), flags=re.S)
        for file in files
    }


def listing(folder):
    """All that is in a folder, but for the random parts of names."""
    found = {
        re.sub("[0-9a-f]{32}", "", str(p.relative_to(folder))): p for p in Path(folder).rglob("*")
    }
    return frozenset((name, path.is_file() and path.read_bytes()) for name, path in found.items())


@pytest.mark.parametrize("replacing", [False, True])
def test_a_run_killed_at_any_write_resumes_to_the_same_files(monkeypatch, capsys, replacing):
    """A kill leaves the disk as it is at that moment, so each moment is copied and resumed."""
    more = ["--test", "train.xml", "--epochs", "1", "--rounds", "2", "--round-epochs", "1"]
    if replacing:
        assert main(command(*more, "--seed", "1")) == 0
        more.append("--overwrite")
    moments, copying = [], threading.Lock()

    def copied_first(write):
        def call(*given, **keywords):
            if Path("run").exists() and copying.acquire(blocking=False):
                moments.append(shutil.copytree("run", f"moment-{len(moments)}"))
                copying.release()
            return write(*given, **keywords)

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "mkdir", "rename", "replace", "rmdir", "unlink"):
            patch.setattr(os, name, copied_first(getattr(os, name)))
        assert main(command(*more)) == 0
    distinct = {listing(moment): moment for moment in moments}
    assert len(distinct) > 20
    for moment in distinct.values():
        if main(command(*more, "--resume", out=moment)) != 0:
            assert "finished model, so there is nothing to resume" in capsys.readouterr().err
        assert contents(moment) == contents("run"), moment


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_second_run_is_refused_until_the_first_is_killed(capsys):
    # The first stops with half of a checkpoint written, between two rounds of PSS.
    script = """if True:
        import sys, torch
        from absa.cli import main
        from absa.training import checkpoint
        def stalling(tensors, about, save=checkpoint.save):
            if "round 2" in str(about):
                open("run/.absa-checkpoint-partial", "wb").write(save(tensors, about)[:100])
                print(flush=True)
                input()
            return save(tensors, about)
        checkpoint.save = stalling
        torch.set_num_threads(int(sys.argv[1]))
        main(sys.argv[2:])
    """
    words = [sys.executable, "-c", script, str(torch.get_num_threads()), *command("--quiet")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as first:
        assert first.stdout.readline()
        before = contents("run")
        for flags in ([], ["--resume"], ["--overwrite"]):
            assert main(command(*flags, out=str(Path("run").absolute()))) == 2
            assert "another command is writing to" in capsys.readouterr().err
        with pytest.raises(absa.InputError, match="another command is writing to run"):
            toy.train("mn", checkpoint="run")
        assert contents("run") == before
        first.kill()
    assert main(command("--resume")) == 0
    assert "round 1: resumed after epoch 2" in capsys.readouterr().err
    assert main(command(out="whole")) == 0
    assert contents("run") == contents("whole")


REPORTERS = ["run.evaluate", "run.classify", "pss.mining.distance", "pss.mining.describe"]


@pytest.mark.parametrize("reporter", REPORTERS)
def test_a_failure_in_reporting_loses_no_model(monkeypatch, capsys, caplog, reporter):
    words = "--test", "train.xml", "--epochs", "1"
    with monkeypatch.context() as patch:
        patch.setattr(f"absa.training.{reporter}", lambda *_: [][0])
        assert main(command(*words)) == 2
        assert "saved in run, but reporting on it failed: IndexError" in capsys.readouterr().err
        metrics = toy.train("mn", 6, test=toy.sentences(2), pss="as", rounds=1).report.metrics
    assert "scoring it failed" in caplog.text
    assert metrics["dev"] == metrics["history"][-2:][metrics["best_epoch"] - 1]["dev"]
    assert metrics["test"] is None

    weights = contents("run")["model.safetensors"]
    assert absa.Classifier.from_pretrained("run").predict(toy.sentences(1))
    assert main(command(*words, "--resume")) == 0
    assert main(command(*words, out="whole")) == 0
    assert contents("run") == contents("whole")
    assert contents("run")["model.safetensors"] == weights


def test_an_unfinished_run_is_kept_unless_overwritten(capsys, unfinished):
    assert "--resume" in capsys.readouterr().err
    assert main(command()) == 2
    assert "holds an unfinished run; add --resume" in capsys.readouterr().err
    assert main(command("--overwrite", "--seed", "1")) == 0
    assert "resumed" not in capsys.readouterr().err
    assert not checkpoint.stages(Path("run"))
    assert main(command("--resume")) == 2
    assert "finished model, so there is nothing to resume" in capsys.readouterr().err


def test_the_old_model_outlives_an_interrupted_overwrite(monkeypatch):
    assert main(command("--resume", "--seed", "1")) == 0  # with nothing there, it starts
    with monkeypatch.context() as patch:
        interrupt(patch, Steps, "run", 3)
        assert main(command("--overwrite")) == 130
    assert main(command("--resume")) == 2
    assert absa.Classifier.from_pretrained("run").settings["seed"] == 1
    assert main(command("--overwrite", "--resume")) == 0
    assert json.loads(Path("run/model.json").read_text())["settings"]["seed"] == 0


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--dropout", "0.5"], "from a run with dropout 0.3, not 0.5"),
        (["--model", "tnet-att"], "from a run with model mn, not tnet-att"),
        (["--train", "other.xml"], "from a run with data checksum"),
        (["--vectors", "glove.txt"], "from a run with vectors checksum"),
    ],
)
def test_another_run_cannot_resume_it(unfinished, capsys, more, cause):
    toy.write_xml(Path("other.xml"), toy.sentences(21))
    Path("glove.txt").write_text("food" + " 1" * 16)
    assert main(command("--resume", *more)) == 2
    assert cause in capsys.readouterr().err
    assert main(command("--resume")) == 0


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_checkpoint_is_named(unfinished, capsys, kept):
    path = Path("run/baseline.absa-checkpoint")
    path.write_bytes(path.read_bytes()[:kept])
    assert main(command("--resume")) == 2
    assert "baseline.absa-checkpoint is damaged" in capsys.readouterr().err
