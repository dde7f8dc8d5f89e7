import csv
import html
import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import absa
from absa.evaluation.significance import share_interval
from absa.report import predictions
from absa.report.quotations import Quotation, Sample
from absa.report.tally import PRAISE, Tally
from tests.absa.applying import HOSTILE, output, refusal, write_csv

HEADER = ["id", "text", "aspect", "label", "p_positive", "p_negative", "attended", "when"]
ROWS = [
    ["a", "The soup was tasty and hot.", "food", "positive", 0.9, 0.1, "tasty soup", "2025-01-03"],
    ["a", "The bread was tasty as well.", "food", "positive", 0.9, 0.1, "tasty", "2025-01-03"],
    ["a", "The pie was bland, though.", "food", "negative", 0.2, 0.8, "bland", "2025-01-03"],
    ["b", "Rude staff at the door.", "staff", "negative", 0.1, 0.9, "Rude", "2024-12-30 09:15"],
    ["c", "Slow staff all evening.", "staff", "negative", 0.1, 0.9, "Slow", "2025-01-20"],
    ["c", "We had some food.", "Food", "neutral", 0.1, 0.1, "food", "2025-01-20"],
    ["d", "We came by bus.", "", "", "", "", "", ""],
]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("found.csv", HEADER, *ROWS)


def figures(path="report.csv"):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def page():
    return Path("report.html").read_text("utf-8")


def test_reviews_are_counted_once_for_each_category_side_and_month(capsys):
    output(capsys, "report", "found.csv", "--by", "when")
    names = "group", "category", "reviews", "mentions", "praise", "complaints"
    assert [" ".join(row[name] for name in names) for row in figures()] == [
        "(all) food 4 2 1 1",
        "(all) staff 4 2 0 2",
        "2024-12 staff 1 1 0 1",
        "2025-01 food 2 2 1 1",
        "2025-01 staff 2 1 0 1",
    ]
    assert [figures()[0][f"praise_{part}"] for part in ("share", "low", "high")] == ["0.25", "", ""]
    assert "they have no intervals" in page().partition("<main>")[0]
    complaints = re.search('id="complaints">(.*?)</section>', page(), re.DOTALL)[1]
    assert re.findall("<bdi>(.*?)</bdi>", complaints) == ["staff", "food"]
    assert "The <mark>soup</mark> was <mark>tasty</mark> and hot." in page()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(1, 10**7), st.floats(0, 1))
def test_an_interval_holds_its_share(total, share):
    low, high = share_interval(count := round(share * total), total)
    assert 0 <= low <= count / total + 1e-12 and count / total - 1e-12 <= high <= 1  # noqa: PT018


def test_both_formats_of_predictions_give_one_report(desk, capsys):
    texts = ["food so tasty. staff rude", "- room noisy", "=food bland", ""]
    write_csv("new.csv", ["text", "shop"], *zip(texts, ["+a", "b", "+a", "b"], strict=True))
    results = []
    for name in ("out.csv", "out.jsonl"):
        output(capsys, "predict", "multi", "new.csv", "--split", "--keep", "shop", "--out", name)
        output(capsys, "report", name, "--by", "shop", "--overwrite")
        results.append((page(), figures()))
    assert results[0] == results[1]
    assert {row["group"] for row in figures()} == {"(all)", "'+a", "b"}


def hostile_report(capsys):
    long = "x" * 300
    row = {"id": HOSTILE, "text": HOSTILE + long, "aspect": HOSTILE, "label": "positive"}
    rows = [row | {"attended": ["script", "<b>"], "<i>": HOSTILE}, row | {"id": long, "<i>": long}]
    rows.append(row | {"label": "<u>", "aspect": long, "text": "\ud83d"})
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    output(capsys, "report", "odd.jsonl", "--by", "<i>", "--title", HOSTILE)


def test_users_text_stays_text(capsys):
    hostile_report(capsys)
    assert not re.search(r"<(script|i|u)\b|\x1b|\u202e|https?:", page())
    assert "{{7*7}}" in html.unescape(page())
    assert not [value for row in figures() for value in row.values() if value[:1] in {*"=+-@"}]


