import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch

import absa
from absa import InputError
from absa.inference.teaching import Teacher
from absa.models.corpus import Sources
from absa.training.distillation import Distilled
from absa.training.run import Run
from tests.absa import tiny, toy
from tests.absa.applying import output

TEXTS = [sentence.text for sentence in tiny.reviews(240, seed=7)]
FEW = toy.sentences(6)


@pytest.fixture(scope="module")
def teacher():
    with toy.stopping(toy.unbeatable):
        return toy.learn("m-can-2ro")


def prepared(teacher, model, texts=TEXTS[:40], train=FEW, **changes):
    settings = toy.small(model, **changes)
    return Run(model, settings, Distilled(Sources(train), teacher, texts, "float32"), "cpu")


@pytest.mark.parametrize(("name", "model"), [("teacher", "m-can-2ro"), ("finder", "tnet-att")])
def test_a_student_learns_what_its_few_labels_cannot_teach(name, model, request):
    settings, sources = toy.learnable(model)
    with toy.stopping(toy.unbeatable):
        student = absa.distil(
            request.getfixturevalue(name), TEXTS, None, FEW, dev=sources.dev, **settings
        )
    scores = student.evaluate(sources.test)
    assert student.architecture.name == model
    assert min(scores["accuracy"], scores["detection"]["f1"]) > 0.9


def test_batches_hold_the_teachers_probabilities_and_certain_real_labels(teacher):
    data = prepared(teacher, "m-can-2ro").data["train"]
    real, taught = data.batch(np.array([0])), data.batch(np.array([len(data) - 1]))
    assert real.chances.equal(torch.eye(2)[real.labels])
    assert real.mention_chances.equal(real.mentioned.float())
    (said,) = teacher.predict([data.examples[-1].sentence.text])
    expected = torch.tensor([list(p.probabilities.values()) for p in said])
    torch.testing.assert_close(taught.chances, expected)
    assert (taught.mention_chances > 0.5).equal(taught.mentioned)

    answer = absa.Output(torch.randn_like(expected), detection=torch.zeros(1, 3))
    entropy = -(expected * answer.logits.log_softmax(1)).sum() + np.log(2)
    torch.testing.assert_close(absa.loss(answer, taught), entropy.float())


def test_real_rows_come_more_often_and_no_labelled_text_is_taught(teacher):
    run = prepared(teacher, "m-can-2ro", [*TEXTS, *(f"{s.text} " for s in FEW)])
    data, real = run.data["train"], len(run.parts["train"].examples)
    times = np.bincount(np.concatenate(data.batch_rows(16, seed=0)))
    assert times[:real].min() > 1 == times[real:].max()
    taught = {example.sentence.text.strip() for example in data.examples[real:]}
    assert taught.isdisjoint(sentence.text for sentence in FEW)


def test_the_student_holds_out_what_its_teacher_did():
    teacher = toy.train("at-lstm", seed=3, dev_fraction=0.3, epochs=1)
    run = prepared(teacher, "at-lstm", train=toy.sentences(40))
    assert (run.config.settings.seed, run.config.settings.dev_fraction) == (3, 0.3)
    assert run.parts["dev"].summary() == teacher.report.metrics["data"]["dev"]


def test_a_teacher_that_finds_nothing_teaches_only_labels():
    data = prepared(toy.train("gcae", epochs=1), "m-can-2ro").data["train"]
    batch = data.batch(np.array([len(data) - 1]))
    detection = torch.randn(1, 3, requires_grad=True)
    absa.loss(absa.Output(torch.zeros(3, 2), detection=detection), batch).backward()
    assert not detection.grad.any()

    data = prepared(toy.train("mn", epochs=1), "tnet-att", find_terms=True).data["train"]
    sentence, (aspect,), _ = data.examples[-1]
    assert sentence.text[slice(*aspect.span)] in toy.OPINIONS
    assert not data.sentences.batch(np.array([data.sentences.rows[sentence.text]])).tags.any()


