"""`absa predict` with --split, --keep, --attended and --threshold."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import absa
from absa.data.schema import Schema
from absa.inference import passages
from absa.inference.passages import language_code, sentence_spans, without_markup
from tests.absa import toy
from tests.absa.applying import HOSTILE, output, refusal, rows, write_csv

REVIEW = " food so tasty. staff rude!\nRoom cozy "


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Li paid $3.50 for a 😀 café.", "it was cold."],
        ["很好吃。", "服务很差！"],
        ["A line that was\nwrapped.", "Half a pair \ud83d here."],
        ['"The stew was rich.', 'The wait was long."', "(We left.)", "Twice."],
        ["Try 'em warm.", "Skip the soup.", "The chefs' table is fun."],
        ["No seats :(", "The bar was loud. 😠😠", "We stayed :)"],
        ['A 7" pie.', "The crust (wow!) held.", 'The 9" one sagged. 👎🏽'],
        ["Sie rief: „Gut.“", "„Nein“, sagte er."],
        ["It never got to me.", "I said no.", "I was ill.", "Soap etc. was there.", "Ask Dr. Li."],
        ["1. Good bread.", "I ❤️ Rye Bakers.\n⭐⭐"],
    ],
)
def test_sentences_are_found(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("aB1 .!?。:\"'()\n\r\t\xa0é😀\ud800", max_size=40))
def test_splitting_loses_only_white_space(text):
    pieces = [text[start:end] for start, end in sentence_spans(text)]
    assert all(piece and piece == piece.strip() for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@settings(max_examples=300)
@given(
    st.from_regex(passages._ONE_SENTENCE, fullmatch=True),
    st.sampled_from(["en", "de", "el", "hy", "ar", "my", "ru", "ja", "hi", "am", "kk", "sk"]),
)
def test_what_is_passed_over_as_one_sentence_would_not_be_cut(text, language):
    assert len(sentence_spans(text, language)) <= 1
    assert not passages._MARKUP.search(text)


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Firm beds<br />thin walls<BR><br/>Loud", ["Firm beds", "thin walls", "Loud"]),
        ('<p class="a">So <b>soft</b>.</p><ul><li>Clean</li></ul>', ["So soft.", "Clean"]),
        ("It says &quot;new.&#34; B&amp;B&#x27;s lie.", ['It says "new."', "B&B's lie."]),
        ("Twice &amp;quot;coded&amp;quot;&lt;br /&gt;Ok", ['Twice "coded"', "Ok"]),
        ("<sigh> a<b and c>d, R&D; &notes;", ["<sigh> a<b and c>d, R&D; &notes;"]),
        ("<br />", [""]),
    ],
)
def test_markup_is_taken_out_and_offsets_count_in_the_review(desk, capsys, text, sentences):
    found = rows(capsys, "single", "--text", text, "--split", "--aspects", "room")
    assert [row["text"] for row in found] == sentences
    for row in found:
        assert without_markup(text[row["sentence_start"] : row["sentence_end"]]).text == row["text"]


def test_a_term_is_found_again_among_markup(desk, capsys):
    text = "Tea &amp; cake.<br>The <i>staff</i> &amp; cook were rude."
    write_csv("terms.csv", ["text", "term"], [text, "cake"], [text, "cook"])
    found = rows(capsys, "pss", "terms.csv", "--split")
    assert [(row["aspect"], row["span"]) for row in found] == [
        ("cake", [6, 10]),
        ("cook", [12, 16]),
    ]


@pytest.mark.parametrize("name", ["de", "DE", "de-AT", "de_CH", "deu", "ger", "german"])
def test_a_language_is_known_by_any_of_its_names(name):
    assert len(sentence_spans("Es gab Suppe bzw. Brot.", language_code(name))) == 1


def test_split_answers_as_for_the_sentences_and_keeps_the_reviews_columns(desk, capsys):
    write_csv("new.csv", ["id", "text", "Branch"], ["a", REVIEW, "North"], ["b", "", "South"])
    *found, blank = rows(capsys, "multi", "new.csv", "--split", "--keep", "id,branch")
    sentences = ["food so tasty.", "staff rude!", "Room cozy"]
    alone = rows(capsys, "multi", *(f"--text={text}" for text in sentences), "--attended")
    keys = "text", "aspect", "label", "attended"
    assert [[row[k] for k in keys] for row in found] == [[row[k] for k in keys] for row in alone]
    for row in found:
        assert (row["id"], row["branch"]) == ("a", "North")
        assert REVIEW[row["sentence_start"] : row["sentence_end"]] == row["text"]
        assert all(word in row["text"] for word in row["attended"])
    assert any(row["attended"] for row in found)
    assert (blank["id"], blank["branch"], blank["aspect"]) == ("b", "South", None)


def test_a_term_goes_with_its_sentence_and_is_never_cut(desk, capsys):
    text = "So bland. Yes! Food was tasty. Staff rude."
    write_csv("terms.csv", ["text", "term"], [text, "Yes! Food"], [text, "Staff"])
    found = [row for row in rows(capsys, "pss", "terms.csv", "--split") if row["aspect"]]
    assert [(row["text"], row["span"]) for row in found] == [
        ("Yes! Food was tasty.", [0, 9]),
        ("Staff rude.", [0, 5]),
    ]


def test_a_labelled_review_is_split_once(desk, capsys, caplog):
    write_csv("own.csv", ["text", "category"], [REVIEW, "food"], [REVIEW, "staff"])
    assert len(rows(capsys, "single", "own.csv", "--split", "--aspects", "room")) == 3
    assert "ignores the file's aspects" in caplog.text


def test_kept_cells_stay_text_in_a_sheet_and_keep_their_type_in_json(desk, capsys):
    lines = [{"text": "food tasty"}, {"text": "staff rude", "shop": HOSTILE, "stars": 2}]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, lines)))
    words = "multi", "new.jsonl", "--aspects", "food", "--keep", "shop", "--keep", "stars"
    assert [(r["shop"], r["stars"]) for r in rows(capsys, *words)] == [(None, None), (HOSTILE, 2)]
    sheet = output(capsys, "predict", *words, "--format", "csv")
    first, second = csv.DictReader(sheet.splitlines())
    assert (first["shop"], second["shop"][:9], second["stars"]) == ("", "'=<script", "2")


def test_a_higher_threshold_finds_fewer_categories(desk, capsys):
    def count(*flags):
        return sum(bool(r["aspect"]) for r in rows(capsys, "multi", "test.xml", "--detect", *flags))

    assert count("--threshold", 1e-12) == 36
    assert count("--threshold", 0.5) == count() > 0
    assert count("--threshold", 1 - 1e-12) == 0
    (found,) = absa.Classifier.from_pretrained("multi").predict(["food"], threshold=1e-12)
    assert len(found) == 3


def test_reviews_are_split_unless_the_model_learnt_from_reviews(desk, capsys):
    def texts(model, *flags):
        return {row["text"] for row in rows(capsys, model, "--text", REVIEW, *flags)}

    assert texts("multi") == texts("multi", "--split") != {REVIEW}
    assert texts("multi", "--no-split") == texts("multi", "--aspects", "food") == {REVIEW}
    whole = [replace(s, text=f"{s.text}. It was Monday.") for s in toy.sentences(20)]
    absa.build("m-can-2ro", whole, hidden_size=8).save_pretrained("whole")
    assert texts("whole") == {REVIEW} != texts("whole", "--split")

    for name in ("multi", "whole"):
        model = absa.Classifier.from_pretrained(name)
        found, one = model.predict([REVIEW, " food tasty "], threshold=1e-6)
        assert ({p.text for p in found}, {p.text for p in one}) == (texts(name), {" food tasty "})


@pytest.mark.parametrize(("length", "expected"), [(None, True), (140, True), (400, False)])
def test_an_older_model_is_known_by_the_length_of_its_texts(length, expected):
    schema = Schema(labels=(), categories=(), seen=0, words=(), text_length=length)
    assert passages.learnt_from_sentences(schema) == expected


def test_escaped_line_breaks_and_comments_are_markup_and_a_path_is_not():
    plain = passages.without_markup(r"Fine.\n\nSee C:\new<!-- no -->.")
    assert plain.text == "Fine.\n\nSee C:\\new."


def test_a_language_is_known_by_its_usual_name():
    assert list(map(passages.language_code, ["Greek", "swahili"])) == ["el", "sw"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("multi new.csv --keep shop", "no column 'shop' among 'text', 'gold'"),
        ("multi test.xml --keep shop", "no column 'shop' among nothing"),
        ("multi new.csv --keep gold", "their own 'gold'"),
        ("multi --text ok --keep shop", "needs a FILE"),
        ("multi new.csv --threshold 1", "between 0 and 1"),
        ("multi new.csv --threshold 0.3 --aspects food", "cannot go with named ones"),
        ("single test.xml --threshold 0.3", "needs one of m-at-lstm"),
        ("multi new.csv --no-split --language de", "only to --split"),
        ("multi new.csv --split --language xx", "unknown language 'xx'"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(desk, capsys, words, message):
    write_csv("new.csv", ["text", "gold"], ["food tasty", "x"])
    assert message in refusal(capsys, "predict", *words.split())
