"""The multi-task models' settings, and what a run says when a head has not learnt."""

import json
from pathlib import Path

import pytest
import torch

import absa
from absa.cli import main
from absa.data.datasets import encode
from absa.data.examples import select
from absa.evaluation.scoring import evaluate
from absa.models.config import resolve_config
from absa.models.encoders import Data
from absa.training.schedule import Stage
from tests.absa import toy

CAN = absa.MODELS["m-can-2ro"]
MULTI_TASK = [name for name, model in absa.MODELS.items() if model.detects]


@pytest.mark.parametrize("model", MULTI_TASK)
def test_the_papers_recipe_keeps_what_the_paper_states_and_selects_on_both_tasks(model):
    found = absa.build(model, toy.AWKWARD, recipe="paper", embedding_size=2).settings
    stated = {"optimizer": "adagrad", "learning_rate": 0.01, "batch_size": 25, "hidden_size": 300}
    stated |= {"epochs": 100, "patience": 10, "init_range": 0.01, "averaging": 0, "dropout": 0.7}
    assert found.items() >= (stated | {"select": "both", "blend": False}).items()


def test_only_detection_and_the_categories_start_beyond_the_papers_range():
    module = absa.build("m-can-2ro", toy.AWKWARD, recipe="paper", embedding_size=50).module
    for name, weight in module.named_parameters():
        bound = 1 if name == "categories" else 0.2 if name.startswith("detection") else 0.01
        if not name.startswith("words.") and weight.numel() > 50:
            assert 0.8 * bound < weight.abs().max() <= bound, name


@pytest.mark.parametrize(
    ("given", "sentences", "vectors", "expected"),
    [
        ({}, 3_000, True, (100, True, 0.005)),
        ({}, 3_000, False, (300, False, 0.002)),
        ({}, 10_000, True, (300, False, 0.002)),
        ({}, 500, False, (100, False, 0.005)),
        ({"blend": False}, 500, False, (100, False, 0.005)),
        ({"hidden_size": 8, "freeze_vectors": True}, 3_000, False, (8, True, 0.002)),
        ({"recipe": "paper"}, 10_000, True, (300, True, 0.01)),
        ({"recipe": "paper"}, 3_000, False, (300, False, 0.01)),
    ],
)
def test_the_network_suits_the_data(given, sentences, vectors, expected):
    found = resolve_config(CAN, given, Data([None] * sentences, [], 300, vectors)).settings
    assert (found.hidden_size, found.freeze_vectors, found.learning_rate) == expected


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("model", MULTI_TASK)
def test_random_word_vectors_are_never_frozen_unasked(model, recipe):
    built = absa.build(model, toy.AWKWARD, recipe=recipe, hidden_size=2, embedding_size=2)
    assert built.module.words.trained


def test_a_model_saved_before_the_penalty_was_divided_keeps_its_loss():
    folder = Path(__file__).with_name("saved") / "format-2" / "m-can-2ro"
    assert "divide_penalty" not in json.loads((folder / "model.json").read_text())["settings"]
    classifier = absa.Classifier.from_pretrained(folder)
    assert not classifier.module.divide_penalty
    assert not classifier.settings["divide_penalty"]


class Answers(torch.nn.Module):
    def __init__(self, labels, detected):
        super().__init__()
        self.logits, self.detection = torch.eye(2)[labels], torch.tensor(detected) - 0.5

    def forward(self, batch):
        return absa.Output(self.logits, detection=self.detection)


@pytest.mark.parametrize(
    ("second", "labels", "detected", "constant"),
    [
        ("room", [0, 1], [[1, 0], [0, 1]], []),
        ("room", [1, 1], [[1, 0], [0, 0]], ["polarity"]),
        ("room", [0, 1], [[0, 0], [0, 0]], ["detection"]),
        ("room", [0, 0], [[1, 0], [1, 0]], ["polarity", "detection"]),
        ("food", [0, 1], [[1, 0], [1, 0]], []),  # both sentences do mention the same
    ],
)
def test_a_constant_head_is_found(second, labels, detected, constant):
    both = toy.marked("[a] [b]", "food", "room")
    schema = absa.build("m-at-lstm", [both], **toy.small("m-at-lstm", 2)).schema
    sentences = [toy.marked("[a]", "food"), toy.marked("[b]", second)]
    data = encode(select(sentences, "category")[0], schema, "category")
    assert evaluate(Answers(labels, detected), data).get("constant", []) == constant


@pytest.mark.parametrize(("select", "over"), [("both", False), ("accuracy", True)])
def test_patience_waits_for_detection_where_it_is_selected_on(select, over):
    dev = {"accuracy": 0.7, "predicted": {"a": 1, "b": 1}, "detection": {"f1": 0}}
    dev["constant"] = ["detection"]
    history = [{"epoch": epoch, "dev": dev} for epoch in (1, 2, 3)]
    assert Stage("test", 9, patience=2, select=select).is_over(history) == over


def test_the_commands_name_a_constant_head(tmp_path, capsys):
    data = str(toy.write_xml(tmp_path / "a.xml", toy.sentences(30)))
    untrained = {"init_range": 1e-6, "category_range": 1e-6, "learning_rate": 1e-3, "epochs": 1}
    flags = toy.flags(toy.small("m-at-lstm", 2, optimizer="adam", **untrained))
    files = ["--train", data, "--test", data, "--out", str(tmp_path)]
    assert main(["train", "--model", "m-at-lstm", *files, *flags]) == 0
    out, err = capsys.readouterr()
    assert out.count("; polarity is constant; detection is constant\n") == 2
    assert "detects the same categories, or none, in every dev sentence" in err
    assert main(["evaluate", str(tmp_path), data]) == 0
    assert "warning: detection is constant" in capsys.readouterr().out
