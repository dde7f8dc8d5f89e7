"""Tables as spreadsheets, R, pandas and web services export them, and `absa convert`."""

import csv
import io
import json
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, InputError, Sentence
from absa.cli import main
from absa.data.export import as_csv, as_jsonl
from absa.readers.formats import separated
from tests.absa import toy
from tests.absa.test_corpora import CORPORA, reading
from tests.absa.test_tables import jsonl, table
from tests.absa.test_workbooks import workbook

NAMES = ["text", "category", "label"]


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), content := io.BytesIO())
    return content.getvalue()


def r_table(rows, separator):
    def line(cells):
        return separator.join('"{}"'.format(cell.replace('"', '\\"')) for cell in cells) + "\n"

    return line(rows[0]) + "".join(line([str(n), *row]) for n, row in enumerate(rows[1:], 1))


def by_column(records, shape):
    return {name: shape([record[name] for record in records]) for name in NAMES}


def as_rows(records):
    return [NAMES, *(list(record.values()) for record in records)]


def as_wide(records):
    """Two more rows make sure that each column has a label."""
    rows = [[r["text"], *(r["label"] * (r["category"] == c) for c in "ab")] for r in records]
    return [["text", "a", "b"], *rows, ["", "neutral", ""], ["", "", "neutral"]]


EXPORTS = {
    "wrapped": lambda r: json.dumps({"reviews": len(r), "errors": [], "data": r}, indent=1),
    "wrapped twice": lambda r: json.dumps({"meta": {"page": 1}, "result": {"opinions": r}}),
    "by id": lambda r: json.dumps({f"s{n}": record for n, record in enumerate(r)}),
    "by column": lambda r: json.dumps(by_column(r, lambda v: dict(enumerate(v))), sort_keys=True),
    "lists": lambda r: json.dumps({"data": by_column(r, list)}),
    "split": lambda r: json.dumps({"columns": NAMES, "index": [], "data": as_rows(r)[1:]}),
    "r with spaces": lambda r: r_table(as_rows(r), " "),
    "r with tabs": lambda r: r_table(as_rows(r), "\t"),
    "r with commas": lambda r: r_table(as_rows(r), ","),
    "parquet": parquet,
    "wide": lambda r: table(as_wide(r)),
}
TEXTS = st.text('ab ,;"é好', min_size=1).filter(str.strip)
RECORDS = st.fixed_dictionaries(
    {"text": TEXTS, "category": st.sampled_from("ab"), "label": st.sampled_from(["good", "bad"])}
).map(lambda record: {name: record[name] for name in NAMES})


@pytest.mark.parametrize("name", EXPORTS)
@given(st.lists(RECORDS, min_size=1, max_size=12))
def test_an_export_gives_back_its_rows(reviews, name, records):
    found = [row for row in reading(absa.Reader(reviews(EXPORTS[name](records)))) if row[0]]
    assert found == [(r["text"], [(r["category"], None, r["label"])]) for r in records]


@given(st.lists(TEXTS.map(str.strip), max_size=5))
def test_a_quoted_column_needs_no_header(reviews, texts):
    texts = ['Rich pie, "long" wait.', *texts]
    for content in (table([[text] for text in texts]), table([[text, ""] for text in texts])):
        assert [sentence.text for sentence in absa.Reader(reviews(content))] == texts


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\tlabel\n1\tRich pie\tgood\n2\tWait\tbad\n", ["Rich pie", "Wait"]),
        ('"text"\n"1" "Rich pie"\n"2" "Wait"\n', ["Rich pie", "Wait"]),
        ("text\n5, no less\n4, at most\n", ["5, no less", "4, at most"]),
        ("id,text\n1,Rich pie,\n2,Wait,\n", ["Rich pie", "Wait"]),
    ],
)
def test_a_cell_too_many_is_a_rows_name_only_as_r_writes_it(reviews, content, texts):
    assert [sentence.text for sentence in absa.read(reviews(content))] == texts


