import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import absa
from absa.cli import main
from tests.absa import toy

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_xml(Path("train.xml"), toy.sentences(30))
    toy.write_xml(Path("test.xml"), toy.sentences(10, seed=1))
    toy.write_xml(Path("terms.xml"), toy.sentences(5), categories=False)
    toy.write_xml(Path("categories.xml"), toy.sentences(5), terms=False)
    Path("broken.xml").write_text("<sentences><sentence></sentences>")


def train(model, *more, out="run"):
    data = ["--train", "train.xml", "--out", out]
    return main(["train", "--model", model, *data, *toy.flags(toy.small(model, epochs=2)), *more])


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("model", absa.MODELS)
def test_train_saves_a_model_its_scores_and_the_predictions_behind_them(model, capsys):
    assert train(model, "--test", "test.xml") == 0
    metrics, rows = json.loads(Path("run/metrics.json").read_text()), lines("run/predictions.jsonl")
    assert len(metrics["epoch_seconds"]) == 2
    assert 0 <= metrics["dev"]["accuracy"] <= 1
    assert 0 <= metrics["test"]["macro_f1"] <= 1
    assert metrics["test"]["accuracy"] == sum(row["label"] == row["gold"] for row in rows) / 20
    assert ("detection" in metrics["test"]) == absa.MODELS[model].detects
    if "at" in model.split("-")[0] or model.startswith("m-"):
        assert all({"rs", "ro"} <= set(epoch["dev"]["attention"]) for epoch in metrics["history"])

    again = absa.Classifier.from_pretrained("run").predict(absa.read("test.xml"))
    assert [p.probabilities for each in again for p in each] == [r["probabilities"] for r in rows]
    out, err = capsys.readouterr()
    assert f"test: accuracy {metrics['test']['accuracy']:.2%}" in out
    assert "epoch 2/2" in err


def test_flags_reach_the_settings_and_the_rest_are_the_models_defaults(capsys):
    more = ["--widths", "2", "3", "--no-freeze-vectors", "--binary", "--drop", "sentences"]
    assert train("tnet", *more, "--quiet") == 0
    settings = absa.Classifier.from_pretrained("run").settings
    expected = {"widths": (2, 3), "freeze_vectors": False, "binary": True, "drop": "sentences"}
    assert settings.items() >= (expected | {"batch_size": 64, "max_distance": 40}).items()
    assert capsys.readouterr().err == ""


def test_a_path_cannot_act_on_the_terminal(capsys, caplog):
    Path("\x1b[2J.txt").write_text("food 1 2 3\n")
    flags = ["--train", "train.xml", "--vectors", "\x1b[2J.txt", "--out", "\x1b[2J"]
    assert main(["train", "--model", "mn", "--epochs", "1", *flags]) == 0
    out, err = capsys.readouterr()
    assert r"to \x1b[2J (" in out
    assert caplog.messages[0].startswith(r"\x1b[2J.txt has vectors for only 1 ")
    assert "\x1b" not in out + err


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    train("mn")
    assert "━" in capsys.readouterr().err


def test_pss_saves_what_it_mined_and_compare_weighs_it_against_the_baseline(capsys):
    assert train("mn", "--test", "test.xml", out="a") == 0
    assert train("mn", "--test", "test.xml", "--pss", "as", "--rounds", "2", out="b") == 0
    mined = lines("b/mined.jsonl")
    assert {word["round"] for word in mined} == {1, 2}
    assert {word["effect"] for word in mined} == {"active", "misleading"}
    assert all(word["sentence"][slice(*word["word_span"])] == word["word"] for word in mined)
    assert all(0 <= word["entropy"] < 3 for word in mined)

    capsys.readouterr()
    assert main(["compare", "a", "b", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    scores = json.loads(Path("b/metrics.json").read_text())["test"]
    assert [result[name]["b"] for name in ("accuracy", "macro_f1")] == [
        scores["accuracy"],
        scores["macro_f1"],
    ]
    assert main(["compare", "a", "b"]) == 0
    assert f"{result['accuracy']['p_value']:.3f}" in capsys.readouterr().out


def test_train_never_replaces_an_input_that_lies_in_its_folder(capsys):
    assert train("mn", "--test", "test.xml") == 0
    before = Path("run/predictions.jsonl").read_bytes()
    assert train("mn", "--dev", "run/predictions.jsonl", "--overwrite") == 2
    assert "is also the input" in capsys.readouterr().err
    assert Path("run/predictions.jsonl").read_bytes() == before


def test_models_lists_them_all_and_shows_defaults(capsys):
    assert main(["models"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(absa.MODELS)
    for model, expected in (
        ("m-can-2ro", ["--dropout 0.7", "--penalty-weight 0.1", "--optimizer adagrad"]),
        ("tnet-att", ["--entropy-threshold 4", "--freeze-vectors yes", "--hidden-size 50"]),
    ):
        assert main(["models", model, "--recipe", "paper"]) == 0
        shown = {" ".join(line.split()[:2]) for line in capsys.readouterr().out.splitlines()}
        assert shown >= set(expected)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --model mn --train absent.xml --out run", "cannot read absent.xml"),
        ("train --model mn --train broken.xml --out run", "broken.xml, line 1: malformed XML"),
        ("train --model mn --train train.xml --test broken.xml --out run", "broken.xml"),
        ("train --model mn --train train.xml --vectors absent --out run", "cannot read absent"),
        ("train --model mn --train train.xml --out train.xml/run", "train.xml is not a folder"),
        ("train --model mn --train train.xml --out run --epochs few", "invalid int value: 'few'"),
        ("train --model mn --train train.xml --out run --batch-size 0", "batch_size must be"),
        ("train --model mn --train train.xml --out run --epoch 1", "unrecognized arguments"),
        ("train --model mn --train train.xml", "required: --out"),
        ("train --model bert --train train.xml --out run", "no model 'bert'; choose from lstm,"),
        (
            "train --model m-can-2ro --train terms.xml --out run",
            "m-can-2ro needs aspect categories, but terms.xml has only aspect terms; "
            "models that fit: mn, tnet-lf, tnet, tnet-att",
        ),
        (
            "train --model tnet --train train.xml --test categories.xml --out run",
            "categories.xml has only aspect categories; models that fit: lstm, gcae, at-lstm",
        ),
        ("compare run other", "run does not exist"),
        ("compare a b --samples 0", "samples must be"),
        ("", "required: command"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it_and_nothing_is_written(command, cause, capsys):
    assert main(command.split()) == 2
    *_, line = errors = capsys.readouterr().err.splitlines()
    assert [each for each in errors if "aspects in" not in each] == [line]
    assert line.startswith("absa: error: ")
    assert cause in line
    assert not Path("run").exists()


def test_an_existing_model_is_protected_before_any_training(capsys):
    train("mn")
    before = Path("run/model.safetensors").read_bytes()
    capsys.readouterr()
    assert train("gcae") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "--overwrite" in line
    assert Path("run/model.safetensors").read_bytes() == before
    assert train("gcae", "--overwrite") == 0
    assert main(["compare", "run", "run"]) == 2
    assert "trained without test data" in capsys.readouterr().err


def test_the_package_runs_as_a_program_even_on_an_ascii_terminal():
    command = [sys.executable, "-m", "absa", "train", "--help"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "--penalty-weight" in result.stdout
