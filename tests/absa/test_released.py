"""What users stored with earlier releases. Never regenerate `released/`."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch

import absa
from absa.cli import main
from absa.reproduction.papers import PSS
from absa.reproduction.plan import Plan
from absa.reproduction.records import Records
from absa.training.checkpoint import Checkpoint
from absa_kernels import use_backend
from tests.absa import toy
from tests.absa.released import make

RELEASED = Path(__file__).with_name("released")


def test_a_pickled_classifier_predicts_as_it_did():
    classifier = pickle.loads((RELEASED / "classifier.pickle").read_bytes())
    (found,) = classifier.predict(toy.sentences(1, 1))
    for now, then in zip(found, classifier.report.predictions, strict=True):
        assert now.probabilities == pytest.approx(then.probabilities, abs=1e-5)
    assert classifier.settings["hidden_size"] == 4


@pytest.mark.parametrize(
    ("model", "more"), [("m-can-2ro", ""), ("mn", "--pss as --rounds 2 --round-epochs 1")]
)
def test_an_unfinished_run_resumes(tmp_path, capsys, monkeypatch, model, more):
    # With no word left out, it must end exactly as it would have. test_privacy.py has the rest.
    monkeypatch.setattr("absa.data.tokens.shared", lambda held: [w for _, own in held for w in own])
    data = toy.write_xml(tmp_path / "train.xml", toy.sentences(10))
    small = {k: v for k, v in toy.small(model, 4, epochs=2).items() if k not in ("blend", "select")}
    settings = toy.flags(small) + more.split()
    words = ["train", "--model", model, "--train", str(data), *settings, "--resume", "--out"]
    assert main([*words, str(shutil.copytree(RELEASED / model, tmp_path / "resumed"))]) == 0
    assert "resumed after epoch 1" in capsys.readouterr().err
    found = absa.Classifier.from_pretrained(tmp_path / "resumed").predict(toy.sentences(2))
    answers = [[*p.probabilities.values(), *p.attention] for own in found for p in own]
    expected = json.loads((RELEASED / "resumed.json").read_text())[model]  # as 431261e ends it
    for now, then in zip(answers, expected, strict=True):
        assert now == pytest.approx(then, abs=1e-5)


def test_a_folder_of_records_opens():
    records, plan = Records(RELEASED / "records", ["laptop"]), Plan(PSS, {"recipe": "paper"})
    assert len(records.all) == 2
    assert records.find(plan.trial("laptop", "mn+as"))["test"]["accuracy"] == 0.641066


def unpacked(name, folder):
    if "encoder" in name:
        pytest.importorskip("transformers")
    shutil.unpack_archive(make.HERE / f"{name}.zip", folder)
    return json.loads((folder / "expected.json").read_text())


def assert_as_it_was(classifier, expected, tolerance):
    assert json.loads(json.dumps(classifier.settings)) == expected["settings"]
    for now, then in zip(make.answers(classifier), expected["answers"], strict=True):
        assert now == pytest.approx(then, abs=tolerance)


@pytest.mark.parametrize("name", make.CASES)
def test_a_saved_or_pickled_classifier_answers_as_it_did(name, tmp_path):
    expected = unpacked(name, tmp_path)
    assert_as_it_was(absa.Classifier.from_pretrained(tmp_path / "saved"), expected, 1e-5)
    assert_as_it_was(pickle.loads((tmp_path / "classifier.pickle").read_bytes()), expected, 1e-5)


@pytest.mark.parametrize("name", make.RESUMED)
def test_a_run_ends_with_the_settings_that_it_began_with(name, tmp_path, monkeypatch, capsys):
    expected = unpacked(name, tmp_path)
    monkeypatch.chdir(make.HERE)
    resumed = make.train(name, checkpoint=tmp_path / "unfinished", progress=True)
    assert "resumed after epoch 1" in capsys.readouterr().err
    if resumed.blend:  # that is fitted last, and so in today's way; the network ends as it did
        then = absa.Classifier.from_pretrained(tmp_path / "saved")
        resumed.blend = then.blend = None
        expected["answers"] = make.answers(then)
    assert_as_it_was(resumed, expected, 1e-3)  # another CPU rounds otherwise


def test_a_student_goes_on_although_int8_now_rounds_otherwise(tmp_path, monkeypatch, capsys):
    unpacked("blended", tmp_path)
    shutil.unpack_archive(make.HERE / "int8-student.zip", tmp_path / "student")
    monkeypatch.chdir(make.HERE)
    make.distil_in_int8(tmp_path / "saved", tmp_path / "student", progress=True)
    assert "resumed after epoch 1" in capsys.readouterr().err


@pytest.mark.parametrize("folder", [RELEASED, make.HERE], ids=["0.1.0", "431261e"])
def test_pickled_records_batches_and_architectures_open(folder, tmp_path, monkeypatch):
    sentences, reader, can, batches = pickle.loads((folder / "records.pickle").read_bytes())
    monkeypatch.chdir(tmp_path)
    Path("reviews.csv").write_text("text\nCold soup\n")
    assert [sentence.text for sentence in reader] == ["Cold soup"]
    assert (sentences, reader) == make.records()[:2]
    for model, batch in zip((can, "mn"), batches, strict=True):
        assert absa.loss(absa.build(model, toy.sentences(20)).module(batch), batch) > 0


def test_a_former_run_keeps_its_settings_through_a_second_interruption(tmp_path, monkeypatch):
    expected, save = unpacked("unblended", tmp_path), Checkpoint.save
    monkeypatch.chdir(make.HERE)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", lambda *given: save(*given) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            make.train("unblended", checkpoint=tmp_path / "unfinished")
    with pytest.raises(absa.InputError, match="from a run with batch_size 25, not 8"):
        make.train("unblended", checkpoint=tmp_path / "unfinished", batch_size=8)
    assert_as_it_was(make.train("unblended", checkpoint=tmp_path / "unfinished"), expected, 1e-3)


def test_a_pickled_encoders_linear_layers_come_back_converted():
    stock, x = torch.nn.Linear(3, 2), torch.ones(3)
    stored = pickle.dumps(stock, 2).replace(b"torch.nn.modules.linear", b"absa.models.transformer")
    layer = pickle.loads(stored)
    assert type(layer) is torch.nn.Linear
    with use_backend("native") as ran:
        torch.testing.assert_close(layer(x), stock(x))
    assert ran == {"native"}