WIDE = [
    ["id", "review", "Food, drinks", "staff", "price", "verified", "notes"],
    [1, "Rich pie", "Positive", "neg", "", 1, ""],
    [2, "We went", "none", "-", "", 0, ""],
    *([[3, "We went", "", "", "", 0, ""]] * 60),
    [4, "Dear", "", "so-so", "negative", 1, "ask Kim"],
]
WIDE_RECORDS = [dict(zip(WIDE[0], row, strict=True)) for row in WIDE[1:]]


@pytest.mark.parametrize(
    "content",
    [table(WIDE), workbook(Data=WIDE), jsonl(*WIDE_RECORDS), parquet(WIDE_RECORDS)],
    ids=["csv", "xlsx", "jsonl", "parquet"],
)
def test_a_column_for_each_category(reviews, content):
    reader = absa.Reader(reviews(content))
    assert [aspects for _, aspects in reading(reader.grouped())] == [
        [("Food, drinks", None, "positive"), ("staff", None, "negative")],
        [],
        [],
        [("staff", None, "so-so"), ("price", None, "negative")],
    ]
    assert "categories from 'Food, drinks', 'staff'" in reader.layout


@pytest.mark.parametrize(
    ("rows", "named", "labels"),
    [
        ("1.0,-2,1\ny,4.0,0,-1", None, [["positive"], ["neutral", "negative"]]),  # ASAP
        ("1.0,-2,2\ny,4.0,0,-1", None, [["-2", "2"], ["0", "-1"]]),
        ("1.0,,1\ny,4.0,0,-1", None, [["1"], ["0", "-1"]]),
        ("1.0,0,1\ny,4.0,1,0", None, [[], []]),
        ("1.0,5,\ny,4.0,3,1", ["A", "b"], [["5"], ["3", "1"]]),
        ("1.0,good,bad\ny,4.0,good,bad", [], [[], []]),
    ],
)
def test_numbers_in_category_columns(reviews, rows, named, labels):
    found = absa.read(reviews(f"text,star,a,b\nx,{rows}"), category_columns=named)
    assert [[aspect.label for aspect in sentence.aspects] for sentence in found] == labels


SPLITS = json.dumps({"train": [{"text": "A"}], "test": [{"text": "B"}, {"id": 2}]})


def test_one_of_several_sets_of_records_is_chosen_by_its_key(reviews):
    reader = absa.Reader(reviews(SPLITS), sheet="test")
    assert (reading(reader), reader.notes) == ([("B", [])], {"objects without a text, skipped": 1})


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (SPLITS, {}, "has records under 'train' and 'test'; choose a key with --sheet"),
        (SPLITS, {"sheet": "dev"}, "no records under the key 'dev'"),
        ('{"data": [{"Meinung": "Gut"}]}', {}, "no text column .* among 'Meinung'"),
        ('{"text": ["a", "b"], "label": [1]}', {}, "'label' and 'text' differ in length"),
        ('{"data": [\n{"text": "A"},\n{"text": "B", "term": "x"}]}', {}, "line 3: the term 'x'"),
        ('{"a": {"text": "A"}, "a": {"text": "B"}}', {}, "the key 'a' twice"),
        ('{"data": [{"text": "A"}, {"text"', {}, "malformed or truncated JSON"),
        ('{"a": ' * 200 + "1" + "}" * 200, {}, "nested too deeply"),
        (table(WIDE), {"category_columns": ["view"]}, "no column 'view' for --category-columns"),
        ("text,a,b\n" + "x,-2,1\n" * 60 + "y,2,1", {}, "line 62: 'a' must be -2, -1, 0 or 1"),
        (parquet(WIDE_RECORDS)[:-9], {}, "a damaged Parquet file"),
    ],
    ids=range(11),
)
def test_an_export_that_is_ambiguous_or_broken_is_refused(reviews, content, options, message):
    with pytest.raises(InputError, match=message):
        absa.read(reviews(content), **options)


def test_parquet_says_which_extra_it_needs(reviews, monkeypatch):
    path = reviews(parquet(WIDE_RECORDS))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r'pip install "absa-kernels\[parquet\]"'):
        absa.read(path)


