from copy import deepcopy

import numpy as np
import pytest
import torch

import absa
import absa.demo
from absa.data.datasets import encode
from absa.data.examples import select
from absa.evaluation import scoring as evaluation
from absa.evaluation.metrics import detection_scores, scores
from absa.evaluation.scoring import evaluate
from absa.io.progress import Progress
from absa.models.config import resolve_config
from absa.training import loop
from absa.training.optimiser import optimising
from absa.training.schedule import Stage
from absa_kernels import info, use_backend
from tests.absa import toy

needs_native = pytest.mark.skipif(
    not info()["backends"]["native"]["available"], reason="the native back end is not built"
)

PAPER = {"recipe": "paper"}


def weights(classifier):
    return classifier.module.state_dict()


@pytest.mark.parametrize(("model", "stock"), [("at-lstm", "Adagrad"), ("mn", "Adam")])
def test_updating_touched_rows_equals_the_dense_optimiser(model, stock):
    sentences = toy.sentences(12)
    classifier = absa.build(model, sentences, **toy.small(model, batch_size=2))
    ours, settings = classifier.module.double(), resolve_config(model, PAPER).settings
    theirs = deepcopy(ours)
    dense = getattr(torch.optim, stock)(theirs.parameters(), settings.learning_rate)
    with optimising(ours, settings) as optimiser:
        for batch in classifier.batches(sentences):
            toy.step(ours, batch, optimiser, 0)
            absa.loss(theirs(batch), batch).backward()
            dense.step()
            dense.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-10)
    assert not ours.words.sparse


def test_averaging_shows_the_running_mean_and_leaves_training_alone():
    classifier = absa.build("at-lstm", toy.AWKWARD, **toy.small("at-lstm", 4))
    (batch,), weight = classifier.batches(toy.AWKWARD), classifier.module.categories
    settings = resolve_config("at-lstm", {"averaging": 0.2, "learning_rate": 0.1}).settings
    mean = 0
    with optimising(classifier.module, settings) as optimiser:
        for share in (1, 9 / 10, 9 / 11, 0.8, 0.8):
            toy.step(classifier.module, batch, optimiser, 0)
            latest = weight.detach().clone()
            mean += share * (latest - mean)
            with optimiser.averaged():
                torch.testing.assert_close(weight, mean)
            assert torch.equal(weight, latest)


@pytest.mark.parametrize("model", ["m-at-lstm", "tnet"])
def test_the_kept_weights_are_those_that_were_scored(model):
    metrics = toy.train(model, epochs=4, averaging=0.9).report.metrics
    assert metrics["dev"] == metrics["history"][metrics["best_epoch"] - 1]["dev"]


@pytest.mark.parametrize(("select", "best"), [("accuracy", 1), ("both", 2)])
def test_selection_can_count_detection(select, best):
    scores = [{"accuracy": a, "detection": {"f1": f1}} for a, f1 in ((0.8, 0.3), (0.7, 0.9))]
    history = [{"epoch": epoch, "dev": dev} for epoch, dev in enumerate(scores, 1)]
    assert Stage("test", 2, select=select).best(history) == best


def test_the_papers_recipe_has_the_papers_values_and_gives_way_to_a_setting():
    can = absa.build("at-can-ro", toy.AWKWARD, hidden_size=4, **PAPER).settings
    expected = {"optimizer": "adagrad", "learning_rate": 0.01, "dropout": 0.7, "patience": 10}
    expected |= {"warmup": 0, "averaging": 0, "init_range": 0.01, "hidden_size": 4}
    assert can.items() >= expected.items()
    assert resolve_config("mn", {"dropout": 0.1, **PAPER}).settings.dropout == 0.1


@needs_native
@pytest.mark.parametrize("size", [32, pytest.param(300, marks=pytest.mark.slow)])
def test_native_and_torch_follow_the_same_loss_curve_for_50_steps(size):
    sentences = absa.read(absa.demo.REVIEWS)
    curves = {}
    for backend in ("native", "torch"):
        sizes = {"hidden_size": size, "embedding_size": size, "batch_size": 25}
        classifier = absa.build("m-can-2ro", sentences, divide_penalty=True, **sizes)
        module, settings = classifier.module, resolve_config(classifier.architecture, {}).settings
        batches = [b for seed in range(4) for b in classifier.batches(sentences, seed=seed)][:50]
        torch.manual_seed(0)
        with use_backend(backend), optimising(module, settings) as optimiser:
            curves[backend] = torch.tensor([toy.step(module, b, optimiser, 0.1) for b in batches])
    assert len(curves["native"]) == 50
    torch.testing.assert_close(curves["native"], curves["torch"], rtol=1e-4, atol=0)


