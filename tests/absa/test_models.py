from copy import deepcopy
from dataclasses import replace

import pytest
import torch

import absa
from absa_kernels import use_backend
from tests.absa import toy
from tests.absa.oracles import oracle
from tests.targets import TARGETS

every_model = pytest.mark.parametrize("model", absa.MODELS)

# The ops' own tests cover each instruction set; here the default one is enough.
BACKENDS = list(dict.fromkeys(target._replace(isa=None) for target in TARGETS))


def build(model, size=6, **changes):
    classifier = absa.build(model, toy.AWKWARD, **toy.small(model, size, **changes))
    for name, parameter in classifier.module.named_parameters():
        if "bias" in name:  # some start at zero, which would hide a missing one
            torch.nn.init.uniform_(parameter, -0.5, 0.5)
    return classifier


PAPERS = [f"{base}-{kind}" for base in ("at-can", "atae-can", "m-can") for kind in ("rs", "ro")]
PAPERS += ["lstm", "gcae", "at-lstm", "atae-lstm", "m-at-lstm", "m-can-2rs", "m-can-2ro"]
PAPERS += ["mn", "tnet-lf", "tnet", "tnet-att"]
papers_models = pytest.mark.parametrize("model", PAPERS)


@papers_models
def test_the_papers_multi_task_models_are_those_that_detect(model):
    assert absa.MODELS[model].detects == model.startswith("m-")


@papers_models
def test_logits_and_loss_follow_the_equations(model):
    changes = {"mn": {"layers": 2}, "tnet": {"max_distance": 4}}
    changes["m-can-2rs"] = {"divide_penalty": False}
    classifier = build(model, **changes.get(model, {}))
    classifier.module.double()
    (batch,) = classifier.batches(toy.AWKWARD)
    output = classifier.module(batch)

    logits, losses = zip(*(oracle(model)(classifier, s) for s in toy.AWKWARD), strict=True)
    torch.testing.assert_close(output.logits, torch.cat(logits))
    torch.testing.assert_close(absa.loss(output, batch, 1.0), sum(losses) / len(batch))


def logits_and_gradients(module, batch):
    output = module(batch)
    absa.loss(output, batch, 0.5).backward()
    return {"logits": output.logits} | {name: p.grad for name, p in module.named_parameters()}


@every_model
@pytest.mark.parametrize("target", BACKENDS, ids=str)
def test_back_ends_agree_on_logits_and_gradients(model, target):
    classifier = build(model)
    (batch,) = classifier.batches(toy.AWKWARD[:3] if target.interpreted else toy.AWKWARD)
    if isinstance(batch, absa.TermBatch) and classifier.architecture.attends:
        place = torch.arange(len(batch.words))
        batch = replace(
            batch,
            visible=place % 5 != 3,
            supervised=place % 3 == 0,
            targets=(place % 2).float(),
        )
    with use_backend("torch"):
        expected = logits_and_gradients(deepcopy(classifier.module).double(), batch)
    with target.active():
        found = logits_and_gradients(classifier.module.to(target.device), batch.to(target.device))

    largest = max(value.norm() for name, value in expected.items() if name != "logits")
    # PyTorch's own AVX-512 code needs all of one rounding, which is 1.2e-7.
    floor = torch.finfo(torch.float32).eps if target.backend == "torch" else 1e-7
    for name, value in expected.items():
        assert value.norm() > 0, f"{name} is unused"
        error = (found[name].cpu() - value).norm()
        # A query's gradient cancels, so it is also measured against the largest, as the ops' is.
        assert error <= max(1e-5 * value.norm(), floor * largest), name


@every_model
def test_a_prediction_does_not_depend_on_the_rest_of_its_batch(model):
    classifier = build(model, dropout=0.5)
    together = classifier.predict(toy.AWKWARD)
    for sentence, expected in zip(toy.AWKWARD, together, strict=True):
        (alone,) = classifier.predict([sentence])
        assert len(alone) == len(sentence.aspects)
        for one, other in zip(alone, expected, strict=True):
            assert one.probabilities == pytest.approx(other.probabilities, abs=1e-6)
            assert one.attention == pytest.approx(other.attention, abs=1e-6)