def test_many_stray_quotes_are_each_parsed_a_few_times(reviews, monkeypatch):
    """Each line closes the quote of the one before it, and opens another."""
    parsed, reader = [], csv.reader

    def counting(lines, *dialect, **style):
        return reader((parsed.append(line) or line for line in lines), *dialect, **style)

    monkeypatch.setattr(separated.csv, "reader", counting)
    found = list(absa.Reader(reviews("id\ttext\n" + '12"\t"wide\n' * 2000)))
    assert [sentence.text for sentence in found] == ['"wide'] * 2000
    assert len(parsed) < 4 * 2000


@st.composite
def sentences(draw):
    text = draw(st.text('ab ,;"=-\n\té😀\x1b', min_size=1).filter(str.strip))
    ends = [
        (a, b) for b in range(len(text) + 1) for a in range(b) if text[a:b] == text[a:b].strip()
    ]
    aspects = st.tuples(
        st.sampled_from([None, "food, drinks", "ROOM#VIEW"]),
        st.none() | st.sampled_from(ends),
        st.sampled_from([None, "positive", "-1"]),
    ).filter(lambda fields: fields[0] or fields[1])
    own = [Aspect(category=c, span=s, label=x) for c, s, x in draw(st.lists(aspects, max_size=3))]
    return text, own, draw(st.sampled_from([None, True, False]))


@given(st.lists(sentences(), min_size=1, max_size=3))
def test_converted_sentences_are_read_back(reviews, drawn):
    given = [Sentence(t, own, id=f"s{n}", overlapping=o) for n, (t, own, o) in enumerate(drawn)]
    assert absa.read(reviews("".join(as_jsonl(given)))) == given

    found = absa.read(reviews("".join(as_csv(given))))
    assert [(s.id, s.overlapping) for s in found] == [(s.id, s.overlapping) for s in given]
    for (old, own), (new, aspects) in zip(reading(given), reading(found), strict=True):
        assert not new.lstrip().startswith(("=", "-"))
        assert new.removeprefix("'") == old.replace("\x1b", r"\x1b")
        assert aspects == [(c, term and term.replace("\x1b", r"\x1b"), x) for c, term, x in own]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_convert_writes_what_was_read(reviews, tmp_path, capsys, suffix):
    path, out = reviews(CORPORA["m-absa"][0] + "bad row"), tmp_path / f"out.{suffix}"
    command = ["convert", str(path), "--skip-bad-rows"]
    assert main([*command[:2], "--out", str(out)]) == 2
    assert [file.name for file in tmp_path.glob("out*")] == []
    assert main([*command, "--out", str(out)]) == 0
    assert absa.read(out) == absa.read(path, skip_bad_rows=True)
    assert main([*command, "--out", str(out)]) == 2
    assert main([*command, "--format", suffix]) == 0
    printed = capsys.readouterr()
    assert printed.out == out.read_bytes().decode("utf-8-sig")
    assert "sentences: 2, aspects: 3; read as text with tuples" in printed.err


@pytest.mark.parametrize("wanted", ["Food,drinks, staff", '"food, drinks",staff'])
def test_aspects_can_name_a_category_with_a_comma(reviews, tmp_path, capsys, wanted):
    trained = absa.build("at-lstm", reviews(table(WIDE)), **toy.small("at-lstm"))
    trained.save_pretrained(tmp_path / "model")
    assert main(["predict", str(tmp_path / "model"), "--text", "Ok", "--aspects", wanted]) == 0
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [row["aspect"] for row in rows] == ["Food, drinks", "staff"]


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize(
    "command", ["stats", "predict single", "evaluate single", "explain single"]
)
def test_every_command_that_reads_can_skip_bad_rows(reviews, capsys, caplog, command):
    path = reviews("text,category,label\ngood food,food,positive\na,b,c,d\n")
    assert main([*command.split(), str(path)]) == 2
    assert "--skip-bad-rows" in capsys.readouterr().err
    assert main([*command.split(), str(path), "--skip-bad-rows"]) == 0
    assert "skipped lines 3; line 3: 4 cells under a header of 3" in caplog.text