def test_a_seed_decides_the_run_and_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    first = toy.train("m-can-2ro", dropout=0.5)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(99)
    again, other = toy.train("m-can-2ro", dropout=0.5), toy.train("m-can-2ro", dropout=0.5, seed=1)
    torch.testing.assert_close(weights(first), weights(again), rtol=0, atol=0)
    assert not torch.equal(weights(first)["categories"], weights(other)["categories"])


def test_the_test_set_has_no_effect_on_the_model():
    test = [toy.marked("new words for the [food]", "food")]
    one, other = toy.train("at-lstm"), toy.train("at-lstm", test=test)
    assert one.schema == other.schema
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


@pytest.mark.parametrize(("epochs", "unpenalised"), [(1, 0), (3, 1), (4, 2), (12, 5)])
def test_warm_up_leaves_at_least_half_of_the_epochs_penalised(epochs, unpenalised):
    metrics = toy.train("at-can-ro", 10, epochs=epochs).report.metrics
    used = [epoch["penalty_weight"] for epoch in metrics["history"]]
    assert used == [0] * unpenalised + [0.1] * (epochs - unpenalised)
    assert metrics["best_epoch"] > unpenalised


@pytest.mark.parametrize(
    ("accuracies", "warmup", "best", "last"),
    [
        ([0.6, 0.7, 0.7, 0.6, 0.9], 0, 2, 4),
        ([0.6, 0.5, 0.7, 0.6, 0.6, 0.9], 0, 3, 5),
        ([0.9, 0.5, 0.6, 0.5, 0.5, 0.9], 2, 3, 5),  # nothing is chosen or counted in the warm-up
        ([None, None, None, None, 0.7, 0.6, 0.6, 0.9], 0, 5, 7),  # nor counted on the plateau
    ],
)
def test_the_best_epoch_is_kept_and_patience_ends_the_run(
    monkeypatch, accuracies, warmup, best, last
):
    classifier = absa.build("at-can-rs", toy.AWKWARD, **toy.small("at-can-rs", 4))
    data = encode(select(toy.AWKWARD, "category")[0], classifier.schema, "category")
    states = []

    def scripted(module, dev, select):
        accuracy = accuracies[len(states)]
        states.append(deepcopy(module.state_dict()))
        return {"accuracy": accuracy or 0.5, "predicted": {"a": 1, "b": int(bool(accuracy))}}

    monkeypatch.setattr(loop, "evaluate", scripted)
    trainer = loop.Trainer(
        data, resolve_config(classifier.architecture, {}).settings, Progress(False)
    )
    stage = Stage("test", len(accuracies), patience=2, penalty_weight=0.1, warmup=warmup)
    fit = trainer.fit(classifier.module, data, stage)
    assert (fit.epoch, len(fit.history)) == (best, last)
    torch.testing.assert_close(weights(classifier), states[best - 1], rtol=0, atol=0)


def test_rs_sharpens_attention_and_ro_separates_it():
    def attention(model, **changes):
        history = toy.learn(model, epochs=16, **changes).report.metrics["history"]
        return history[-1]["dev"]["attention"]

    strong = {"penalty_weight": 0.5, "warmup": 8}
    plain = attention("at-lstm")
    assert attention("at-can-rs", **strong)["rs"] < plain["rs"] / 2
    assert attention("at-can-ro", **strong)["overlap"] < plain["overlap"] / 2


def test_attention_figures_match_values_worked_out_by_hand():
    class Fixed(torch.nn.Module):
        def forward(self, batch):
            return absa.Output(torch.zeros(2, 2), torch.tensor([[0.5, 0.5, 0], [0, 0.25, 0.75]]))

    sentences = [toy.marked("[a] [b] c", "food", "room")]
    schema = absa.build("lstm", sentences, **toy.small("lstm")).schema
    found = evaluate(Fixed(), encode(select(sentences, "category")[0], schema, "category"))
    ro = (0.5**2 + 0.375**2 + 2 * 0.125**2) ** 0.5
    expected = {"rs": 0.5 + 0.375, "ro": ro, "overlap": 0.25, "product": 0.125}
    assert found["attention"] == pytest.approx(expected)


