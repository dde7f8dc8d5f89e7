"""Data frames go in and come out."""

import csv
from pathlib import Path

import narwhals
import pandas
import polars
import pyarrow
import pytest

import absa
from tests.absa import toy
from tests.absa.applying import output, write_csv

each_kind = pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
NEW = {"shop": ["a", "b", None], "review": ["Food tasty. Staff rude.", None, "room cozy"]}
LABELLED = {
    "id": [1, 1, 2, 3],
    "text": ["food tasty, staff rude"] * 2 + ["room cozy", "by bus"],
    "category": ["food", "staff", "room", None],
    "label": ["positive", "negative", "positive", None],
}


def saved(columns):
    return write_csv("frame.csv", columns, *zip(*columns.values(), strict=True))


@each_kind
def test_a_frame_is_predicted_as_its_file_is(desk, capsys, kind):
    found = absa.Classifier.from_pretrained("multi").predict(kind(NEW), keep="shop")
    assert type(found) is type(kind(NEW))
    output(capsys, "predict", "multi", saved(NEW), "--keep", "shop", "--out", "found.csv")
    narwhals.from_native(found).write_csv("own.csv")
    own, expected = (
        list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))
        for name in ("own.csv", "found.csv")
    )
    assert list(own[0]) == list(expected[0])
    for name in ("text", "aspect", "label", "shop", "review_number", "chances", "audit"):
        assert [row[name] for row in own] == [row[name] for row in expected]


@each_kind
def test_a_frame_is_read_trained_on_and_scored_as_its_file_is(desk, kind):
    frame, file = kind(LABELLED), saved(LABELLED)
    assert absa.read(frame) == absa.read(file)
    model = absa.train("m-can-2ro", frame, dev=frame, **toy.small("m-can-2ro", epochs=1))
    assert model.evaluate(frame) == model.evaluate(file)


def test_a_reader_names_the_columns_of_a_frame(desk):
    frame = pandas.DataFrame({"x": ["no"], "y": ["food tasty"]}, index=[7])
    model = absa.Classifier.from_pretrained("single")
    found = model.predict(absa.Reader(frame, columns={"text": "y"}), aspects="food")
    assert found[["text", "aspect"]].values.tolist() == [["food tasty", "food"]]


@pytest.mark.parametrize(
    ("given", "keep", "message"),
    [
        (polars.LazyFrame(NEW), (), "cannot read this LazyFrame"),
        (pandas.DataFrame({"x": [1], "y": [2]}), (), "the data frame"),
        (pandas.DataFrame([["a", "b"]], columns=["text", "text"]), (), "unique"),
        (pandas.DataFrame(NEW), "town", "no column 'town'"),
        (["Fine"], "shop", "keep needs a data frame"),
    ],
)
def test_what_cannot_be_read_is_refused(desk, given, keep, message):
    with pytest.raises(absa.InputError, match=message):
        absa.Classifier.from_pretrained("multi").predict(given, keep=keep)
