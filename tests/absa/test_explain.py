import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, Classifier, Sentence
from absa.data.tokens import tokenize
from absa.explain import curves, mined
from absa.explain.cases import _on_words, cases, pieces
from absa.inference import saving
from absa.inference.questions import Question
from absa.io.escaping import visible
from tests.absa import toy
from tests.absa.applying import HOSTILE, output, refusal, rows, write_csv

pytestmark = pytest.mark.usefixtures("desk")
TEXT = "food very tasty yet staff rude"
SCHEMA = absa.Schema(labels=(), categories=(), seen=2, words=("", "a"))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.append(dict(attributes))

    def handle_data(self, data):
        self.text += data


@given(st.text("ab 好é́,'\n\x1b<"))
def test_pieces_make_up_the_text_and_carry_all_the_weight(text):
    tokens = tokenize(text)
    found = pieces(text, tokens, range(len(tokens)), SCHEMA)
    assert "".join(piece.text for piece in found) == visible(text)
    assert [p.unknown for p in found if p.weight is not None] == [t.word != "a" for t in tokens]
    assert sum(piece.weight or 0 for piece in found) == sum(range(len(tokens)))


def test_the_weight_of_punctuation_and_joining_words_is_shown_on_a_word():
    text = "The soup was cold, but not bad."
    found = pieces(text, tokenize(text), [1, 2, 4, 8, 16, 32, 64, 128, 256], SCHEMA)
    shown = {piece.text: piece.weight for piece in found if piece.weight}
    assert shown == {"soup": 7, "cold": 56, "not": 64, "bad": 384}


def test_the_terminal_names_each_models_verdict_and_most_attended_word(capsys):
    out = output(capsys, "explain", "multi", "single", "blind", "--text", TEXT, "--aspects", "all")
    for name, block in zip(("multi", "single"), re.split(r"\n  \w+\n", out)[1:3], strict=True):
        for p in Classifier.from_pretrained(name).predict([TEXT], aspects="all")[0]:
            weight, token = max(zip(p.attention, p.tokens, strict=True))
            verdict = rf"{p.aspect} +{p.label} +{p.probabilities[p.label]:.0%}"
            assert re.search(rf"{verdict}.*\[{token.word} {weight:.2f}\]", block)
    assert "There is none in blind" in out


