import json
import unicodedata
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from absa.cli import main
from absa.inference.rows import Format
from absa.io.escaping import cell, json_line, plain_json_lines, visible

TEXT = st.text(st.sampled_from("\0\a\b\t\n\r\x1b\x7f\x85\x9b\u2028\u202e\ud83d=+-@'\" 1aé好"))


def acting(text):
    return {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl")}


@given(TEXT)
def test_nothing_that_acts_is_left_and_json_loses_nothing(text):
    assert not acting(visible(text))
    assert acting(cell(text).replace("\r\n", "")) <= {"\t", "\n"}
    assert not cell(text).lstrip().startswith(("=", "@"))
    assert not acting(json_line(text)[:-1])
    assert json.loads(json_line(text)) == text


@given(TEXT | st.text(), st.integers(), st.floats(allow_nan=False, allow_infinity=False))
def test_plain_values_are_written_as_any_others_are(text, whole, fraction):
    row = {"text": text, "span": (0, whole), "more": {text: [None, True], "none": []}}
    assert list(plain_json_lines([row, row])) == [json_line(row)] * 2
    assert json.loads(*plain_json_lines([fraction])) == fraction


@pytest.mark.parametrize("kept", [datetime(2020, 1, 2), b"raw", float("nan"), [{"id": 1j}]])
def test_a_kept_cell_may_hold_anything(kept):
    rows = [{"id": "1", "own": "text"}, {"id": "2", "own": kept}]
    assert Format(["own"], kept=["own"]).lines(rows) == "".join(map(json_line, rows))


def test_ordinary_text_is_left_alone():
    text = "Crème brûlée, 好吃, می\u200cخواهم 👩\u200d🍳 a=b \\ [bold]"
    assert visible(text) == cell(text) == text
    assert visible("a\x1b[2J\nb") == r"a\x1b[2J b"


@pytest.mark.parametrize("text", ["=1+1", " =A1", "+ great", "-1+1", "@SUM(A1)", "\tx", "＝1"])
def test_a_formula_becomes_text(text):
    assert cell(text) == "'" + text


def test_a_signed_label_stays_a_number():
    assert [cell("-1"), cell("+0.5")] == ["-1", "+0.5"]


def test_an_error_message_cannot_act_on_the_terminal(capsys):
    assert main(["compare", "\x1b[2J\nrun", "b"]) == 2
    assert capsys.readouterr().err == "absa: error: \\x1b[2J run does not exist\n"
