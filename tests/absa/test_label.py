import csv
from pathlib import Path

import pytest

import absa
from absa.readers.tools.sheets import HEADER
from tests.absa.analysing import flat, folder, invent, lexicon, table  # noqa: F401
from tests.absa.applying import output, refusal, write_csv

pytestmark = pytest.mark.usefixtures("lexicon")
CATEGORIES = "--categories", "food,service,ambience"


def opinions(sentence):
    return [(aspect.category, aspect.label) for aspect in sentence.aspects] or [("", "")]


def check(path, columns=HEADER):
    """Corrects every row, as a careful user would."""
    truth, rows = {each.text: opinions(each) for each in flat(invent(60))}, {}
    for row in table(path):
        rows[row["id"]] = [
            row["id"],
            row["text"],
            *truth[row["text"]][0],
            "x",
            row["drawn"],
            row["guess"],
        ]
    write_csv(path, columns, *(row[: len(columns)] for row in rows.values()))


def sentences(*rows):
    found = absa.read(write_csv("sheet.csv", HEADER[:-1], *rows))
    return [(s.id, s.text, [(a.category, a.label) for a in s.aspects], s.chosen) for s in found]


def test_a_sheet_has_whole_random_reviews_and_then_chosen_sentences(capsys):
    output(capsys, "label", "reviews.csv", *CATEGORIES, "--sentences", 40)
    rows = table("labels.csv")
    drawn = {row["id"]: row["drawn"] for row in rows}
    assert list(drawn.values()) == ["at random"] * 30 + ["chosen"] * 10
    assert len({id.partition(":")[0] for id in list(drawn)[:30]}) == 10
    assert {"positive", "negative", ""} == {row["label"] for row in rows}
    own = {f"review {row['id']}": row["text"] for row in table("reviews.csv")}
    assert all(row["text"] in own[row["id"].partition(":")[0]] for row in rows)
    assert not any(row["checked"] for row in rows)


def test_guesses_are_never_taken_for_labels(capsys):
    output(capsys, "label", "reviews.csv", *CATEGORIES)
    for words in (["analyse", "reviews.csv", "--labels"], ["train", "--out", "run", "--train"]):
        assert "still the model's guesses" in refusal(capsys, *words, "labels.csv", "--quiet")


def test_marks_that_were_only_filled_down_are_refused(capsys):
    output(capsys, "label", "reviews.csv", *CATEGORIES)
    rows = [(row | {"checked": "x"}).values() for row in table("labels.csv")]
    with pytest.raises(absa.InputError, match="not one guess was corrected"):
        absa.read(write_csv("labels.csv", HEADER, *rows))


def test_a_second_sheet_keeps_the_first_and_repeats_nothing(capsys):
    output(capsys, "label", "reviews.csv", *CATEGORIES, "--sentences", 60)
    check("labels.csv")
    first = absa.read("labels.csv")
    again = "label", "reviews.csv", "--labels", "labels.csv", "--sentences", 60, "--quiet", "--out"
    assert "also the input" in refusal(capsys, *again, "labels.csv", "--overwrite")
    output(capsys, *again, "more.csv")
    assert {(s.text, s.aspects) for s in first} <= {
        (
            row["text"],
            (absa.Aspect(category=row["category"], label=row["label"]),) if row["label"] else (),
        )
        for row in table("more.csv")
        if row["checked"]
    }
    check("more.csv", HEADER[:-1])  # every guess is right by now
    both = absa.read("more.csv")
    assert sum(not each.chosen for each in both) == 90
    assert len({each.id for each in both}) == len(both)
    output(capsys, "analyse", "reviews.csv", "--labels", "more.csv")
    assert all(row["complaints_high"] for row in table("report.csv"))


@pytest.mark.parametrize(("categories", "mark"), [("food", "x"), ("food,drinks", "")])
def test_other_reviews_labels_stay_random_and_are_checked_again_for_a_new_category(
    capsys, categories, mark
):
    rows = [(s.id, s.text, *own) for s in flat(invent(9, 1)) for own in opinions(s)]
    write_csv("own.csv", HEADER[:4], *rows)
    flags = "--labels", "own.csv", "--categories", categories, "--sentences", 4
    output(capsys, "label", "reviews.csv", *flags)
    earlier = [(row["text"], row["checked"], row["drawn"]) for row in table("labels.csv")][-27:]
    assert earlier == [(row[1], mark, "at random") for row in rows]


def test_chosen_sentences_measure_no_error():
    chosen = [absa.Sentence(s.text, s.aspects, id=s.id, chosen=True) for s in flat(invent(30))]
    assert "drawn at random" in absa.analyse("reviews.csv", chosen).doubt


def test_rows_may_be_added_cleared_and_left_unchecked():
    assert sentences(
        ["r1:1", "Good soup, rude staff", "food", "positive", "X", "at random"],
        ["", "", "service", "Neg", "", ""],
        ["r1:2", "'=We came by bus", "", "", "✓", "At random"],
        ["r2:1", "Cold tea", "drinks", "negative", "yes", "at random"],
        ["", "Cold tea", "price", "neutral", "", ""],
        ["r2:2", "Nice view", "food", "positive", "", "at random"],
        ["r3:1", "Dear wine", "price", "negative", "TRUE", "chosen"],
        ["r4:1", "Dear beer", "price", "positive", "FALSE", "chosen"],
    ) == [
        ("r1:1", "Good soup, rude staff", [("food", "positive"), ("service", "negative")], False),
        ("r1:2", "=We came by bus", [], False),
        ("r2:1", "Cold tea", [("drinks", "negative"), ("price", "neutral")], True),
        ("r3:1", "Dear wine", [("price", "negative")], True),
    ]


def test_a_sheet_may_be_sorted_and_saved_with_semicolons(capsys):
    output(capsys, "label", "reviews.csv", *CATEGORIES, "--sentences", 30)  # all guessed right
    check("labels.csv")
    rows = sorted(table("labels.csv"), key=lambda row: row["text"])
    with Path("saved.csv").open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, [*reversed(HEADER), "notes"], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    assert set(absa.read("saved.csv")) == set(absa.read("labels.csv"))