def test_a_colour_terminal_gets_shades_in_place_of_brackets(capsys, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLORTERM": "truecolor"}.items():
        monkeypatch.setenv(name, value)
    out = output(capsys, "explain", "single", "--text", TEXT, "--aspects", "food")
    assert "48;2;255;" in out
    assert re.sub(r"\x1b\[[\d;]*m", "", out).count(TEXT) == 2


def test_detection_is_the_models_own_and_tells_the_others_what_to_classify():
    models = [Classifier.from_pretrained(name) for name in ("single", "multi")]
    sentences = toy.sentences(6)
    questions = [Question(model.architecture, model.schema) for model in models]
    found = list(cases(models, questions, [Sentence(sentence.text) for sentence in sentences]))
    expected = models[1].module(next(models[1].batches(sentences)))
    for id in range(3):
        own = [case.detections[1][id] for case in found]
        weights = [piece.weight for each in own for piece in each.pieces if piece.text != " "]
        alphas = iter(expected.detection_attention[id].tolist())
        tokens = [tokenize(sentence.text) for sentence in sentences]
        moved = [w for each in tokens for w in _on_words(each, [next(alphas) for _ in each])]
        assert weights == pytest.approx(moved, abs=1e-6)
        chances = expected.detection[:, id].sigmoid().tolist()
        assert [each.probability for each in own] == pytest.approx(chances, abs=1e-6)
    assert any(case.lines for case in found)
    for case, predictions in zip(found, models[1].predict(s.text for s in sentences), strict=True):
        assert [line.aspect for line in case.lines] == [p.aspect for p in predictions]
        assert all(all(line.verdicts) for line in case.lines)


def test_mistakes_are_the_sentences_with_a_wrong_label(capsys):
    found = rows(capsys, "blind", "test.xml")
    wrong = [row for row in found if row["label"] != row["gold"]]
    out = output(capsys, "explain", "blind", "test.xml", "--mistakes")
    assert {row["text"] for row in found} & set(out.splitlines()) == {row["text"] for row in wrong}
    assert out.count("labelled") == len(wrong) > 0
    out = output(capsys, "explain", "multi", "test.xml", "--limit", "2", "--detection")
    assert "Stopped at --limit 2" in out
    assert out.count("mentioned") == 2 * 3


def test_the_rows_of_a_sentence_are_shown_together(capsys):
    write_csv("in.csv", ["text", "category"], [TEXT, "food"], [TEXT, "wifi"])
    out = output(capsys, "explain", "single", "in.csv")
    assert out.splitlines().count(TEXT) == 1
    assert re.search(r"food +\w+ +\d+%.*\n +wifi +not one of the model's categories", out)


def test_each_round_hides_what_earlier_ones_mined():
    def word(text, round, span, effect):
        example = {"id": None, "sentence": text, "aspect": "tea", "span": [4, 7], "entropy": 1}
        found = {"word": text[slice(*span)], "word_span": span, "effect": effect}
        return example | found | {"round": round}

    words = [word("odd tea", 1, [0, 3], "active"), word("odd tea", 1, [0, 3], "active")]
    words += [word("bad tea ok", 1, [8, 10], "misleading"), word("bad tea ok", 3, [0, 3], "active")]
    summary = mined.summarise(words, {"bad tea ok"}, limit=2)
    assert summary.counts == {1: {"active": 2, "misleading": 1}, 3: {"active": 1}}
    assert summary.commonest == {"active": [("odd", 2), ("bad", 1)], "misleading": [("ok", 1)]}
    (_, (first, third)), (_, (_,)) = summary.examples
    assert first.parts == [("bad ", "plain"), ("tea", "term"), (" ", "plain"), ("ok", "misleading")]
    assert (third.number, third.parts[0], third.parts[-1]) == (
        3,
        ("bad", "active"),
        ("ok", "hidden"),
    )


def test_the_terminal_shows_what_a_run_mined(capsys):
    out = output(capsys, "explain", "pss", "--mined", "--limit", "1")
    first, second = map(json.loads, Path("pss/mined.jsonl").read_text().splitlines()[:2])
    assert re.search(rf"round 1, {first['entropy']:.2f} bits +{first['effect']}", out)
    assert re.search(rf"round 2(?=.*<mask>).*\[{second['word']}\]", out)
    assert out.count("bits") == 2


def test_curves_follow_the_history_through_its_stages(capsys):
    metrics = saving.load_metrics(Path("pss"))
    drawn = curves.from_metrics(metrics)
    assert drawn.stages == [[1, 2], [3], [4, 5]]
    assert drawn.kept == 3 + metrics["best_epoch"]
    assert list(drawn.panels["Training loss"].values()) == [e["loss"] for e in metrics["history"]]
    panels = curves.from_metrics(metrics := saving.load_metrics(Path("multi"))).panels
    ro = [epoch["dev"]["attention"]["ro"] for epoch in metrics["history"]]
    assert list(panels["Ro on dev (lower is more orthogonal)"].values()) == ro

    output(capsys, "explain", "multi", "pss", "--curves", "curves.png")
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_page_holds_the_weights_and_needs_nothing_else(capsys):
    output(capsys, "explain", "single", "multi", "--text", TEXT, "--aspects=food", "--html=a.html")
    page = Page("a.html")
    weights = [each["title"] for each in page.attributes if {"style", "title"} <= set(each)]
    models = map(Classifier.from_pretrained, ("single", "multi"))
    expected = [
        w for model in models for w in model.predict([TEXT], aspects="food")[0][0].attention
    ]
    assert list(map(float, weights[:12])) == pytest.approx(expected, abs=6e-4)
    assert len(weights) == (2 + 3) * 6  # detection's too
    links = [each[key] for each in page.attributes for key in ("src", "href") if key in each]
    assert {link[:5] for link in links} == {"#atte", "#trai", "data:"}
    assert not re.search(r"url\(|@import", page.text)


@pytest.mark.parametrize(("model", "pss"), [("m-at-lstm", {}), ("mn", {"pss": "as", "rounds": 1})])
def test_hostile_text_stays_text_wherever_it_stands(model, pss, capsys):
    name, span = '<i x="$\\y$">[red]\x1b', (1, 9)
    data = [
        Sentence(HOSTILE + tail, [Aspect(category=name, span=span, label=name + tail)], id=name)
        for tail in ("a", "b")
    ]
    pss = pss and pss | {"entropy_threshold": 99}
    absa.train(model, data, dev=data, **toy.small(model, epochs=1, **pss)).save_pretrained(name)
    row = {"id": name, "text": HOSTILE, "category": name, "start": 1, "end": 9, "label": name}
    Path("in.jsonl").write_text(json.dumps(row | {"term": HOSTILE[1:9]}))
    words = "explain", name, name, "in.jsonl", "--mined" if pss else "--detection"

    out = output(capsys, *words)
    assert out.replace("\n", "").isprintable()
    assert visible(HOSTILE) in out
    assert visible(name) + "\n" in out
    output(capsys, *words, "--html", "page.html")
    page = Page("page.html")
    assert not page.tags & {"script", "i"}
    assert not any("x" in attributes for attributes in page.attributes)
    assert page.text.count(visible(HOSTILE)) >= 5
    assert Path("page.html").read_text(encoding="utf-8").replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metrics.json", lambda text: text[:99], "truncated or damaged JSON"),
        ("metrics.json", lambda text: "{}", "metrics.json is damaged"),
        ("mined.jsonl", lambda text: text[:-9], "truncated or damaged JSON"),
        ("mined.jsonl", lambda text: text[: text.index("\n") + 1], "it has 1 of"),
        ("mined.jsonl", lambda text: text.replace("word_span", "w"), "mined.jsonl is damaged"),
    ],
)
def test_a_damaged_record_of_training_is_named(name, content, cause, capsys):
    path = Path("pss", name)
    path.write_text(content(path.read_text()))
    assert cause in refusal(capsys, "explain", "pss", "--mined")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("multi", "give a FILE or --text"),
        ("multi absent --text ok", "absent is not a model's folder"),
        ("multi absent", "cannot read absent"),
        ("multi pss test.xml", "no aspects in common"),
        ("single --text ok", "cannot find aspects in --text"),
        ("single test.xml --detection", "needs a multi-task model"),
        ("single --mined", "trained with --pss"),
        ("multi --text ok --mistakes", "needs labelled aspects"),
        ("multi --html test.xml", "must end in .html"),
        ("multi --curves curves.bmp", "must end in .png"),
        ("built --curves curves.png", "has no metrics.json"),
        ("multi test.xml --limit 0", "--limit must be"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(command, cause, capsys):
    Classifier.from_pretrained("single").save_pretrained("built")
    assert cause in refusal(capsys, "explain", *command.split())