@pytest.mark.parametrize(
    ("taught", "model", "changes"),
    [
        ("lstm", "gcae", {}),
        ("atae-lstm", "m-can-rs", {"blend": True}),
        ("m-at-lstm", "at-can-ro", {}),
        ("tnet", "mn", {"pss": "as", "rounds": 2, "round_epochs": 1}),
        ("mn", "tnet", {"find_terms": True}),
        ("finder", "tnet-att", {"find_terms": False}),
    ],
)
def test_any_model_can_teach_any_other_of_its_task(taught, model, changes, finder):
    teacher = finder if taught == "finder" else toy.train(taught, epochs=3)
    settings = toy.small(model, epochs=1, **changes)
    metrics = absa.distil(teacher, TEXTS[:30], model, FEW, test=FEW, **settings).report.metrics
    assert metrics["data"]["model-labelled"]["aspects"] > 0
    assert sum(metrics["test"]["predicted"].values()) == 12


@pytest.mark.parametrize(("name", "model"), [("teacher", "m-at-lstm"), ("finder", "tnet-att")])
def test_a_student_can_have_an_encoder(name, model, encoder, request):
    teacher = request.getfixturevalue(name)
    student = absa.distil(teacher, TEXTS[:30], model, FEW, encoder=encoder, epochs=5)
    first, *_, last = (entry["loss"] for entry in student.report.metrics["history"])
    assert student.architecture.finds
    assert last < first  # dropout moves the loss as much as one epoch does


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("labels", [(), ("--train", "test.xml")])
def test_the_command_saves_a_student_that_needs_no_encoder(encoder, labels, capsys):
    tiny.train("m-can-2ro", encoder, epochs=8).save_pretrained("teacher")
    Path("texts.txt").write_text("\n".join(TEXTS[:60]))
    flags = toy.flags(toy.small("m-can-2ro", epochs=1))
    assert "saved" in output(
        capsys, "distil", "teacher", "texts.txt", *labels, *flags, "--out", "s"
    )
    config, metrics = (json.loads(Path("s", n).read_text()) for n in ("model.json", "metrics.json"))
    assert (config["format_version"], metrics["teacher"]["encoder"]) == (2, encoder)
    assert metrics["data"]["model-labelled"]["aspects"] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "mn"}, "classifies aspect categories, and mn does not"),
        ({"texts": [" "]}, "has no text"),
        ({"texts": [3]}, "texts are strings"),
        ({"texts": [FEW[0].text]}, "already has every one"),
        ({"train": [*FEW, toy.marked("[tea]", "drinks")]}, "category 'drinks', which the teacher"),
        ({"train": [*FEW, *toy.AWKWARD[1:2]]}, "label 'neutral', which the teacher"),
    ],
)
def test_what_cannot_be_taught_is_refused(teacher, changes, message):
    with pytest.raises(InputError, match=message):
        prepared(teacher, **{"model": "m-can-2ro"} | changes)


@pytest.mark.parametrize("train", [FEW, None], ids=["labels", "none"])
def test_a_run_resumes_if_only_its_teachers_rounding_differs(
    teacher, train, tmp_path, monkeypatch, capsys
):
    call = {"teacher": teacher, "texts": TEXTS[:20], "train": train, "checkpoint": tmp_path}
    call |= toy.small("m-can-2ro", 4, epochs=1) | {"progress": True}
    absa.distil(**call)
    answers = Teacher._answers

    def rounded(*given):
        chances, mentions = answers(*given)
        return np.nextafter(chances, np.float32(0)), mentions

    monkeypatch.setattr(Teacher, "_answers", rounded)
    absa.distil(**call)
    assert "resumed after epoch 1" in capsys.readouterr().err

    other = deepcopy(teacher)
    other.module.categories.data[0, 0] += 1e-3
    changes = {"teacher": other, "precision": "int8", "texts": TEXTS[:21], "dev": FEW}
    for name, value in changes.items():
        cause = name if name in ("teacher", "precision") else "data"
        with pytest.raises(InputError, match=f"from a run with {cause}"):
            absa.distil(**call | {name: value})
