"""What holds for every format: streaming, pipes, archives and limits."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sys
import threading
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import InputError
from absa.io.files import Place, decode
from tests.absa.test_tables import CSV, EXPECTED, ROWS, SAVED
from tests.absa.test_workbooks import workbook


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input."""
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "wb", buffering=0) as file:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield file


PACKED = {
    "plain": CSV.encode(),
    "utf-16": CSV.encode("utf-16"),
    "gz": gzip.compress(CSV.encode()),
    "zip": zipped(**{"a.csv": CSV, "README.txt": "", "__MACOSX/._a.csv": ""}),
    "bz2": bz2.compress(CSV.encode()),
    **{f"bz2 -{level}": bz2.compress(CSV.encode(), level) for level in range(1, 9)},
    "xz": lzma.compress(CSV.encode()),
    "xlsx": workbook(Data=ROWS),
    "xlsx in a zip": zipped(a=workbook(Data=ROWS)),
}


@pytest.mark.parametrize("name", PACKED)
def test_files_and_pipes_may_be_packed(reviews, pipe, name):
    # On Windows a pipe holds less than a workbook.
    threading.Thread(target=lambda: (pipe.write(PACKED[name]), pipe.close())).start()
    assert absa.read("-") == absa.read(reviews(PACKED[name])) == EXPECTED


def test_plain_lines_come_through_a_pipe_as_they_are_written(pipe):
    sentences = iter(absa.Reader("-", format="text"))
    for text in ("one", "two"):
        pipe.write(text.encode() + b"\n")
        assert next(sentences).text == text


def test_a_reader_that_has_been_used_can_be_pickled(reviews):
    reader = absa.Reader(reviews("Title\n" + CSV))
    assert reader.grouped() == EXPECTED
    copy = pickle.loads(pickle.dumps(reader))
    assert (copy.notes, copy.grouped()) == ({"rows above the header, skipped": 1}, EXPECTED)


def test_a_file_in_a_zip_is_chosen_by_its_path(reviews):
    path = reviews(zipped(a=CSV, b="other"))
    assert absa.read(path / "a") == EXPECTED
    with pytest.raises(InputError, match="should hold one file, and holds 'a', 'b'"):
        absa.read(path)
    with pytest.raises(InputError, match="has no 'c'"):
        absa.read(path / "c")


@pytest.mark.parametrize(
    "lines",
    [
        ["Good food, slow staff, fair price", "Fine, cheap, near"],
        ["<b>Great</b> food", '"Never" again', "=1+1"],
        ["Would I go back y/n"],
        ["Good food, nice review", "text", "ok"],
        ["[sic] fine", "{wow}", "rated 10/0 by me"],
    ],
)
def test_reviews_that_resemble_another_format_are_plain_text(reviews, lines):
    assert [sentence.text for sentence in absa.Reader(reviews("\n".join(lines)))] == lines


def test_a_reader_merges_nothing_and_numbers_rows_by_their_line(reviews):
    rows = [(s.id, s.text) for s in absa.Reader(reviews('text,n\nOk,1\n\n"a\nb",2\n,3\nOk,4\n'))]
    assert rows == [("2", "Ok"), ("4", "a\nb"), ("6", ""), ("7", "Ok")]


@given(st.text("a\r\né好😀"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.integers(1, 5))
def test_the_text_does_not_depend_on_where_blocks_end(text, encoding, size):
    data = text.encode(encoding)
    blocks = [data[:4], *(data[i : i + size] for i in range(4, len(data), size))]
    assert "".join(decode(blocks, Place(""))) == "".join(decode([data], Place("")))


TEXT = "word " * 2000
REPEATED = {
    "text": lambda n: f"{TEXT}\n" * n,
    "csv": lambda n: "text,category\n" + f'"{TEXT}",food\n' * n,
    "json": lambda n: "[" + ",".join([f'{{"text": "{TEXT}"}}'] * n) + "]",
    "wrapped": lambda n: '{"data": ' + REPEATED["json"](n) + "}",
    "xml": lambda n: (
        "<sentences>" + f"<sentence><text>{TEXT}</text></sentence>" * n + "</sentences>"
    ),
    "triples": lambda n: f"$T$ {TEXT}\nit\n1\n" * n,
}


@pytest.mark.parametrize("format", REPEATED)
def test_a_file_is_never_held_in_memory(reviews, format):
    reader = absa.Reader(reviews(REPEATED[format](1000)))  # 10 MB
    tracemalloc.start()
    try:
        count = sum(sentence.text.strip().endswith("word") for sentence in reader)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 1000
    assert peak < (
        7_000_000 if format == "wrapped" else 3_000_000
    )  # a wrapper is tried as a record


REFUSED = {
    "a PDF file": lambda: b"%PDF-1.7",
    "line 2: the line is over the limit": lambda: "ok\n" + "a" * 3_000_000,
    "line 2: the text is over the limit of 100,000": lambda: "ok\n" + "a " * 60_000,
    "line 1: the text is over": lambda: "$T$ " * 400_000 + "\n" + "a" * 1_000_000 + "\n1",
    "line 2: the term .* is over": lambda: f"text,term\n{'a' * 9000},{'a' * 2000}",
    "line 2: a quote is not closed": lambda: 'text,id\n"' + "\n" * 100_000 + '",1',
    "an object is over the limit": lambda: '{"text": "' + "a" * 3_000_000,
    "JSON is nested too deeply": lambda: '{"text": ' + "[" * 500_000,
    "an XML element is over the limit": lambda: "<sentence><text>" + "a" * 3_000_000,
    "attribute defaults": lambda: '<!DOCTYPE s [<!ATTLIST sentence id CDATA "a">]><sentence/>',
    "over the limit of 1,000 aspects": lambda: "text,category\n" + "Ok,food\n" * 1001,
    "line 2: the list is over": lambda: "text,aspects\nOk," + "a;" * 1001,
    "200 times its size": lambda: zipped(a=b"\n" * 20_000_000),
    "unpacks to over": lambda: gzip.compress((b" " * 9999 + b"\n") * 2000),
    "damaged, password-protected": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1",
    "or not a workbook": lambda: zipped(mimetype="", content=""),
    "truncated or damaged": lambda: PACKED["gz"][:-5],
}


@pytest.mark.parametrize("message", REFUSED)
def test_input_past_the_limits_or_of_another_kind_is_refused(reviews, message):
    with pytest.raises(InputError, match=message):
        absa.read(reviews(REFUSED[message]()))


@pytest.mark.parametrize("name", ["csv", "tsv", "jsonl", "indented", "gz", "zip", "xlsx"])
@given(st.integers(0, 9999), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(reviews, name, start, cut, inserted):
    data = PACKED.get(name) or SAVED[name].encode()
    start %= len(data)
    try:
        outcome = absa.read(reviews(data[:start] + inserted + data[start + cut :]))
    except InputError as error:
        outcome = str(error).splitlines()
        assert len(outcome) == 1
    assert outcome