def test_typical_quotations_are_confident_common_and_varied():
    sample = Sample()
    for i, word in enumerate(["rude"] * 5 + ["slow"] * 3 + ["odd"]):
        sample.add(Quotation(f"The staff were {word} on day {i}.", [word], 0.9, None))
    sample.add(Quotation("Were they rude, or slow? No.", ["rude", "slow"], 0.4, None))
    assert [each.attended for each in sample.typical(3)] == [["rude"], ["slow"], ["odd"]]


def test_a_long_quotation_is_cut_around_its_attended_word():
    (sample := Sample()).add(Quotation("la " * 900 + "rude" + " la" * 900, ["rude"], 1, None))
    ((text, *_),) = sample.typical(3)
    assert (len(text) < 250, text[0], text[-1], "rude" in text) == (True, "…", "…", True)


def test_the_tally_does_not_grow_with_the_reviews():
    def kept(count):
        rows = ([i, f"Tasty soup number {i}", "food", "positive"] for i in range(count))
        reader = absa.Reader(write_csv("many.csv", HEADER[:4], *rows))
        predictions.count(reader, tally := Tally({"positive": PRAISE}, None))
        assert tally.all.reviews == count
        return len(pickle.dumps(tally))

    assert kept(5000) < 1.1 * kept(500)  # the ids gain a digit


def test_other_labels_need_their_sides_named(capsys):
    write_csv("stars.csv", HEADER[:4], [1, "Fine", "food", 5], [2, "Poor", "food", 1])
    assert "has the labels 1, 5; name those" in refusal(capsys, "report", "stars.csv")
    output(capsys, "report", "stars.csv", "--praise", "4,5", "--complaint", "1")
    assert (figures()[0]["praise"], figures()[0]["complaints"]) == ("1", "1")


def test_predictions_without_an_opinion_make_an_empty_report(capsys):
    write_csv("none.csv", HEADER, ROWS[-1])
    output(capsys, "report", "none.csv")
    assert (figures(), page().count("None found")) == ([], 2)


def test_the_predictions_are_never_replaced(capsys):
    before = Path("found.csv").read_bytes()
    output(capsys, "report", "found.csv", "--out", "found.html", "--overwrite")
    assert (Path("found.csv").read_bytes(), len(figures("found-figures.csv"))) == (before, 2)
    assert "exists" in refusal(capsys, "report", "found.csv", "--out", "found.html")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("found.csv --by shop", "carry it along with absa predict --keep"),
        ("found.csv --csv found.csv --overwrite", "found.csv is also the input"),
        ("found.csv --csv report.html", "must be different files"),
        ("found.csv --out figures.csv", "end figures.csv in .html"),
        ("found.csv --praise negative", "cannot be both"),
        ("raw.csv", "no column 'aspect'"),
        ("empty.csv", "has no predictions"),
    ],
)
def test_what_cannot_be_reported_is_refused(capsys, words, message):
    write_csv("raw.csv", ["id", "text"], [1, "Tasty"])
    write_csv("empty.csv", HEADER)
    assert message in refusal(capsys, "report", *words.split())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [320, 1200])
def test_in_a_browser_the_page_fits_and_has_no_script(capsys, width):
    hostile_report(capsys)
    measure = "d = this.contentDocument; document.body.textContent = 'result ' + "
    measure += (
        "[d.documentElement.scrollWidth, d.scripts.length, d.querySelectorAll('mark').length]"
    )
    frame = f'<iframe width={width} height=9000 src="report.html" onload="{measure}"></iframe>'
    Path("frame.html").write_text(frame)
    flags = "--headless --no-sandbox --disable-background-networking --allow-file-access-from-files"
    flags += " --user-data-dir=profile --dump-dom"
    command = ["chromium", *flags.split(), Path("frame.html").resolve().as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert f"result {width},0,2" in shown
