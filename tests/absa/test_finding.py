import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, InputError, Sentence
from absa.data.examples import hold_out, hold_out_no_aspect, select
from absa.data.tagging import SentenceDataset, TaggedTerms, decode
from absa.evaluation.pairs import term_counts, term_scores
from tests.absa import tiny, toy
from tests.absa.applying import output, refusal, rows

TEXT = "food so tasty but staff rude"


def test_plain_text_gives_terms_with_offsets_and_labels(finder):
    found, none, blank = finder.predict([TEXT, "so very today", " "])
    said = [(p.aspect, p.span, p.label) for p in found]
    assert said == [("food", (0, 4), "positive"), ("staff", (18, 23), "negative")]
    assert none == blank == []


def test_named_terms_take_the_place_of_found_ones(finder):
    assert [p.aspect for p in finder.predict([Sentence(TEXT, [Aspect(span=(5, 7))])])[0]] == ["so"]
    found = finder.predict([TEXT, "room noisy"], aspects="staff")
    assert [[p.aspect for p in own] for own in found] == [["staff"], []]


def test_the_threshold_decides_what_is_found(finder):
    assert finder.predict([TEXT], threshold=1 - 1e-15) == [[]]
    assert "tasty" in " ".join(p.aspect for p in finder.predict([TEXT], threshold=1e-15)[0])


@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=8))
def test_tags_give_back_their_spans(finder, runs):
    text, spans = "", []
    for words, is_term in runs:
        part = " ".join(["hot"] * words)
        spans += [(len(text), len(text + part))] * is_term
        text += part + " "
    data = SentenceDataset([Sentence(text, [Aspect(span=span) for span in spans])], finder.schema)
    assert decode(data, 9 * torch.from_numpy(data.tags)) == [spans]


def test_a_gold_term_does_not_split_the_tokens_that_are_tagged(finder):
    data = SentenceDataset([toy.marked("sea[food]", "x")], finder.schema)
    assert (data.lengths.tolist(), data.spans) == ([1], [{(3, 7)}])


def test_spans_and_labelled_spans_are_scored_exactly(finder):
    labels = "positive", "negative", "conflict", "positive"
    sentences = [toy.marked("[a] [b] [c] [d e]", *"wxyz", labels=labels), Sentence("f g")]
    data = TaggedTerms(select(sentences, "term")[0], sentences[1:], finder.schema)
    found = [[(0, 1), (2, 3), (4, 5), (6, 7)], [(0, 1)]]
    scores = term_scores(term_counts(data, found, ["positive"] * 3))
    assert scores["detection"] == {"precision": 3 / 5, "recall": 3 / 4, "f1": 6 / 9}
    assert scores["pairs"] == {"precision": 1 / 4, "recall": 1 / 3, "f1": 2 / 7, "invented": 1}


def test_evaluate_scores_what_predict_finds(finder):
    test = [*tiny.reviews(12, seed=3), toy.marked("[very rude] food", "x")]
    found = finder.predict([sentence.text for sentence in test])
    said = {(p.text, p.span, p.label) for own in found for p in own}
    true = {(s.text, a.span, a.label) for s in test for a in s.aspects}
    f1 = 2 * len(said & true) / (len(said) + len(true))
    assert finder.evaluate(test)["pairs"]["f1"] == pytest.approx(f1)
    assert f1 < 1


def test_sentences_without_terms_are_held_out_by_text():
    train, dev = hold_out(select(toy.sentences(40), "term")[0], 0.25, seed=0)
    no_aspect = [Sentence(dev[0].sentence.text), *(Sentence(f"day {n // 2}") for n in range(40))]
    kept, held = hold_out_no_aspect(no_aspect, train, dev, seed=0)
    assert no_aspect[0] in held
    assert len(held) == 11
    assert not {s.text for s in kept} & {s.text for s in held}


def test_a_batch_without_terms_teaches_only_tags(finder):
    sentences = [toy.sentences(1)[0], Sentence("so very today")]
    data = TaggedTerms(select(sentences, "term")[0], sentences[1:], finder.schema)
    batch = data.for_training().batch(np.array([1]))
    layers = finder.module.network.polarity, finder.module.tagger
    grads = torch.autograd.grad(absa.loss(finder.module(batch), batch), [x.weight for x in layers])
    assert [bool(grad.any()) for grad in grads] == [False, True]


@pytest.mark.parametrize(("model", "pss"), [("mn", "as"), ("tnet", None), ("tnet-lf", "kt")])
def test_every_term_model_can_find_terms(model, pss):
    changes = {"pss": pss, "rounds": 2, "round_epochs": 1} if pss else {}
    trained = toy.train(model, find_terms=True, epochs=6, **changes)
    assert trained.report.metrics["dev"]["detection"]["f1"] > 0.5
    (plain,), served = trained.predict([TEXT]), trained.predict([TEXT] * 100)[-1]
    assert [p.span for p in served] == [p.span for p in plain] != []
    assert served[0].probabilities == pytest.approx(plain[0].probabilities, abs=1e-5)


@pytest.mark.usefixtures("desk")
def test_the_commands_find_terms(finder, capsys):
    finder.save_pretrained("finder")
    found = rows(capsys, "finder", "--text", TEXT)
    assert [(row["aspect"], row["span"]) for row in found] == [
        ("food", [0, 4]),
        ("staff", [18, 23]),
    ]
    assert len(rows(capsys, "finder", "test.xml", "--detect")) == 24
    assert "span with label" in output(capsys, "evaluate", "finder", "test.xml")
    assert "staff" in output(capsys, "explain", "finder", "pss", "--text", TEXT).split(TEXT)[1]
    output(
        capsys, "predict", "finder", "--text", f"{TEXT}.\nroom noisy", "--split", "--out", "p.csv"
    )
    output(capsys, "report", "p.csv")
    assert '"room"' in Path("report.csv").read_text("utf-8")
    assert "--find-terms" in refusal(capsys, "predict", "pss", "--text", TEXT)
    formats = [
        json.loads(Path(n, "model.json").read_text())["format_version"] for n in ("finder", "pss")
    ]
    assert formats == [3, 2]


def test_a_category_model_cannot_find_terms():
    with pytest.raises(InputError, match="find_terms needs a term model: mn"):
        toy.train("at-lstm", find_terms=True)


def test_a_users_own_option_keeps_a_name_that_is_now_a_setting(tmp_path):
    def module(vectors, schema, *, encoder):
        return torch.nn.Linear(encoder, 2)

    own = absa.Architecture("own", "term", module, {"encoder": 3})
    absa.build(own, toy.sentences(4), encoder=5).save_pretrained(tmp_path)
    opened = absa.Classifier.from_pretrained(tmp_path, architecture=own)
    assert opened.settings["encoder"] == opened.module.in_features == 5
