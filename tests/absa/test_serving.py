"""The copy of a model that `predict` runs: the same answers, and the model left as it was."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune

import absa
from absa import InputError, Sentence
from absa.cli import main
from absa.data.tokens import LazyTokens, tokenize, words_of
from absa.distributed import workers
from absa.inference import serving
from absa.inference.prediction import predict_rows
from absa.models import frozen
from absa_kernels import GRU, LSTM, FrozenLinear
from tests.absa import toy
from tests.absa.applying import output, rows

SENTENCES = [*toy.sentences(100), *toy.AWKWARD]


def built(model):
    return absa.build(model, SENTENCES, **toy.small(model))


def plainly(classifier, sentences, cut=0.0):
    found = predict_rows(classifier, sentences, cut, explained=True)
    return [[absa.Prediction(**row) for row in rows] for rows, _ in found]


def assert_same(found, expected, tolerance=1e-5):
    assert list(map(len, found)) == list(map(len, expected))
    for one, other in zip(sum(found, []), sum(expected, []), strict=True):  # noqa: RUF017
        assert (one.id, one.aspect, one.tokens) == (other.id, other.aspect, other.tokens)
        assert one.probabilities == pytest.approx(other.probabilities, abs=tolerance)
        assert one.attention == pytest.approx(other.attention, abs=tolerance)


@pytest.mark.parametrize("model", absa.MODELS)
def test_every_model_answers_as_it_does_unfrozen(model, monkeypatch):
    monkeypatch.setattr(serving, "_WIDE", 1)
    monkeypatch.setattr(frozen, "_TABLE_FLOATS", 1)
    monkeypatch.setattr("absa.evaluation.scoring._BATCH_TOKENS", 300)
    classifier = built(model)
    served = serving.served(classifier.module, "float32")
    assert any(isinstance(part, FrozenLinear) for part in served.modules())
    expected = plainly(classifier, SENTENCES)
    assert_same(classifier.predict(SENTENCES), expected)
    rough = classifier.predict(SENTENCES, precision="int8")
    assert_same(rough, expected, 0.05)
    assert rough != classifier.predict(SENTENCES)


@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_skipping_the_undetected_categories_changes_no_answer(share):
    classifier = built("m-can-2ro")
    (batch,) = absa.build("m-can-2ro", SENTENCES, batch_size=200).batches(SENTENCES)
    logits = classifier.module.eval()(batch).detection.flatten().sort(descending=True).values
    bounds = torch.cat([logits[:1] + 1, logits, logits[-1:] - 1]).unique().flip(0)
    cut = bounds[round(share * (len(bounds) - 2)) :][:2].mean().detach()
    mixed = [replace(s, aspects=()) if n % 3 else s for n, s in enumerate(SENTENCES)]
    mixed += [Sentence(" "), Sentence("unheard of")]
    found = classifier.predict(mixed, threshold=cut.sigmoid().item())
    assert_same(found, plainly(classifier, mixed, cut.item()))
    assert {0.0: 0, 1.0: 3}.get(share) in (None, len(found[1]))
    assert found[-2] == []


@pytest.mark.parametrize("precision", serving.PRECISIONS)
def test_a_classifier_that_has_predicted_trains_saves_and_sees_writes(precision, tmp_path):
    classifier = built("m-can-2ro")
    module = classifier.module.train()
    before, parts = copy.deepcopy(module.state_dict()), list(module.modules())
    first = classifier.predict(SENTENCES, precision=precision)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert list(module.modules()) == parts
    assert all(part.training for part in parts)

    batch = next(classifier.batches(SENTENCES))
    absa.loss(module(batch), batch, 0.1).backward()
    assert all(weight.grad is not None for weight in module.parameters())
    module.lstm.weight_ih_l0.data.neg_()
    second = classifier.predict(SENTENCES, precision=precision)
    assert second != first
    classifier.save_pretrained(tmp_path / "model")
    saved = absa.Classifier.from_pretrained(tmp_path / "model")
    assert saved.predict(SENTENCES, precision=precision) == second


CHANGES = {
    "a hook": lambda m: m.words.register_forward_hook(lambda _, given, vectors: -vectors),
    "two layers": lambda m: setattr(m, "lstm", LSTM(m.words.width, 16, num_layers=2)),
    "a GRU": lambda m: setattr(m, "lstm", GRU(m.words.width, 16)),
    "a pruned LSTM": lambda m: prune.l1_unstructured(m.lstm, "weight_hh_l0", 0.5),
    "a pruned head": lambda m: prune.l1_unstructured(m.polarity.last, "weight", 0.5),
}


@pytest.mark.parametrize("precision", serving.PRECISIONS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_model_still_acts(change, precision):
    classifier = built("at-lstm")
    CHANGES[change](classifier.module)
    found = classifier.predict(SENTENCES, precision=precision)
    assert_same(found, plainly(classifier, SENTENCES), 0.05 if precision == "int8" else 0)


@given(st.lists(st.lists(st.integers(0, 29), min_size=1, max_size=20), max_size=8))
def test_the_table_gives_each_word_its_row_and_stays_small(batches):
    words, layer = nn.Embedding(30, 4), FrozenLinear(torch.randn(3, 4))
    table = frozen.WordTable(words, layer)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frozen, "_TABLE_FLOATS", 3 * 10)
        for ids in map(torch.tensor, batches):
            assert torch.equal(table(ids), layer(words(ids)))
            assert len(table.locate(ids)[0]) <= 20


@given(st.text() | st.text("aB n't.,-1:\x1b[m"))
def test_lazy_tokens_are_the_tokens(text):
    lazy = LazyTokens(text)
    assert words_of(lazy) == words_of(tokenize(text))
    assert list(lazy) == tokenize(text)


@pytest.mark.usefixtures("desk")
def test_the_flag_gives_what_python_does_in_int8(capsys):
    found = [row["probabilities"] for row in rows(capsys, "single", "test.xml", "--precision=int8")]
    classifier = absa.Classifier.from_pretrained("single")
    expected = classifier.predict(absa.read("test.xml"), precision="int8")
    assert found == [prediction.probabilities for own in expected for prediction in own]
    assert found != [row["probabilities"] for row in rows(capsys, "single", "test.xml")]


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("forks", sorted({False, workers._FORKS}))
def test_workers_write_what_one_does_up_to_a_bad_row(capsys, monkeypatch, forks):
    monkeypatch.setattr(workers, "_FORKS", forks)
    monkeypatch.setattr("absa.cli.predict._OVERLAPPED_CHUNK", 1)
    lines = [json.dumps({"text": sentence.text}) for sentence in SENTENCES]
    Path("good.jsonl").write_text("\n".join(lines))
    Path("bad.jsonl").write_text("\n".join([*lines, '{"text": ']))
    words, before = ["predict", "multi", "--chunk=7"], torch.get_num_threads()
    pool, pools = workers._shared, []
    monkeypatch.setattr(workers, "_shared", lambda *given: pools.append(given) or pool(*given))
    try:
        torch.set_num_threads(1)
        expected = output(capsys, *words, "good.jsonl")
        torch.set_num_threads(3)
        assert output(capsys, *words, "good.jsonl") == expected
        assert len(pools) == 1
        assert main([*words, "bad.jsonl"]) == 2
        assert capsys.readouterr().out == expected
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_precision_that_cannot_be_had_is_refused():
    classifier = built("at-lstm")
    with pytest.raises(InputError, match="must be float32 or int8, not 'fp8'"):
        classifier.predict(SENTENCES, precision="fp8")
    classifier.module.double()
    assert_same(classifier.predict(SENTENCES), plainly(classifier, SENTENCES))
    with pytest.raises(InputError, match="int8 needs a float32 model on the CPU"):
        classifier.predict(SENTENCES, precision="int8")
