"""CSV, TSV and JSON, and the columns that they share with workbooks."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, InputError, Sentence
from absa.data.examples import examples_of
from absa.data.tasks import CATEGORY

PATIO, SOUP = 'Lovely café, "rude" staff; odd', "Cold soup"
ROWS = [
    ["id", "text", "category", "label"],
    ["a", PATIO, "room", "positive"],
    ["b", SOUP, "food", "negative"],
    ["a", PATIO, "staff", "negative"],
]
ROOM, STAFF = Aspect(category="room", label="positive"), Aspect(category="staff", label="negative")
EXPECTED = [
    Sentence(PATIO, [ROOM, STAFF], id="a"),
    Sentence(SOUP, [Aspect(category="food", label="negative")], id="b"),
]


def table(rows, separator=",", **style):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **style).writerows(rows)
    return text.getvalue()


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


CSV = table(ROWS)
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
SAVED = {
    "csv": CSV,
    "tsv": table(ROWS, "\t"),
    "unquoted tsv": "".join("\t".join(row) + "\n" for row in ROWS),
    "semicolons": table(ROWS, ";"),
    "pipes": table(ROWS, "|", quoting=csv.QUOTE_ALL),
    "sep line": "sep=^\n" + table(ROWS, "^"),
    "title": "Reviews\nExported,Monday\n\n" + CSV,
    "empty rows": "\n" + CSV.replace("\n", "\n,,,\n \n"),
    "trailing separator": CSV.replace("\n", ",\n"),
    "spaces": "".join(", ".join(table([[c]]).strip() for c in row) + "\n" for row in ROWS),
    "index column": table([[i or "", *row] for i, row in enumerate(ROWS)]),
    "other names": CSV.replace("id,text,category,label", "Sentence ID,REVIEW, Aspect ,Polarity"),
    "typed labels": CSV.replace("positive", " Pos ").replace("negative", "NEGATIVE."),
    "total row": CSV + "Total,,3,\n",
    "two files joined": table(ROWS[:2]) + table([ROWS[0], *ROWS[2:]]),
    "a no-break space": table([*ROWS[:3], ["a", PATIO.replace(" ", "\xa0"), *ROWS[3][2:]]]),
    "utf-16": table(ROWS, "\t").replace("\n", "\r\n").encode("utf-16"),
    "bom": CSV.encode("utf-8-sig"),
    "doubled returns": CSV.replace("\n", "\r\r\n"),
    "joined by DOS": CSV + "\x1a",
    "jsonl": jsonl(*RECORDS),
    "array": json.dumps(RECORDS),
    "indented": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_is_read_the_same_however_it_was_saved(reviews, name):
    assert absa.read(reviews(SAVED[name]), task="category") == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "```csv\ntext,id\nCold soup,3\n```\n",
        "Here it is:\n~~~\ntext,id\nCold soup,3\n~~~",
        "```text\n\nCold soup\n```\n",
        '```json\n[\n{\n"id": 3,\n"text": "Cold soup"\n}\n]\n```\n',
        '```xml\n<sentences><sentence id="3"><text>Cold soup</text></sentence></sentences>\n```\n',
    ],
)
def test_a_markdown_fence_is_no_review(reviews, content):
    reader = absa.Reader(reviews(content))
    assert [(sentence.id, sentence.text) for sentence in reader] == [("3", SOUP)]
    assert reader.notes["lines of a Markdown fence, skipped"] == 2


@pytest.mark.parametrize("fence", ["", "````\n"])
def test_a_fence_inside_a_review_stays(reviews, fence):
    text = "It says\n```\nerror\n```\nand stops"
    (sentence,) = absa.read(reviews(fence + table([["id", "text"], ["a", text]]) + fence))
    assert sentence.text == text


@pytest.mark.parametrize(
    "aspects",
    [
        {"aspects": [{"category": "room", "label": "pos"}, {"Aspect": "staff", "polarity": "neg"}]},
        {"aspects": {"room": "positive", "staff": "negative"}},
        {"aspects": {"category": ["room", "staff"], "label": ["positive", "negative"]}},
        {"labels": [["room", "positive"], ["staff", "negative"]]},
        {"categories": ["room", "staff"], "labels": ["positive", "negative"]},
        {"category": "room; staff", "label": "positive; negative"},
    ],
    ids=str,
)
@pytest.mark.parametrize("cell", [None, json.dumps, repr], ids=["jsonl", "json cell", "pandas"])
def test_a_list_for_each_sentence(reviews, aspects, cell):
    record = {"id": "a", "text": PATIO, **aspects}
    cells = [v if isinstance(v, str) or not cell else cell(v) for v in record.values()]
    content = table([list(record), cells]) if cell else jsonl(record)
    assert absa.read(reviews(content), task="category") == EXPECTED[:1]


TEAS = "😀 Tea, steak, tea and more tea"


@pytest.mark.parametrize(
    ("fields", "span"),
    [
        ({"term": "tea"}, (14, 17)),
        ({"term": "MORE  tea"}, (22, 30)),
        ({"term": "eak"}, (9, 12)),
        ({"span": "tea", "ordinal": 0}, (8, 11)),  # SetFit counts the one in "steak"
        ({"span": "tea", "ordinal": 2}, (27, 30)),
        ({"aspect": "tea", "from": 27, "to": 30}, (27, 30)),
        ({"term": "tea", "start": "27.0", "end": "3E+01"}, (27, 30)),
        ({"term": "tea", "start": 27}, (27, 30)),
        ({"term": "tea", "start": 27, "end": 29}, (27, 30)),
        ({"term": "tea", "start": 28, "end": 31}, (27, 30)),  # from 1, or in UTF-16
        ({"term": "tea", "start": 30, "end": 33}, (27, 30)),  # in bytes
        ({"start": 2, "end": 5}, (2, 5)),
        ({"span": [2, 5]}, (2, 5)),
        ({"term": "Tea", "offsets": "2:5"}, (2, 5)),
        ({"spans": [[2, 5, "good"]]}, (2, 5)),
        ({"aspects": [{"text": "Tea", "span": [2, 5], "label": "good"}]}, (2, 5)),
    ],
    ids=str,
)
def test_where_a_term_is(reviews, fields, span):
    record = {"text": TEAS, **fields, "label": "good"}
    for content in (jsonl(record), table([list(record), record.values()])):
        (sentence,) = absa.read(reviews(content))
        assert sentence.aspects == (Aspect(span=span, label="good"),)


@pytest.mark.parametrize(
    ("task", "aspect"),
    [
        ("category", Aspect(category="soup")),
        ("term", Aspect(span=(5, 9))),
        (None, Aspect(category="soup", span=(5, 9))),
    ],
)
def test_a_lone_aspect_column_holds_what_the_task_needs(reviews, task, aspect):
    assert absa.read(reviews("text,aspect\nCold soup,soup"), task=task)[0].aspects == (aspect,)


def test_rows_are_grouped_by_id_and_text_or_else_by_text(reviews):
    def sizes(content):
        return [(s.id, len(s.aspects)) for s in absa.read(reviews(content))]

    assert sizes("text,category\nOk,a\nBad,a\nOk,b\n") == [("2", 2), ("3", 1)]
    assert sizes("id,text,category\n1,Ok,a\n2,Ok,a\n1,Bad,a\n1,Ok,b\n") == [
        ("1", 2),
        ("2", 1),
        ("1", 1),
    ]


@pytest.mark.parametrize("id", ["a", ""])
def test_a_text_that_is_given_once_serves_the_rows_below(reviews, id):
    rows = [ROWS[0], ["a", PATIO, "room", "pos"], [id, "", "staff", "neg"]]
    assert absa.read(reviews(table(rows))) == EXPECTED[:1]


def test_an_opinion_without_a_text_is_never_lost_unasked(reviews):
    path = reviews("text,category,label\nOk,a,good\n,b,bad\n,,good\nNA,c,\n")
    with pytest.raises(InputError, match="line 3: the row has an aspect and a label but no text"):
        absa.read(path)
    reader = absa.Reader(path, skip_bad_rows=True)
    assert (len(reader.grouped()), reader.bad_rows) == (1, [3])
    assert [sentence.text for sentence in absa.Reader(path)] == ["Ok", "", "", ""]


@pytest.mark.parametrize(
    ("ids", "opinions", "expected"),
    [
        ("123", "xa xa xb", ["aab"]),
        ("12345", "xa xb yc xa xb", ["ab", "c", "ab"]),
        ("123455", "xa xb ya yb za zb", ["ab", "ab", "ab"]),
        ("112234", "xa xb ya yb za zb", ["ab", "ab", "a", "b"]),
    ],
)
def test_ids_number_the_rows_despite_a_repeated_opinion_or_id(reviews, ids, opinions, expected):
    rows = [[id, *each, "good"] for id, each in zip(ids, opinions.split(), strict=True)]
    found = absa.read(reviews(table([ROWS[0], *rows])))
    assert ["".join(aspect.category for aspect in each.aspects) for each in found] == expected


def test_a_businesss_category_is_not_learned_as_an_aspect(reviews):
    header = ["Business ID", "text", "category", "label"]
    rows = [[n % 2, f"Visit {n}", ["Thai", "Diner"][n % 2], "good"] for n in range(12)]
    path = reviews(table([header, *rows]))
    with pytest.raises(InputError, match="each 'Business ID' has one 'category'"):
        absa.read(path)
    assert len(absa.read(path, columns={"category": "category"})) == 12
    assert len(absa.read(reviews(table([header, *rows, [0, "Dear", "price", "bad"]])))) == 13


def test_any_labels_and_the_overlap_flag(reviews):
    content = "text;category;label;overlap\n好;味;很好;\n好;价;+1,0;YES\nx;c;N/A;0\nx;d;None;\n"
    first, second = absa.read(reviews(content))
    assert [a.label for a in (*first.aspects, *second.aspects)] == ["很好", "1", None, "none"]
    assert (first.overlapping, second.overlapping) == (True, False)


def test_a_mistyped_category_is_no_new_one(reviews):
    found = absa.read(reviews("text,category\nA,food\nB,Food.\nC,ｆｏｏｄ\nD,misc.\n"))
    assert [sentence.aspects[0].category for sentence in found] == ["food"] * 3 + ["misc."]


def test_flags_name_what_is_not_recognised(reviews):
    rows = [["Nr", "Meinung", "Thema", "Note", "to"], *([*row, "me"] for row in ROWS[1:])]
    names = {"id": "nr", "text": "Meinung", "category": "Thema", "label": "Note", "end": ""}
    path = reviews(table(rows, "~").encode("cp1252"))
    assert absa.read(path, columns=names, separator="~", encoding="cp1252") == EXPECTED
    path = reviews(jsonl({"text": "x", "aspects": [{"name": "room", "mood": "pos"}]}))
    assert absa.read(path, columns={"aspect": "name", "label": "mood"})[0].aspects == (ROOM,)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\n"Good" food, slow\n"Two\nlines"\n', ['"Good" food, slow', "Two\nlines"]),
        ('id\ttext\n1\t"So good\n2\tA 12"\n3\t"a\nb"\n', ['"So good', 'A 12"', "a\nb"]),
    ],
)
def test_stray_quotes_swallow_no_rows(reviews, content, texts):
    assert [sentence.text for sentence in absa.read(reviews(content))] == texts


def test_whatever_is_skipped_or_assumed_is_counted(reviews, caplog):
    content = (
        "Title\ntext,category,term,start,label\n"
        ",food,,,good\nsoup,,,,good\ntea tea,food,tea,,good\nmy tea,food,tea,0,good\n"
        "dear,price,cost,,bad\nshort,food\ntext,category,term,start,label\n,,,,good\n"
    )
    reader = absa.Reader(reviews(content), task="category")
    assert [len(sentence.aspects) for sentence in reader] == [0, 0, 1, 1, 1, 1, 0]
    assert reader.notes == {
        "rows above the header, skipped": 1,
        "rows without a text": 2,
        "labels without an aspect, skipped": 1,
        "terms that recur and have no offsets or ordinal, taken as the first": 1,
        "terms found away from their offsets": 1,
        "terms that are not in their text, kept as their category alone": 1,
        "rows with fewer cells than the header, filled with blanks": 1,
        "repeats of the header, skipped": 1,
    }
    assert "from line 3: rows without a text: 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n", {}, "line 1: no text column .* among 'a', 'b'; name it with --text-column"),
        ("text,review\nx,y\n", {}, "line 1: 'text' and 'review' could each be the text"),
        (CSV, {"columns": {"label": "stars"}}, "no column 'stars' for --label-column"),
        (SAVED["jsonl"], {"columns": {"label": "stars"}}, "no column 'stars'"),
        ("text,label\n", {}, "has no row with a text"),
        (CSV + "c,Good, cheap,food,positive\n", {}, "line 5: 5 cells under a header of 4"),
        (CSV + 'c,"Good,food,positive\nd,Bad,food,negative\n', {}, "line 5: a quote is not closed"),
        (CSV.encode("cp1252"), {}, "line 2: not utf-8 text; .* --encoding cp1252"),
        (CSV, {"encoding": "zip"}, "unknown encoding 'zip'"),
        ("text,term\nCold soup,food\n", {}, "line 2: the term 'food' is not in its text"),
        ("text,span,ordinal\nCold soup,soup,1\n", {}, "line 2: .* ordinals count from 0"),
        ("text,term,from\nsoup soup,soup,3\n", {}, "line 2: .* not at offsets 3 .* 2 times"),
        ("text,term,from\nsoup,soup,first\n", {}, "line 2: start must be a whole number"),
        ("text,start,end\nsoup,2,9\n", {}, "line 2: the span 2:9 covers no word"),
        ("text,aspects,labels\nx,a;b,good\n", {}, "line 2: .* 2 for aspect, 1 for label"),
        ("text,aspects\nx,['a'\n", {}, "line 2: the aspect is not a well-formed list"),
        ("text,overlap\nx,maybe\n", {}, "line 2: overlapping must be true or false"),
        (SAVED["jsonl"][:-9], {}, "line 3: malformed or truncated JSON"),
        (SAVED["array"][:-1], {}, "line 1: malformed or truncated JSON"),
        (SAVED["jsonl"] + '["x", "food"]', {}, "line 4: expected a JSON object"),
        (SAVED["jsonl"] + '{"id": 9}', {}, "line 4: no text column"),
        ('{"text": "a", "text": "b"}', {}, "line 1: an object has the key 'text' twice"),
        (jsonl({"text": ["a", "b"]}) * 2, {}, "line 1: the text must be a single value"),
        (jsonl({"text": "a", "aspects": [[0, 1]]}), {}, r"line 1: \[0, 1\] names no aspect"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused_with_its_line_and_the_cause(reviews, content, options, message):
    with pytest.raises(InputError, match=f"reviews.*{message}"):
        absa.read(reviews(content), **options)


TEXTS = st.text("ab,;|\t\n\"' =[{<é好", min_size=1).filter(str.strip)


@given(st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from(",;|"), st.text("pn0-1, é"))
def test_any_text_comes_back_whole_and_its_label_never_changes_its_tokens(
    reviews, texts, separator, label
):
    tokens = []
    for own in (label, "positive"):
        rows = [["text", "category", "label"], *([text, "c", own] for text in texts)]
        records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        for content in (table(rows, separator), jsonl(*records)):
            found = list(absa.Reader(reviews(content)))
            assert [sentence.text for sentence in found] == texts
            tokens.append([examples_of(s, s.aspects, CATEGORY)[0].tokens for s in found])
    assert tokens == tokens[:1] * 4
