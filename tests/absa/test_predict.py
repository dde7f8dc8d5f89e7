import csv
import io
import json
import sys
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
import torch

import absa
from absa import Aspect, Classifier, Sentence
from absa.cli import main
from absa.evaluation import scoring as evaluation
from absa.inference import streaming
from absa.inference.questions import Question
from absa.inference.reviews import NUMBER
from tests.absa import toy
from tests.absa.applying import HOSTILE, output, pipe, refusal, rows, write_csv
from tests.absa.launching import torchrun

pytestmark = pytest.mark.usefixtures("desk")


def pairs(found, *keys):
    return [tuple(row[key] for key in keys) for row in found]


@pytest.mark.parametrize("model", ["multi", "single", "pss", "blind"])
@pytest.mark.parametrize("chunk", [1, 5, 1000])
def test_rows_are_the_python_predictions_in_the_inputs_order(model, chunk, capsys):
    found = rows(capsys, model, "test.xml", "--chunk", chunk)
    sentences = absa.read("test.xml")
    expected = [p for each in Classifier.from_pretrained(model).predict(sentences) for p in each]
    assert pairs(found, "id", "text", "aspect", "label", "gold") == [
        (p.id, p.text, p.aspect, p.label, p.gold) for p in expected
    ]
    assert len(found) == 24
    for row, prediction in zip(found, expected, strict=True):
        assert row["probabilities"] == pytest.approx(prediction.probabilities, abs=1e-5)


def test_one_pass_finds_what_detection_says_and_classifies_it_as_if_asked():
    sentences = toy.sentences(30)
    classifier = absa.build("m-can-2ro", sentences, **toy.small("m-can-2ro", init_range=1.0))
    classifier.module.eval()
    logits = torch.cat([classifier.module(b).detection for b in classifier.batches(sentences)])
    threshold = logits.flatten().sort().values[44:46].mean()
    classifier.module.detection.bias.data -= threshold
    found = classifier.predict([sentence.text for sentence in sentences])
    assert sum(map(len, found)) == 45
    for sentence, own, detected in zip(sentences, found, logits > threshold, strict=True):
        names = np.array(classifier.schema.categories)[detected.numpy()].tolist()
        assert [p.aspect for p in own] == names
        for prediction in own:
            ((asked,),) = classifier.predict([sentence.text], aspects=prediction.aspect)
            assert prediction.probabilities == pytest.approx(asked.probabilities, abs=1e-5)
            assert prediction.attention == pytest.approx(asked.attention, abs=1e-5)


def test_a_file_a_pipe_and_text_give_the_same(capsys, monkeypatch):
    texts = ["food so tasty but staff rude", "room noisy"]
    Path("reviews.txt").write_text("\n".join(texts))
    expected = rows(capsys, "single", "--aspects", "all", "reviews.txt")
    assert pairs(expected, "id", "aspect") == [(n, a) for n in "12" for a in sorted(toy.OPINIONS)]
    assert rows(capsys, "single", "--aspects=all", *(f"--text={t}" for t in texts)) == expected
    pipe(monkeypatch, Path("reviews.txt").read_bytes())
    assert rows(capsys, "single", "--aspects", "all") == expected


def test_named_aspects_replace_the_files_and_keep_its_labels(capsys):
    write_csv("in.csv", ["text", "category", "label"], ["food tasty", "Food", "positive"])
    found = rows(capsys, "single", "in.csv", "--aspects", "STAFF, food,staff")
    assert pairs(found, "aspect", "gold") == [("staff", None), ("food", "positive")]


def test_detect_ignores_the_files_aspects(capsys):
    texts = [f"--text={sentence.text}" for sentence in absa.read("test.xml")]
    detected = rows(capsys, "multi", "test.xml", "--detect")
    keys = "text", "aspect", "label", "gold"
    assert pairs(detected, *keys) == pairs(rows(capsys, "multi", *texts), *keys)


def test_a_term_model_looks_for_whole_terms_wherever_they_stand(capsys):
    texts = ["--text", "Fish  soup, seafood, FOOD and food.", "--text", "nothing"]
    found = rows(capsys, "pss", *texts, "--aspects", "food,fish soup")
    assert pairs(found, "id", "aspect", "span") == [
        ("1", "Fish  soup", [0, 10]),
        ("1", "FOOD", [21, 25]),
        ("1", "food", [30, 34]),
        ("2", None, None),
    ]


def test_the_output_grows_no_faster_than_a_text_with_many_terms(capsys):
    sizes = []
    for times in (100, 200):
        text = ("food tasty, " + "so very " * 8) * times
        lines = output(capsys, "predict", "pss", "--text", text, "--aspects", "food")
        sizes.append(len(lines))
    assert sizes[1] < 2.1 * sizes[0]
    found = list(map(json.loads, lines.splitlines()))
    assert {row["text"][slice(*row["span"])] for row in found} == {"food"}
    assert [row["text_start"] + row["span"][0] for row in found] == list(range(0, len(text), 76))


