"""Small data: the blend, sentences without an opinion, and the baselines."""

import json
import pickle
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import absa
from absa import Aspect, Classifier, InputError, Sentence
from absa.data.datasets import encode
from absa.data.examples import Example, select
from absa.data.features import Features, grams_in, numbering, texts_of, tf_idf, vocabulary
from absa.data.lexicon import COMPLAINT, PRAISE, marks
from absa.data.tokens import tokenize, words
from absa.evaluation.baselines import BagOfWords
from absa.training import blending
from tests.absa import toy
from tests.absa.applying import output, write_csv

QUICK = {"hidden_size": 4, "embedding_size": 4, "epochs": 1}


def reviews(count, seed=0, ending=""):
    """Sentences with one opinion each, and a quarter with none."""
    draw, result = random.Random(seed), []
    for i in range(count):
        name, label = draw.choice(sorted(toy.OPINIONS)), draw.choice(["positive", "negative"])
        fillers = " ".join(draw.sample(toy.FILLERS, 2))
        text = f"{name}{ending} {fillers} {toy.OPINIONS[name][label]}{ending}"
        opinion = Sentence(text, [Aspect(category=name, label=label)])
        result.append(opinion if i % 4 else Sentence(f"we {fillers} came by bus"))
    return result


def pairs(classifier, text):
    return [(p.aspect, p.label) for p in classifier.predict([text])[0]]


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    """Each opinion word has a twin that only this file knows."""
    words = [word for name, own in toy.OPINIONS.items() for word in (name, *own.values())]
    rows = dict(zip([*words, *toy.FILLERS, "we", "bus"], np.eye(17), strict=True))
    rows |= {"yummy": rows["tasty"], "meal": rows["food"]}
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    path.write_text("".join(f"{w} {' '.join(map(str, row))}\n" for w, row in rows.items()))
    return path


@pytest.fixture(scope="module")
def trained(vectors):
    return absa.train("m-can-2ro", reviews(60), vectors=vectors, hidden_size=4, epochs=1)


def test_a_few_rows_teach_pairs_other_forms_of_words_and_no_opinion():
    classifier = absa.train("m-can-2ro", reviews(60), **QUICK)
    scores = classifier.evaluate(reviews(40, 1, ending="ish"))  # no opinion word was seen
    assert (scores["pairs"]["f1"], scores["pairs"]["invented"]) == (1, 0)
    assert scores["baselines"]["bag_of_words"]["pairs"]["f1"] < 0.5
    assert classifier.report.metrics["baselines"]["on"] == "cross-validation"


@pytest.fixture(scope="module")
def content():
    """A model of customers who nearly all praise the staff, and never call them rude."""
    said = [("staff", word, "positive") for word in ("friendly", "helpful", "kind", "smiling")] * 8
    said += [("staff", word, "negative") for word in ("slow", "careless")] * 2
    said += [("soup", word, "negative") for word in ("bland", "soggy", "awful", "stale")] * 2
    said += [("soup", word, "positive") for word in ("tasty", "great")] * 4
    data = [
        Sentence(f"The {name} were {word} {day}.", [Aspect(category=name, label=label)])
        for day, (name, word, label) in enumerate(said)
    ]
    return absa.train("m-can-2ro", data, **QUICK)


@pytest.mark.parametrize("aspects", [None, "staff"])
def test_a_complaint_is_understood_in_words_that_no_labelled_row_has(content, aspects):
    texts = [f"The staff were {own}." for own in ("rude", "not attentive", "attentive")]
    found = content.predict(texts, aspects=aspects)
    assert [each.label for (each,) in found] == ["negative", "negative", "positive"]


