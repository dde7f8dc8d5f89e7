"""The public corpora, in the folder that ABSA_DATA names.

`absa reproduce --help` gives its layout. It also holds tagged-rest14/train.txt and test.txt, which
are REST in the tagged format, and glove.840B.300d.subset.txt.gz, the rows that the corpora need.
"""

import json
import os
from pathlib import Path

import pytest

import absa
from absa.cli import main
from absa.data.examples import select
from absa.data.vectors import read_vectors

pytestmark = pytest.mark.skipif("ABSA_DATA" not in os.environ, reason="ABSA_DATA is not set")

DATA = Path(os.environ.get("ABSA_DATA", ""))
REST14 = "semeval14/Restaurants_Train_v2.xml", "semeval14/Restaurants_Test_Gold.xml"
REST15 = "semeval15/ABSA-15_Restaurants_Train_Final.xml", "semeval15/ABSA15_Restaurants_Test.xml"


@pytest.mark.parametrize(
    ("file", "task", "sentences", "labels"),
    [
        (REST14[0], "category", 3041, [2179, 839, 500, 195]),
        (REST14[1], "category", 800, [657, 222, 94, 52]),
        (REST14[0], "term", 3041, [2164, 805, 633, 91]),
        (REST14[1], "term", 800, [728, 196, 196, 14]),
        ("semeval14/Laptop_Train_v2.xml", "term", 3045, [987, 866, 460, 45]),
        ("semeval14/Laptops_Test_Gold.xml", "term", 800, [341, 128, 169, 16]),
        (REST15[0], "category", 1315, [1198, 403, 53, 0]),
        (REST15[1], "category", 685, [454, 346, 45, 0]),
        ("twitter/train.raw", "term", 6248, [1561, 1560, 3127, 0]),
        ("twitter/test.raw", "term", 692, [173, 173, 346, 0]),
        ("mams-acsa/test.xml", "category", 400, [245, 263, 393, 0]),
    ],
)
def test_counts(file, task, sentences, labels, capsys):
    assert main(["stats", str(DATA / file), "--task", task, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    names = ("positive", "negative", "neutral", "conflict")
    assert (found["sentences"], found["notes"]) == (sentences, {})
    assert found["labels"] == {name: n for name, n in zip(names, labels, strict=True) if n}


@pytest.mark.parametrize(
    ("file", "sentences"),
    [
        (REST15[0], 1120),
        (REST15[1], 582),
        ("mams-acsa/train.xml", 3149),
        ("mams-acsa/val.xml", 400),
    ],
)
def test_sentences_with_opinions(file, sentences):
    assert sum(bool(sentence.aspects) for sentence in absa.read(DATA / file)) == sentences


def test_the_vectors_count():
    vectors = read_vectors(DATA / "glove.840B.300d.subset.txt.gz", {"the"}, 50_000)
    assert len(vectors) == 20_777 - 6  # typographic marks share the row of their plain form


@pytest.mark.parametrize(
    ("file", "lines", "merged"), [("train.txt", 3589, 2), ("test.txt", 1118, 1)]
)
def test_tagged_counts(file, lines, merged):
    examples, dropped = select(absa.read(DATA / "tagged-rest14" / file), "term")
    assert (len(examples), dropped) == (lines - merged, {"aspects labelled conflict": merged})


@pytest.mark.parametrize(
    ("file", "whole_sentences", "binary", "aspects"),
    [
        (REST14[1], True, False, 954),
        (REST14[1], True, True, 847),
        (REST15[1], True, False, 845),
        (REST15[1], True, True, 767),
        (REST14[1], False, False, 973),
    ],
)
def test_the_can_papers_test_sets(file, whole_sentences, binary, aspects):
    sentences = absa.read(DATA / file)
    examples, _ = select(sentences, "category", whole_sentences=whole_sentences, binary=binary)
    assert sum(len(example.aspects) for example in examples) == aspects


@pytest.mark.slow
def test_m_can_2ro_reaches_81_percent_on_rest14():
    train, test = (DATA / file for file in REST14)
    vectors = DATA / "glove.840B.300d.subset.txt.gz"
    metrics = absa.train("m-can-2ro", train, test=test, vectors=vectors).report.metrics
    assert metrics["test"]["accuracy"] >= 0.81