@every_model
@toy.stopping(toy.unbeatable)
def test_every_model_but_lstm_learns_an_answer_that_depends_on_the_aspect(model):
    metrics = toy.learn(model).report.metrics
    if model == "lstm":
        assert metrics["test"]["accuracy"] == 0.5
    else:
        assert metrics["test"]["accuracy"] >= 0.95


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))]
)
@toy.stopping(toy.unbeatable)
def test_a_multi_task_model_finds_the_categories_of_plain_text(seed):
    # Dropout and small steps keep detection's attention from saturating on the wrong words.
    start = {"seed": seed, "init_range": 0.5, "category_range": 2.0, "detection_range": 0.3}
    steady = {"hidden_size": 48, "dropout": 0.1, "learning_rate": 0.005}
    settings, _ = toy.learnable("m-can-2ro", epochs=40, **start, **steady)
    held_out = {"dev": toy.mentions(400, 2), "test": toy.mentions(60, 1)}
    classifier = absa.train("m-can-2ro", toy.mentions(240), **held_out, **settings)
    assert classifier.report.metrics["test"]["detection"]["f1"] >= 0.95
    found, nothing = classifier.predict(["the room so noisy but the food very tasty", " "])
    assert [(p.aspect, p.label) for p in found] == [("food", "positive"), ("room", "negative")]
    assert nothing == []


@every_model
def test_a_model_trains_in_an_ordinary_loop(model):
    classifier = build(model)
    optimiser = torch.optim.AdamW(classifier.module.parameters(), 0.01)
    (batch,) = classifier.batches(toy.AWKWARD)
    losses = []
    for _ in range(5):
        losses.append(absa.loss(classifier.module(batch), batch, 0.1))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("model", [m for m in absa.MODELS if absa.MODELS[m].task == "category"])
def test_a_blank_text_gets_a_prediction(model):
    ((prediction,),) = build(model).predict([absa.Sentence("", [absa.Aspect(category="FOOD")])])
    assert sum(prediction.probabilities.values()) == pytest.approx(1)


@papers_models
def test_the_papers_recipe_starts_from_the_papers_weights(model):
    classifier = absa.build(model, toy.AWKWARD, embedding_size=4, recipe="paper")
    module, task = classifier.module, classifier.architecture.task
    assert bool(module.words.trained) != model.startswith("tnet")
    if model == "gcae":
        names = classifier.schema.word_ids(classifier.schema.categories)
        assert torch.equal(module.categories, module.words(torch.tensor(names)))
        return
    for name, parameter in module.named_parameters():
        if task == "term" and "bias" in name:
            assert not parameter.any()
        elif model.startswith("m-") and name.startswith(("categories", "detection")):
            assert 0.01 < parameter.abs().max() <= 1 or parameter.numel() == 1  # the departure
        elif not name.startswith("words."):
            assert 0 < parameter.abs().max() <= 0.01


@pytest.mark.parametrize(
    ("model", "sentences", "message"),
    [
        ("at-lstm", ["plain text"], "cannot find aspects in plain text.*m-can-2ro"),
        ("at-lstm", "plain text", "takes a list"),
        ("at-lstm", [3], "strings or absa.Sentence"),
        ("at-lstm", [toy.marked("[wifi]", "internet")], "no category 'internet'; it knows food"),
        ("mn", [toy.marked("an [\u200b] term", "food")], "is invisible"),
        ("mn", [absa.Sentence("ok", [absa.Aspect(category="food")])], "needs aspect terms"),
    ],
)
def test_predict_names_what_is_wrong(model, sentences, message):
    with pytest.raises(absa.InputError, match=message):
        build(model).predict(sentences)


@pytest.mark.parametrize("model", ["at-lstm", "mn"])
def test_predict_keeps_a_place_for_sentences_without_aspects(model):
    classifier = build(model)
    assert classifier.predict([]) == []
    found = classifier.predict([absa.Sentence("nothing"), toy.AWKWARD[0], absa.Sentence("here")])
    assert [len(each) for each in found] == [0, 2, 0]


@pytest.mark.parametrize("model", ["m-can-2ro", "atae-can-ro", "gcae"])
def test_a_sentence_may_have_more_opinions_than_there_are_categories(model):
    crowded = [toy.marked("[pie] , [tea] , [jam] , [ham] , [bar]", *["food"] * 4, "room")]
    classifier = absa.train(model, crowded, dev=crowded, test=crowded, **toy.small(model, epochs=1))
    assert [p.aspect for p in classifier.report.predictions] == ["food"] * 4 + ["room"]
    assert classifier.predict(crowded) == [classifier.report.predictions]