def test_scores_match_values_worked_out_by_hand():
    gold, predicted = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 0, 0])
    expected = {"accuracy": 3 / 6, "macro_f1": (4 / 7 + 2 / 4 + 0) / 3}
    assert scores(gold, predicted, 3) == pytest.approx(expected)
    assert scores(gold, predicted, 4) == pytest.approx(expected)  # a label that never occurs

    mentioned, detected = np.array([[1, 1, 0], [0, 1, 1]], bool), np.eye(2, 3, dtype=bool)
    assert detection_scores(mentioned, detected) == {"precision": 1, "recall": 0.5, "f1": 2 / 3}
    assert detection_scores(mentioned, detected & False) == {"precision": 0, "recall": 0, "f1": 0}


def test_an_unseen_test_label_counts_as_wrong_and_an_unseen_category_is_reported():
    test = [toy.marked("[food] and [wifi]", "food", "internet", labels=["mixed"])]
    metrics = toy.train("at-lstm", test=test).report.metrics
    assert metrics["test"]["accuracy"] == 0
    assert metrics["data"]["test"]["dropped"] == {"aspects of a category unseen in training": 1}


@pytest.mark.parametrize("learnt", [False, True])
def test_a_model_that_detects_few_categories_is_warned_of(monkeypatch, capsys, learnt):
    monkeypatch.setattr(evaluation, "detection_scores", lambda *_: {"recall": learnt, "f1": 0})
    monkeypatch.setattr(evaluation, "constant_heads", lambda _: ["polarity"])  # never detection
    toy.train("m-at-lstm", 10, progress=True)
    assert ("detects only 0% of dev's aspect categories" in capsys.readouterr().err) != learnt


def test_binary_leaves_two_labels():
    classifier = absa.build("lstm", toy.AWKWARD, **toy.small("lstm", binary=True))
    assert classifier.schema.labels == ("negative", "positive")


@pytest.mark.parametrize("backend", ["torch", pytest.param("native", marks=needs_native)])
def test_metrics_name_the_back_end_that_ran(backend):
    assert toy.train("mn", backend=backend).report.metrics["backend"] == backend


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("mn", {"epochs": 0}, "epochs must be a whole number above 0, not 0"),
        ("mn", {"epochs": 2.5}, "epochs must be a whole number"),
        ("mn", {"dropout": 1}, "dropout must be at least 0 and under 1"),
        ("mn", {"learning_rate": float("nan")}, "learning_rate must be a number above 0"),
        ("mn", {"learning_rate": 1e30, "epochs": 5}, "the loss became .*lower the learning rate"),
        ("mn", {"recipe": "best"}, "recipe must be one of tuned, paper, not 'best'"),
        ("mn", {"epoch": 3}, "no setting 'epoch'"),
        ("mn", {"hidden_size": 3}, "hidden_size does not apply to mn"),
        ("mn", {"gamma": 0.5}, "gamma does not apply to mn without pss"),
        ("at-lstm", {"warmup": 1}, "warmup does not apply to at-lstm"),
        ("gcae", {"widths": []}, "widths must be a list"),
        ("tnet", {"pss": "as"}, "models that fit: mn, tnet-att$"),
        ("at-lstm", {"pss": "kt"}, "models that fit: mn, tnet-lf, tnet, tnet-att$"),
        ("mn", {"device": "abacus"}, "cannot use the device 'abacus'"),
        ("mn", {"device": "meta"}, "cannot use the device 'meta'"),
        ("mn", {"backend": "fast"}, "unknown back end 'fast'"),
        ("mn", {"count": 1}, "too few to hold some out"),
        ("mn", {"count": 0}, "no usable aspects: it is empty"),
        (
            "mn",
            {"dev": ["text"]},
            "the dev data must be a path, a data frame, or a list of absa.Sentence",
        ),
    ],
)
def test_a_bad_setting_is_named(model, changes, message):
    with pytest.raises(absa.InputError, match=message):
        toy.train(model, **changes)


def test_one_label_is_not_enough():
    with pytest.raises(absa.InputError, match=r"only \['positive'\]"):
        absa.build("mn", [toy.marked("good [food]", "food")])