def test_every_row_of_a_sheet_gets_a_row_even_if_nothing_can_be_said(capsys, caplog):
    given = [("a", "wifi slow", "wifi"), ("b", "hello", ""), ("c", "food tasty", "food")]
    assert main(["predict", "single", write_csv("in.csv", ["id", "text", "aspect"], *given)]) == 0
    out, err = capsys.readouterr()
    found = [json.loads(line) for line in out.splitlines()]
    assert pairs(found, "id", "aspect") == [("a", "wifi"), ("b", None), ("c", "food")]
    assert [row["label"] is None for row in found] == [True, True, False]
    assert "sentences: 3, predictions: 1, with no aspect: 1" in err
    assert "1 of the rows got no label" in caplog.text


def test_a_category_that_the_model_lacks_keeps_its_place():
    classifier = Classifier.from_pretrained("multi")
    sentence = Sentence("ok", [Aspect(category=name) for name in ("wifi", "food", "bar", "room")])
    ask = Question(classifier.architecture, classifier.schema)
    (own,) = streaming.answers(classifier, ask, [sentence])
    assert [p and p.aspect for p in own] == [None, "food", None, "room"]


@pytest.mark.parametrize(("model", "offsets"), [("single", []), ("pss", ["start", "end"])])
def test_csv_holds_what_jsonl_does(model, offsets, capsys):
    expected = rows(capsys, model, "test.xml")
    assert output(capsys, "predict", model, "test.xml", "--out", "new/out.CSV") == ""
    text = Path("new/out.CSV").read_bytes().decode()
    assert text == "\ufeff" + output(capsys, "predict", model, "test.xml", "--format", "csv")
    found = list(csv.DictReader(io.StringIO(text[1:])))
    chances = ["p_negative", "p_positive"]
    last = ["gold", "text_start", NUMBER] if offsets else ["gold", NUMBER]
    assert list(found[0]) == ["id", "text", "aspect", *offsets, "label", *chances, *last]
    keys = "id", "text", "aspect", "label", "gold"
    assert pairs(found, *keys) == pairs(expected, *keys)
    for row, other in zip(found, expected, strict=True):
        assert [int(row[key]) for key in offsets] == (other["span"] or [])
        assert [float(row[key]) for key in chances] == pytest.approx(
            list(other["probabilities"].values()), abs=1e-7
        )


def test_hostile_text_stays_text(capsys):
    Path("in.jsonl").write_text(json.dumps({"id": "@A1", "text": HOSTILE + "\n;x"}))
    words = "predict", "single", "in.jsonl", "--aspects", "food"
    line = output(capsys, *words)
    assert line[:-1].isprintable()
    assert json.loads(line)["text"] == HOSTILE + "\n;x"
    (row,) = csv.DictReader(io.StringIO(output(capsys, *words, "--format", "csv")))
    assert row["id"] == "'@A1"
    assert row["text"].startswith("'=<script>")
    assert row["text"].replace("\n", "").isprintable()


def test_an_endless_input_is_answered_as_it_comes():
    classifier, read = Classifier.from_pretrained("single"), count()
    endless = (Sentence("food tasty", id=str(number)) for number in read)
    ask = Question(classifier.architecture, classifier.schema, "all")
    chunks = streaming.chunks(streaming.answerable(endless, ask, "it"), 10)
    assert [len(chunk) for chunk in islice(chunks, 3)] == [10, 10, 10]
    assert next(read) == 30


