"""Which rows are one sentence or one review, and which findings a report may count."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from tests.absa import toy
from tests.absa.applying import output, refusal, rows, write_csv
from tests.absa.test_tables import jsonl, table

NAMES = ["text", "category", "label"]
TASTY, BLAND, RUDE = "the food so tasty", "the food so bland", "the staff so rude"
TWO = f"{TASTY} but {RUDE}"
LABELLED = [
    [TWO, "food", "positive"],
    [TWO, "staff", "negative"],
    ["the room so cozy", "room", "positive"],
]


@pytest.fixture(scope="module")
def detector():
    settings, _ = toy.learnable("m-can-2ro", epochs=12)
    return absa.train("m-can-2ro", toy.mentions(240), **settings)


@pytest.fixture
def multi(desk, detector):
    """The working folder, with a model that has learnt to find the categories."""
    detector.save_pretrained("multi", overwrite=True)


def report(capsys, *words, flags=()):
    """The number of reviews, and each category's mentions."""
    output(capsys, "predict", *words, "--out", "found.csv", "--overwrite")
    return counts(capsys, "found.csv", *flags)


def counts(capsys, *words):
    total = int(output(capsys, "report", *words, "--overwrite").split()[1].rstrip(";"))
    sheet = csv.DictReader(Path("report.csv").read_text("utf-8-sig").splitlines())
    return total, {row["category"]: int(row["mentions"]) for row in sheet}


OPINIONS = st.tuples(*map(st.sampled_from, (["Ok", "Meh"], ["a", "b"], ["good", "bad"])))


@given(st.lists(OPINIONS, min_size=1, unique=True), st.sampled_from(["{}", "row-{}"]))
def test_numbering_the_rows_changes_no_sentence(reviews, given, pattern):
    def read(content):
        return [(sentence.text, sentence.aspects) for sentence in absa.read(reviews(content))]

    numbered = [[pattern.format(number), *row] for number, row in enumerate(given)]
    assert read(table([["id", *NAMES], *numbered])) == read(table([NAMES, *given]))


@pytest.mark.parametrize(
    "content",
    [
        "id,text,category,label\n1,Ok,a,good\n2,Ok,a,good\n",
        "id,text,category\n1,Ok,Bakery\n2,Ok,Diner\n",
        jsonl(*({"id": name, "text": "Ok", "aspects": {name: "good"}} for name in "ab")),
    ],
)
def test_two_reviews_in_the_same_words_stay_two(reviews, content):
    assert len(absa.read(reviews(content))) == 2


@pytest.mark.parametrize("flags", ["", "--split", "--detect", "--aspects all"])
@pytest.mark.parametrize("ids", [None, "123", "aab", "ppp"])
def test_a_row_for_each_opinion_is_no_review_for_each(multi, capsys, ids, flags):
    lines = [[id, *row] for id, row in zip(ids, LABELLED, strict=True)] if ids else LABELLED
    write_csv("in.csv", ["id"] * bool(ids) + NAMES, *lines)
    expected = 2, {"food": 1, "staff": 1, "room": 1}
    assert report(capsys, "multi", "in.csv", *flags.split()) == expected


@pytest.mark.parametrize("flags", [[], ["--split"]])
def test_a_products_id_merges_no_reviews(multi, capsys, flags):
    texts = [TASTY, TASTY, BLAND]
    write_csv("in.csv", ["id", "text"], *(["kettle", text] for text in texts))
    assert report(capsys, "multi", "in.csv", *flags) == (3, {"food": 3})


def test_a_review_id_joins_its_sentences(multi, capsys):
    lines = [1, "a", TASTY], [2, "a", BLAND], [3, "b", TASTY]
    write_csv("in.csv", ["id", "Review ID", "text"], *lines)
    assert report(capsys, "multi", "in.csv") == (2, {"food": 2})


SHOPS = [["Bakery", TASTY], ["Diner", TASTY], ["Food", RUDE]]


@pytest.mark.parametrize("ids", ["", "123", "ppp"])
def test_a_businesss_category_is_no_aspect_and_loses_no_review(multi, capsys, ids):
    lines = [[*ids[i : i + 1], *row] for i, row in enumerate(SHOPS)]
    write_csv("in.csv", ["id"] * bool(ids) + ["category", "text"], *lines)
    for flag in ("--split", "--detect"):
        assert report(capsys, "multi", "in.csv", flag) == (3, {"food": 2, "staff": 1})
    line = refusal(capsys, "predict", "multi", "in.csv")
    assert "column 'category' may not hold aspects; give --detect to ignore it, or --cat" in line
    assert len(rows(capsys, "multi", "in.csv", "--category-column", "category")) == 3


def test_one_businesss_category_is_no_aspect_though_the_model_knows_it(multi, capsys):
    write_csv("in.csv", ["category", "text"], *[["Food", f"{RUDE} {n}"] for n in range(10)])
    assert "every row has the category 'Food'" in refusal(capsys, "predict", "multi", "in.csv")
    assert len(rows(capsys, "multi", "in.csv", "--category-column", "category")) == 10


def test_a_category_that_was_only_asked_about_is_no_finding(multi, capsys):
    write_csv("in.csv", ["text"], [TASTY], [RUDE], [BLAND])
    asked = "in.csv", "--aspects", "food,room"
    assert report(capsys, "multi", *asked) == (3, {"food": 2})
    assert [row["mentioned"] for row in rows(capsys, "multi", *asked)][:2] == [True, False]

    found = report(capsys, "single", *asked, flags=["--assume-mentioned"])
    assert found == (3, {"food": 3, "room": 3})
    assert "cannot tell which" in refusal(capsys, "report", "found.csv", "--overwrite")


def test_predictions_may_be_joined_or_filtered_but_not_shuffled(multi, capsys):
    def write(numbers):
        lines = ([1, "Ok", "food", "positive", number] for number in numbers)
        return write_csv("in.csv", ["id", "text", "aspect", "label", "review_number"], *lines)

    assert counts(capsys, write([1, 1, 2, 1, 2, 2]))[0] == 4
    assert counts(capsys, write([2, 2, 5]))[0] == 2
    assert "sort them by review_number" in refusal(
        capsys, "report", write([1, 3, 1]), "--overwrite"
    )


def test_labels_from_elsewhere_are_counted_by_review(multi, capsys):
    header = ["id", "text", "aspect", "label"]
    write_csv("in.csv", header, *([id, *row] for id, row in enumerate(LABELLED)))
    assert counts(capsys, "in.csv")[0] == 2

    lines = [["kettle", f"Fine, day {n}", "food", "positive", 0] for n in range(50)]
    assert counts(capsys, write_csv("in.csv", [*header, "sentence_start"], *lines))[0] == 50
    write_csv("in.csv", header, *(line[:4] for line in lines))
    assert "'kettle' has over 40 texts" in refusal(capsys, "report", "in.csv", "--overwrite")
    assert counts(capsys, "in.csv", "--id-column", "")[0] == 50
