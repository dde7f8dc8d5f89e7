"""What users wrote against release 0.1.0, or saved with it. Never regenerate `released/`."""

import importlib
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import absa
from absa import aliases
from absa.cli import main
from absa.reproduction.papers import PSS
from absa.reproduction.plan import Plan
from absa.reproduction.records import Records
from tests.absa import toy

RELEASED = Path(__file__).with_name("released")

HOMES = {
    "classifier": "Classifier",
    "comparison": "compare",
    "data.batches": "CategoryBatch TermBatch",
    "data.readers": "Reader read",
    "data.records": "Aspect Sentence",
    "data.schema": "Schema",
    "errors": "InputError",
    "models.architecture": "Architecture",
    "models.output": "Output loss",
    "models.registry": "MODELS",
    "prediction": "Prediction",
    "run": "build train",
}


@pytest.mark.parametrize("path", HOMES)
def test_a_public_name_is_still_in_the_module_that_held_it(path):
    module = importlib.import_module(f"absa.{path}")
    for name in HOMES[path].split():
        assert getattr(module, name) is getattr(absa, name)


def test_every_moved_module_imports():
    for path in aliases.MOVED:
        assert [name for name in vars(importlib.import_module(path)) if name[0] != "_"], path


def test_a_pickled_classifier_predicts_as_it_did():
    classifier = pickle.loads((RELEASED / "classifier.pickle").read_bytes())
    (found,) = classifier.predict(toy.sentences(1, 1))
    for now, then in zip(found, classifier.report.predictions, strict=True):
        assert now.probabilities == pytest.approx(then.probabilities, abs=1e-5)
    assert classifier.settings["hidden_size"] == 4


@pytest.mark.parametrize(
    ("model", "more"), [("m-can-2ro", ""), ("mn", "--pss as --rounds 2 --round-epochs 1")]
)
def test_an_unfinished_run_resumes(tmp_path, capsys, model, more):
    data = toy.write_xml(tmp_path / "train.xml", toy.sentences(10))
    small = {k: v for k, v in toy.small(model, 4, epochs=2).items() if k not in ("blend", "select")}
    settings = toy.flags(small) + more.split()
    words = ["train", "--model", model, "--train", str(data), *settings, "--resume", "--out"]
    folders = shutil.copytree(RELEASED / model, tmp_path / "resumed"), tmp_path / "whole"
    as_then = ["--no-blend", "--select", "both"] if absa.MODELS[model].detects else []
    assert main([*words, str(folders[0])]) == main([*words, str(folders[1]), *as_then]) == 0
    assert "resumed after epoch 1" in capsys.readouterr().err
    weights = [load_file(folder / "model.safetensors") for folder in folders]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)  # another CPU rounds otherwise


def test_a_folder_of_records_opens():
    records, plan = Records(RELEASED / "records", ["laptop"]), Plan(PSS, {"recipe": "paper"})
    assert len(records.all) == 2
    assert records.find(plan.trial("laptop", "mn+as"))["test"]["accuracy"] == 0.641066