@pytest.mark.parametrize("labels", [("negative", "positive"), ("b", "a")])
def test_a_rare_category_that_has_met_only_complaints_takes_no_other_complaint(labels):
    said = [("food", f"The food was {own}", 1) for own in ("tasty", "great", "lovely")] * 12
    said += [("food", "The food was bland", 0), ("service", "The waiter was kind", 1)] * 3
    said += [("price", f"It was not {own} at that cost", 0) for own in ("good", "fair")] * 3
    data = [
        Sentence(f"{text} {day}.", [Aspect(category=name, label=labels[side])])
        for day, (name, text, side) in enumerate(said)
    ]
    model, (bad, good) = absa.train("m-can-2ro", data, **QUICK), labels
    assert pairs(model, "The food was not good.") == [("food", bad)]
    assert pairs(model, "Way too expensive.") == [("price", bad)]
    assert pairs(model, "Food 2/10, service 9/10") == [("food", bad), ("service", good)]
    assert pairs(model, "The food 🤮") == [("food", bad)]
    assert model.predict(["n/a", "No comment."], threshold=0.001) == [[], []]


def test_a_blend_that_has_lost_its_threshold_is_made_no_surer_by_it(content):
    linear = replace(
        content.blend, detection=[1.0, 0.0, 3.0, 0.0], polarity=[content.blend.temperature, 0, 0, 0]
    )
    both = (replace(content, blend=replace(linear, cut=cut)) for cut in (None, -3.0))
    older, newer = (each.predict(["The staff were friendly."], threshold=0.01)[0] for each in both)
    assert min(own.probability for own in older) < 0.1
    assert [own.probability for own in older] == pytest.approx(
        [own.probability for own in newer], abs=0.02
    )


def test_a_written_score_outweighs_the_network_and_the_vectors(trained):
    sure = replace(trained, blend=replace(trained.blend, polarity=[0.0, 1.0, 0.0, 1.0]))
    found = sure.predict(["food: 1 out of 5", "food: 5 out of 5"], aspects="food")
    assert [own.label for (own,) in found] == ["negative", "positive"]


def test_a_word_that_nothing_knows_leaves_the_model_less_sure(content):
    texts = "The staff were.", "The staff were zorbly.", "The staff were zorbly and attentive."
    sure = [own.probabilities["positive"] for (own,) in content.predict(texts, aspects="staff")]
    bare, unknown, marked = np.log(sure) - np.log1p(-np.array(sure))
    assert abs(unknown) < 0.7 * abs(bare) < marked


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Loved it, never disappointing", [PRAISE, PRAISE]),
        ("It isn't very good", [COMPLAINT]),
        ("Not cheap but good", [PRAISE]),
        ("Too sweet, and I came too.", [COMPLAINT]),
        ("A fairly plain box of goods", []),
    ],
)
def test_a_negation_turns_a_words_mark(text, expected):
    assert [mark for _, mark in marks(words(text))] == expected


def test_a_model_that_detects_nothing_blends_only_its_labels():
    test = reviews(40, 1, ending="ish")
    classifier = absa.train("at-can-ro", reviews(60), test=test, blend=True, **QUICK)
    metrics = classifier.report.metrics
    assert (metrics["test"]["accuracy"], metrics["baselines"]["measure"]) == (1, "accuracy")
    assert "detection" not in metrics["dev"]


def test_words_that_only_the_vectors_know_are_understood_and_attended(trained):
    ((found,),) = trained.predict(["meal so very yummy"])
    assert (found.aspect, found.label) == ("food", "positive")
    assert sum(found.attention) == pytest.approx(1, abs=1e-5)
    assert set(np.argsort(found.attention)[-2:]) == {0, 3}
    assert trained.predict(["", "we came by bus"]) == [[], []]


def test_a_script_without_spaces_is_read_in_pairs_of_characters():
    ((example,), _) = select([Sentence("服务差, ok")], "category", opinion_free=True)
    assert texts_of(example) == ["服务", "务差", "差", ",", "ok"]


def test_a_prediction_does_not_depend_on_its_batch(trained):
    sentences = ["staff rude", "zzz", "room so cozy but food bland", "é"]
    for text, together in zip(sentences, trained.predict(sentences, aspects="all"), strict=True):
        for one, other in zip(trained.predict([text], aspects="all")[0], together, strict=True):
            assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)
            assert one.attention == pytest.approx(other.attention, abs=1e-5)


