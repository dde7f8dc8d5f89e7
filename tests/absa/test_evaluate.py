import json
from pathlib import Path

import pytest
import torch
from torch import nn

import absa
from absa import Aspect, Sentence
from tests.absa import toy
from tests.absa.applying import output, refusal, write_csv


class Parrot(nn.Module):
    """Answers with the label that is a sentence's first word, and detects only food."""

    def __init__(self, vectors, schema):
        super().__init__()
        self.ids = torch.tensor(schema.word_ids(schema.labels))

    def forward(self, batch):
        first = batch.words[batch.lengths.cumsum(0) - batch.lengths][batch.owners]
        detection = torch.tensor([1.0, -1.0, -1.0]).expand(len(batch), 3)
        return absa.Output((first[:, None] == self.ids).float(), detection=detection)


def said(text, **labels):
    return Sentence(text, [Aspect(category=name, label=label) for name, label in labels.items()])


TAUGHT = [said(text, food="good", room="bad", staff="bad") for text in ("bad good", "good bad")]


def test_every_score_on_a_case_worked_by_hand():
    parrot = absa.Architecture("parrot", "category", Parrot, attends=False, detects=True)
    classifier = absa.build(parrot, TAUGHT)
    result = classifier.evaluate(
        [
            said("good", food="good"),
            said("bad", room="good"),
            said("good", food="good", room="bad"),
            said("bad", food="meh", room="conflict"),
            said("bad", wifi="bad"),
        ]
    )
    assert (result["aspects"], sum(result["dropped"].values())) == (5, 2)
    assert (result["accuracy"], result["macro_f1"]) == pytest.approx((2 / 5, 2 / 9))
    assert result["labels"] == {
        "bad": {"aspects": 1, "precision": 0, "recall": 0, "f1": 0, "found": 0},
        "good": {"aspects": 3, "precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3, "found": 2 / 3},
        "meh": {"aspects": 1, "precision": 0, "recall": 0, "f1": 0, "found": 0},
    }
    assert result["confusion"] == {
        "bad": {"bad": 0, "good": 1, "meh": 0},
        "good": {"bad": 1, "good": 2, "meh": 0},
        "meh": {"bad": 1, "good": 0, "meh": 0},
    }
    assert result["single_aspect"] == {"aspects": 2, "accuracy": 1 / 2, "macro_f1": 1 / 3}
    assert result["multi_aspect"] == {"aspects": 3, "accuracy": 1 / 3, "macro_f1": 2 / 9}
    food, room, staff = result["categories"].values()
    assert (food["aspects"], food["accuracy"], room["accuracy"]) == (3, 2 / 3, 0)
    assert (staff["aspects"], staff["accuracy"]) == (0, None)
    assert food["detection"] == {"precision": 3 / 5, "recall": 1, "f1": 3 / 4}
    assert result["detection"] == {"precision": 3 / 5, "recall": 1 / 2, "f1": 6 / 11}


def test_pairs_are_scored_on_every_sentence():
    parrot = absa.Architecture("parrot", "category", Parrot, attends=False, detects=True)
    classifier = absa.build(parrot, TAUGHT)
    twice = Sentence("good", [Aspect(category="food", label="good")] * 2)  # one pair, found
    result = classifier.evaluate(
        [
            twice,
            said("bad", food="good", room="bad"),  # two missed, one wrong
            said("good", food="conflict"),  # neither right nor wrong
            said("bad", wifi="bad"),  # one missed, one wrong
            said("good"),  # one invented
            said("\u200b"),  # no words, so `predict` finds nothing
        ]
    )
    assert result["pairs"] == {"precision": 1 / 4, "recall": 1 / 4, "f1": 1 / 4, "invented": 1 / 2}
    assert result["balanced_f1"] == pytest.approx(11 / 39)  # recall 1/2 and 0, weighed 2/12 : 1/11
    assert (result["opinion_free"], result["unknown_pairs"]) == (2, 1)
    food = {"true": 2, "given": 4, "precision": 1 / 4, "recall": 1 / 2, "f1": 1 / 3}
    assert result["categories"]["food"]["pairs"] == food
    assert result["baselines"]["majority"]["pairs"]["f1"] == 4 / 9
    low, high = result["intervals"]["pair_f1"]
    assert low < 1 / 4 < high


@pytest.mark.parametrize("model", ["m-can-2ro", "tnet"])
def test_the_command_repeats_the_scores_of_training(model, tmp_path, capsys):
    test = toy.write_xml(tmp_path / "test.xml", toy.sentences(15, 1) + toy.AWKWARD[3:4])
    trained = toy.train(model, test=test)
    trained.save_pretrained(tmp_path)
    result = json.loads(output(capsys, "evaluate", tmp_path, test, "--json"))
    assert result.items() >= trained.report.metrics["test"].items()
    assert (result["single_aspect"]["aspects"], result["multi_aspect"]["aspects"]) == (1, 30)
    assert list(result["categories"]) == list(trained.schema.categories)

    lines = [line.split() for line in output(capsys, "evaluate", tmp_path, test).splitlines()]
    assert ["accuracy", f"{result['accuracy']:.2%},"] == lines[1][:2]
    assert ["positive", *map(str, result["confusion"]["positive"].values())] in lines


@pytest.mark.usefixtures("desk")
def test_a_foreign_label_is_shown_as_text_and_a_foreign_label_set_is_refused(capsys):
    header = ["text", "category", "label"]
    write_csv("odd.csv", header, ["ok", "food", "positive"], ["hm", "food", "[b]\x1b[2j"])
    out = output(capsys, "evaluate", "single", "odd.csv")
    assert r"the model lacks the label: [b]\x1b[2j" in out
    assert out.replace("\n", "").isprintable()

    write_csv("stars.csv", header, ["ok", "food", "five"], ["hm", "food", "four"])
    line = refusal(capsys, "evaluate", "single", "stars.csv")
    assert "labels (five, four) are not the model's (negative, positive)" in line
    Path("plain.txt").write_text("food tasty\n")
    assert "no usable aspects" in refusal(capsys, "evaluate", "single", "plain.txt")