def test_long_texts_come_fewer_to_a_chunk_and_to_a_batch(monkeypatch):
    assert max(map(len, streaming.chunks([Sentence("food " * 10_000)] * 9, 1000))) == 4
    classifier, sizes = Classifier.from_pretrained("single"), []
    classifier.module.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0].words)))
    texts = ["food " * count for count in (3, 30, 2, 2, 7, 1)]
    together = classifier.predict(texts, aspects="food")
    monkeypatch.setattr(evaluation, "_BATCH_TOKENS", 8)
    for (one,), (other,) in zip(classifier.predict(texts, aspects="food"), together, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-6)
    assert sizes == [45, 33, 11, 1]


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(capsys):
    Path("out.jsonl").write_text("mine")
    Path("in.jsonl").write_text('{"text": "food"}\n' * 2 + '{"text": \n')
    words = ["predict", "single", "in.jsonl", "--aspects=food", "--chunk=1", "--out", "out.jsonl"]
    assert "--overwrite" in refusal(capsys, *words)
    assert main([*words, "--overwrite"]) == 2
    assert "out.jsonl.partial" in capsys.readouterr().err
    assert Path("out.jsonl").read_text() == "mine"
    assert len(Path("out.jsonl.partial").read_text().splitlines()) == 2

    Path("in.jsonl").write_text('{"text": "food"}\n')
    assert main([*words, "--overwrite"]) == 0
    assert json.loads(Path("out.jsonl").read_text())["aspect"] == "food"
    assert [path.name for path in Path().glob("out.*.partial")] == ["out.jsonl.partial"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("single --text ok --format csv", 'give --aspects "all" or some of food, room, staff'),
        ("single many.txt --out out.csv", "at-lstm cannot find aspects in many.txt"),
        ("pss --text ok", "give --aspects the terms"),
        ("pss --text ok --aspects all", "mn has no categories"),
        ("single --text ok --aspects wifi", "no category 'wifi'; it knows food"),
        ("single --text ok --aspects ,", "aspects must be"),
        ("multi wifi.csv", "no category 'wifi'"),
        ("single terms.xml", "has only aspect terms"),
        ("single test.xml --detect", "--detect needs one of m-at-lstm"),
        ("multi test.xml --text ok", "not both"),
        ("multi absent.csv --out out.csv", "cannot read absent.csv"),
        ("multi test.xml --out out.xlsx", "in .csv or .jsonl"),
        ("multi test.xml --out pss --format csv --overwrite", "not an ordinary file"),
        ("multi test.xml --out test.xml/out.csv", "cannot write test.xml/out.csv"),
        ("multi test.xml --chunk 0", "--chunk must be"),
        ("multi test.xml --device gpu", "cannot use the device 'gpu'"),
        ("test.xml multi", "test.xml is not a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(command, cause, capsys):
    Path("many.txt").write_text("food tasty\n" * (streaming.CHUNK + 5))
    write_csv("wifi.csv", ["text", "category"], ["slow", "wifi"])
    toy.write_xml(Path("terms.xml"), toy.sentences(2), categories=False)
    assert cause in refusal(capsys, "predict", *command.split())


def test_two_processes_write_what_one_does_and_report_bad_input_once(capsys, monkeypatch):
    lines = [json.dumps({"text": sentence.text}) for sentence in toy.sentences(25)]
    text, words = "\n".join(lines), ["predict", "multi", "--aspects", "food,room", "--chunk", "4"]
    Path("good.jsonl").write_text(text)
    Path("bad.jsonl").write_text(text + '\n{"text": ')
    # Seven chunks, so the last round leaves a process idle. Each launch costs seconds.
    commands = [
        words,
        [*words, "bad.jsonl", "--out=bad.csv"],
        [*words, "good.jsonl", "--out=b.csv"],
    ]
    Path("all.py").write_text(f"from absa.cli import main\nfor words in {commands}: main(words)")
    both = torchrun("all.py", input=text)
    assert both.returncode == 0, both.stderr
    assert both.stderr.count("sentences: 25, predictions: 50") == 2
    assert both.stderr.count("absa: error: bad.jsonl, line 26") == 1

    pipe(monkeypatch, text.encode())
    assert both.stdout == output(capsys, *words)
    output(capsys, *words, "good.jsonl", "--out=a.csv")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_a_second_command_with_the_same_output_is_refused_at_once(capsys, monkeypatch):
    words, answer, refusals = ["predict", "single", "test.xml", "--chunk=6"], streaming.answer, []
    Path("link.jsonl").symlink_to("out.jsonl")
    expected = output(capsys, *words)

    def interrupted(*given):
        for name in ("out.jsonl", "link.jsonl"):
            refusals.append(refusal(capsys, *words, "--overwrite", "--out", name))
        return answer(*given)

    monkeypatch.setattr(streaming, "answer", interrupted)
    before = set(Path().iterdir())
    assert main([*words, "--quiet", "--out", "out.jsonl"]) == 0
    assert ["another command is writing to" in line for line in refusals] == [True] * 4
    assert Path("out.jsonl").read_text() == expected
    assert set(Path().iterdir()) - before == {Path("out.jsonl")}


@pytest.mark.parametrize(
    ("stream", "command", "cause"),
    [
        ("stdin", "predict multi", "standard input is closed"),
        ("stdin", "explain multi -", "standard input is closed"),
        ("stdin", "predict multi test.xml --out out.csv", None),
        ("stdout", "predict multi test.xml --out out.csv", None),
        ("stderr", "predict multi test.xml --out out.csv", None),
        ("stdout", "predict multi test.xml", "standard output is closed"),
        ("stdout", "evaluate multi test.xml", "standard output is closed"),
        ("stdout", "explain multi test.xml", "standard output is closed"),
        ("stdout", "models", "standard output is closed"),
    ],
)
def test_a_closed_stream_matters_only_where_it_is_needed(capsys, stream, command, cause):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert main(command.split()) == (2 if cause else 0)
    if cause:
        assert cause in capsys.readouterr().err
    else:
        assert len(Path("out.csv").read_text().splitlines()) == 25