def test_the_frozen_copy_for_many_sentences_answers_as_the_model_does(trained):
    for given in (reviews(25, 2)[1:2], ["meal yummy", "staff rude but room cozy", "by bus", ""]):
        many = trained.predict(given * 100)[: len(given)]
        for own, others in zip(trained.predict(given), many, strict=True):
            for one, other in zip(own, others, strict=True):
                assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)
                assert one.attention == pytest.approx(other.attention, abs=1e-5)


def test_features_are_the_tf_idf_of_scikit_learn():
    examples, _ = select(toy.AWKWARD, "category")
    grams = vocabulary(grams_in, examples)
    expected = (vectorizer := tf_idf(grams_in, grams)).fit_transform(examples).toarray()
    tokens = np.zeros(sum(len(example.tokens) for example in examples), np.int64)
    idf = torch.tensor(vectorizer.idf_).float()
    features = Features(examples, numbering(grams), idf, torch.zeros(1, 0), tokens)
    np.testing.assert_allclose(features.times(torch.eye(len(grams))), expected, atol=1e-5)
    assert len(grams) > 10


@pytest.mark.parametrize("texts", [["zz"], ["zz", "ab", "", "ab ab", "zz"]])
@pytest.mark.parametrize("unused", [0, 1 << 29])  # with so many, a cell's number needs 64 bits
def test_a_sentence_without_known_grams_has_zeros(texts, unused):
    examples = [Example(Sentence(text), (), tokenize(text)) for text in texts]
    tokens = np.zeros(sum(len(example.tokens) or 1 for example in examples), np.int64)
    idf = torch.ones(1).expand(1 + unused)
    features = Features(examples, numbering(["ab"]), idf, torch.zeros(1, 0), tokens)
    assert features.times(torch.ones(1, 1)).flatten().tolist() == pytest.approx(
        [float("ab" in text) for text in texts]
    )


def test_closed_form_cross_validation_equals_refitting():
    x, y = torch.randn(2, 12, 5, dtype=torch.double, generator=torch.Generator().manual_seed(0))
    folds = torch.arange(12) % 4
    duals = blending._ridge(x @ x.T, y, 0.7, folds)
    for fold, held in enumerate(folds == fold for fold in range(4)):
        a, b = x[~held], y[~held]
        weights = torch.linalg.solve(a.T @ a + 0.7 * torch.eye(5).double(), a.T @ b)
        torch.testing.assert_close(x.T @ duals[fold], weights)


def test_dev_scores_are_held_out_even_where_the_linear_model_learnt_dev(capsys, tmp_path):
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnop", k=9)) for _ in range(120)]
    rows = [(word, draw.choice("abc"), draw.choice(["good", "bad"])) for word in words]
    noise = write_csv(tmp_path / "noise.csv", ["text", "category", "label"], *rows)
    out = output(capsys, "train", "--train", noise, "--out", tmp_path / "run", *toy.flags(QUICK))
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert max(metrics["dev"]["pairs"]["f1"], metrics["baselines"]["model"]) < 0.45
    assert "balanced F1 in cross-validation: this model" in out


def test_a_given_dev_set_is_never_learnt_and_scores_as_evaluate_does():
    dev = [*reviews(12, 1), Sentence("zebra", [Aspect(category="room", label="positive")])]
    classifier = absa.train("m-can-2ro", reviews(40), dev=dev, **QUICK)
    assert "zebra" not in classifier.blend.grams
    assert classifier.evaluate(dev).items() >= classifier.report.metrics["dev"].items()


def test_large_data_is_sampled(monkeypatch):
    monkeypatch.setattr(blending, "_MOST_ROWS", 40)
    classifier = absa.train("m-can-2ro", reviews(90), **QUICK)
    assert pairs(classifier, "staff so very rude") == [("staff", "negative")]


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "x", "good"), ("b", "x", "bad")],
        [("a", "x", "good"), ("b", "y", "bad"), ("c", "z", "conflict"), ("\u200b", "x", "bad")],
    ],
)
def test_the_least_data_still_gives_a_model(rows, caplog):
    sentences = [Sentence(text, [Aspect(category=c, label=label)]) for text, c, label in rows]
    for dev in (None, sentences[:1]):
        classifier = absa.train("m-can-2ro", sentences, dev=dev, **QUICK)
        (found,) = classifier.predict(["a new b"], aspects="all")
        assert sum(found[0].probabilities.values()) == pytest.approx(1)
    assert not caplog.text


@pytest.mark.parametrize(
    ("changes", "kept"),
    [({}, True), ({"recipe": "paper"}, False), ({"drop": "sentences"}, False)],
)
def test_the_papers_protocol_leaves_out_sentences_without_an_opinion(changes, kept):
    classifier = absa.build("m-can-2ro", reviews(8), hidden_size=4, **changes)
    assert sum(map(len, classifier.batches([*reviews(8), Sentence(" ")]))) == (8 if kept else 6)
    scores = classifier.evaluate(reviews(8))
    assert (scores["sentences"], scores["opinion_free"]) == (8 if kept else 6, 2)


def test_small_data_changes_only_the_settings_that_are_not_given(trained):
    expected = {"batch_size": 8, "freeze_vectors": True, "hidden_size": 4}
    assert trained.settings.items() >= expected.items()
    assert (
        trained.settings["patience"] * -(-trained.report.metrics["data"]["train"]["sentences"] // 8)
        >= 100
    )
    paper = absa.train("m-can-2ro", reviews(8), recipe="paper", **QUICK)
    assert (paper.settings["batch_size"], paper.blend) == (25, None)


def test_a_model_that_loses_is_told_so(tmp_path, capsys):
    data = toy.write_xml(tmp_path / "a.xml", toy.sentences(40))
    words = "--model", "lstm", "--train", data, "--out", tmp_path, "--quiet", *toy.flags(QUICK)
    out = output(capsys, "train", *words)
    assert "does not beat the commonest answer or a bag of words; things to try: add --vec" in out
    assert "does not beat the commonest answer" in output(capsys, "evaluate", tmp_path, data)


def test_the_saved_baseline_answers_as_scikit_learn_does():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    train, test = (select(toy.sentences(30, seed), "category")[0] for seed in (0, 1))
    schema = absa.build("at-lstm", toy.sentences(30), hidden_size=4).schema
    _, detected = BagOfWords.fit(train, schema, detects=True).guess(test, schema)
    words = TfidfVectorizer(sublinear_tf=True)
    x = words.fit_transform(e.sentence.text for e in train)
    for id, mentioned in enumerate(encode(train, schema, "category").mentioned.T):
        model = LogisticRegression(C=3, class_weight="balanced", solver="liblinear")
        expected = model.fit(x, mentioned).predict(words.transform(e.sentence.text for e in test))
        assert detected[:, id].tolist() == expected.tolist()


def test_predicting_with_a_blend_imports_neither_scikit_learn_nor_scipy(trained, tmp_path):
    trained.save_pretrained(tmp_path)
    code = "import sys; sys.modules.update(sklearn=None, scipy=None); from absa.cli import main;"
    words = "predict", tmp_path, "--text", "meal yummy"
    command = sys.executable, "-c", code + "sys.exit(main(sys.argv[1:]))", *words
    assert '"positive"' in subprocess.check_output(command, text=True)


def test_a_blend_survives_saving_and_pickling_and_is_never_left_out(trained, tmp_path):
    trained.save_pretrained(tmp_path)
    for other in (Classifier.from_pretrained(tmp_path), pickle.loads(pickle.dumps(trained))):
        assert other.evaluate(reviews(9, 1)) == trained.evaluate(reviews(9, 1))
        assert other.predict(["meal yummy"]) == trained.predict(["meal yummy"])
    assert json.loads(Path(tmp_path, "model.json").read_text())["format_version"] == 4
    blend = Path(tmp_path, "blend.safetensors")
    blend.write_bytes(blend.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match=r"blend\.safetensors is damaged"):
        Classifier.from_pretrained(tmp_path)
    blend.unlink()
    with pytest.raises(InputError, match=r"has no blend\.safetensors"):
        Classifier.from_pretrained(tmp_path)
