import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import absa
from absa.data.datasets import encode
from absa.data.examples import select
from absa.data.schema import MASK, UNKNOWN
from absa.migration import unfiltered
from absa.settings import Settings
from absa.training.loop import Trainer
from absa.training.pss import mining
from absa.training.pss.mining import Mined
from absa.training.pss.saliency import gradient_saliency
from absa.training.run import Run
from tests.absa import toy

EXAMPLE = Path(__file__).parents[2] / "examples" / "pss_on_your_model.py"

WALK = toy.marked(
    "The [place] is small and crowded but the service is quick .", "x", labels=["neg"]
)
OTHER = toy.marked("[fine]", "x", labels=["pos"])
SMALL, CROWDED, QUICK = 3, 5, 10

# By the number of hidden words: the most attended position, the entropy, and the answer.
TABLE_2 = [(SMALL, 2.38, 0), (CROWDED, 2.59, 0), (QUICK, 2.66, 1), (8, 3.07, 0)]


def peaked(visible, position, entropy):
    """Attention with that entropy in bits: a peak, and even weights on the other visible words."""
    low, high = 1 / visible.sum(), 1.0
    for _ in range(40):
        peak = (low + high) / 2
        alpha = visible * (1 - peak) / (visible.sum() - 1)
        alpha[position] = peak
        sharp = -torch.xlogy(alpha, alpha).sum() / np.log(2) < entropy
        low, high = (low, peak) if sharp else (peak, high)
    return alpha


class Scripted(torch.nn.Module):
    """Plays the paper's Table 2, and notes the batches that it is trained on."""

    def __init__(self, trained_on):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))
        self.note = trained_on.append

    def forward(self, batch):
        if self.training:
            self.note(batch)
        answers, rows = [], []
        for visible in batch.visible.split(batch.lengths.tolist()):
            position, entropy, answer = TABLE_2[int((~visible).sum())]
            answers.append(answer)
            rows.append(peaked(visible, position, entropy) if len(visible) > 1 else torch.ones(1))
        return absa.Output(torch.eye(2)[answers] + self.unused, torch.cat(rows)[None])


def walk(**changes):
    """The report, and for each epoch the batch fields of the walk's twelve tokens."""
    batches = []
    model = absa.Architecture("scripted", "term", lambda vectors, schema: Scripted(batches))
    settings = {"pss": "as", "rounds": 4, "epochs": 1, "round_epochs": 1} | changes
    with mock.patch("absa.data.tokens.shared", lambda held: held[0][1]):  # keeps the walk's words
        report = absa.train(model, [WALK, OTHER], dev=[WALK], **settings).report
    own = [slice(0, 12) if batch.lengths[0] == 12 else slice(1, 13) for batch in batches]
    names = "words", "visible", "targets", "supervised"
    return report, [
        {name: getattr(batch, name)[tokens] for name in names if getattr(batch, name) is not None}
        for batch, tokens in zip(batches, own, strict=True)
    ]


def positions(flags):
    return flags.nonzero()[:, 0].tolist()


def targets(epoch):
    return {i: epoch["targets"][i].item() for i in positions(epoch["supervised"])}


def test_the_papers_table_2():
    report, epochs = walk()
    assert [(w["round"], w["word"], round(w["entropy"], 2), w["effect"]) for w in report.mined] == [
        (1, "small", 2.38, "active"),
        (2, "crowded", 2.59, "active"),
        (3, "quick", 2.66, "misleading"),
    ]
    hidden = [positions(~epoch["visible"]) for epoch in epochs]
    assert hidden == [[], [SMALL], [SMALL, CROWDED], [SMALL, CROWDED, QUICK], []]
    assert hidden == [positions(epoch["words"] == UNKNOWN) for epoch in epochs]
    assert ["targets" in epoch for epoch in epochs] == [False] * 4 + [True]
    assert targets(epochs[-1]) == {SMALL: 0.5, CROWDED: 0.5, QUICK: 0}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pss": "as-active"}, {SMALL: 0.5, CROWDED: 0.5}),
        ({"pss": "as-misleading"}, {QUICK: 0}),
        ({"active_target": "one"}, {SMALL: 1, CROWDED: 1, QUICK: 0}),
        ({"rounds": 1}, {SMALL: 1}),
        ({"entropy_threshold": 2.6}, {SMALL: 0.5, CROWDED: 0.5}),
        ({"entropy_threshold": 1}, {}),
        ({"entropy_threshold": 3.1}, {SMALL: 1 / 3, CROWDED: 1 / 3, 8: 1 / 3, QUICK: 0}),
    ],
)
def test_options_change_the_walks_targets(changes, expected):
    assert targets(walk(**changes)[1][-1]) == pytest.approx(expected)


def test_kt_trains_on_for_one_more_than_the_rounds_with_nothing_hidden():
    report, epochs = walk(pss="kt", rounds=5, round_epochs=2)
    assert [epoch["stage"] for epoch in report.metrics["history"]] == ["baseline"] + ["kt"] * 12
    assert all(epoch["visible"].all() and "targets" not in epoch for epoch in epochs)
    assert report.mined is None


def dataset(*sentences):
    schema = unfiltered(absa.build("mn", [*sentences, WALK, OTHER], embedding_size=2).schema)
    return encode(select(sentences, "term")[0], schema, "term")


class Fixed(torch.nn.Module):
    def __init__(self, attention):
        super().__init__()
        self.attention = torch.tensor(attention)

    def forward(self, batch):
        return absa.Output(torch.zeros(len(batch), 2), self.attention)


@pytest.mark.parametrize(
    ("text", "attention", "hidden", "threshold", "expected"),
    [
        ("a [b] c", [0.1, 0.7, 0.2], [], 3, [2]),  # never the term
        ("a [b] c d", [0.1, 0.1, 0.6, 0.2], [2], 3, [3]),  # nor a hidden word
        ("a [b] c", [1.0, 0, 0], [2], 3, []),  # nor the last one
        ("[b]", [0.0], [], 3, []),
        ("a [b] c", [0, 1.0, 0], [], 3, []),  # nor a word without any influence
        ("a [b] c", [0.5, 0, 0.5], [], 1, []),  # the threshold is strict
    ],
)
def test_what_can_be_picked(text, attention, hidden, threshold, expected):
    earlier = [Mined(0, position, 1, 0.0, True) for position in hidden]
    data, settings = dataset(toy.marked(text, "x")), Settings(entropy_threshold=threshold)
    found = mining.mine(Fixed([attention]), data, earlier, 2, settings)
    assert [word.position for word in found] == expected


def test_attention_of_the_wrong_shape_is_refused():
    with pytest.raises(absa.InputError, match=r"attention of shape \[1, 2\], not \[2\]"):
        mining.mine(Fixed([0.5, 0.5]), dataset(toy.marked("a [b]", "x")), [], 1, Settings())


@pytest.mark.parametrize("model", ["mn", "tnet-att"])
@pytest.mark.parametrize("how", ["zero", "token"])
def test_a_hidden_word_leaves_no_trace(model, how):
    pair = [
        toy.marked(f"the [food] was {word} today", "x", labels=[word]) for word in ("hot", "old")
    ]
    classifier = absa.build(model, pair, **toy.small(model))
    data = encode(select(pair, "term")[0], classifier.schema, "term")
    words = [Mined(row, 3, 1, 0.0, True) for row in (0, 1)]
    (batch,) = mining.hide(data, words, Settings(hide=how)).batches(2)
    output = classifier.module(batch)
    torch.testing.assert_close(output.logits[0], output.logits[1])
    assert batch.words[3] == (MASK if how == "token" else UNKNOWN)
    assert (output.attention[0, 3] > 0) == (how == "token")
    assert classifier.module.words(batch.words)[3].any() == (how == "token")


@pytest.mark.parametrize("model", ["mn", "tnet-att"])
@toy.stopping(toy.unbeatable)
def test_every_mode_learns_the_task_and_supervision_draws_attention_to_its_targets(model):
    run = Run(model, *toy.learnable(model, pss="as", rounds=2, round_epochs=1, gamma=0.5), "cpu")
    for mode in ("as", "as-active", "as-misleading", "kt"):  # they share a baseline and its mining
        metrics = run.score(run.fit(pss=mode)).metrics
        assert metrics["test"]["accuracy"] >= 0.95, mode
        if mode in ("as", "as-active"):  # a baseline this good is hardly ever misled
            assert metrics["pss"]["distance"] < metrics["pss"]["baseline_distance"], mode


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("model", ["mn", "tnet-att"])
def test_saliency_is_the_change_in_probability_from_scaling_a_words_vectors(model, frozen):
    classifier = absa.build(model, toy.AWKWARD, **toy.small(model, 4, freeze_vectors=frozen))
    module, (batch,) = classifier.module.double().eval(), classifier.batches(toy.AWKWARD[:2])
    scales = torch.ones(len(batch.words), 1, dtype=torch.float64)

    def scaled(_, given, vectors):
        return vectors * scales if given[0] is batch.words else vectors

    def change(token):
        scales[token] = 1 + 1e-6
        with torch.no_grad(), module.words.register_forward_hook(scaled):
            moved = module(batch).logits.softmax(1).amax(1)
        scales[token] = 1
        return (moved - module(batch).logits.softmax(1).amax(1)).abs().sum().detach()

    rows = torch.stack([change(i) for i in range(len(scales))]).split(batch.lengths.tolist())
    expected = torch.cat([row / row.sum() if row.any() else row for row in rows])
    torch.testing.assert_close(gradient_saliency(module, batch), expected, rtol=0, atol=1e-4)
    assert all(weight.grad is None for weight in module.parameters())


class Votes(torch.nn.Module):
    """Word i of the sentence casts `votes[i]` for the first label, and attention is elsewhere."""

    def __init__(self, data, votes):
        super().__init__()
        self.votes = torch.nn.Embedding(len(data.schema.words), 1, padding_idx=UNKNOWN)
        self.votes.weight.detach()[data.words, 0] = torch.tensor(votes)

    def forward(self, batch):
        logits = torch.nn.functional.pad(self.votes(batch.words).sum(0), (0, 1))
        return absa.Output(logits[None], torch.eye(len(batch.words))[:1])


@pytest.mark.parametrize("scale", [1.0, 1000.0])  # the second makes the probability round to 1
@pytest.mark.parametrize(
    ("saliency", "hidden", "position", "entropy"),
    [("attention", [], 0, 0), ("gradient", [], 3, 1.5), ("gradient", [3], 0, 1)],
)
def test_saliency_decides_the_word_and_its_entropy(scale, saliency, hidden, position, entropy):
    data = dataset(toy.marked("a [b] c d", "x"))
    module, settings = Votes(data, [scale, 0, scale, -2 * scale]), Settings(saliency=saliency)
    earlier = [Mined(0, each, 1, 0.0, True) for each in hidden]
    (word,) = mining.mine(module, data, earlier, 2, settings)
    assert (word.position, word.entropy) == (position, pytest.approx(entropy))


def test_gradients_mine_other_words_and_the_choice_is_saved(tmp_path):
    by = {k: toy.train("mn", pss="as", rounds=1, saliency=k) for k in ("attention", "gradient")}
    words = [[word["word"] for word in each.report.mined] for each in by.values()]
    assert all(words)
    assert words[0] != words[1]
    by["gradient"].save_pretrained(tmp_path)
    assert absa.Classifier.from_pretrained(tmp_path).settings["saliency"] == "gradient"


def test_gradients_without_word_vectors_are_refused_before_any_training(monkeypatch):
    monkeypatch.delattr(Trainer, "fit")
    with pytest.raises(absa.InputError, match="saliency gradient needs word vectors"):
        walk(saliency="gradient")


def test_the_final_training_starts_from_scratch_as_the_baseline_did():
    plain, unsupervised = (
        toy.train("mn", dropout=0.3, **c) for c in ({}, {"pss": "as", "gamma": 0})
    )
    one, other = plain.module.state_dict(), unsupervised.module.state_dict()
    torch.testing.assert_close(one, other, rtol=0, atol=0)


@pytest.mark.parametrize(("restart", "built", "between"), [(False, 2, 1), (True, 3, 2)])
def test_rounds_continue_or_restart(restart, built, between):
    modules = []

    def build(vectors, schema):
        modules.append(Scripted([]))
        return modules[-1]

    model = absa.Architecture("scripted", "term", build)
    settings = {"pss": "as", "rounds": 2, "epochs": 2, "round_epochs": 1, "restart": restart}
    history = absa.train(model, [WALK, OTHER], dev=[WALK], **settings).report.metrics["history"]
    assert [epoch["stage"] for epoch in history].count("round 1") == between
    assert len(modules) == built


def test_the_example_supervises_a_model_of_its_own_which_can_be_saved(tmp_path, capsys):
    example = runpy.run_path(str(EXAMPLE))
    example["main"](toy.write_xml(tmp_path / "toy.xml", toy.sentences(30)))
    assert "misleading words" in capsys.readouterr().out

    model, sentences = example["NEARBY_WORDS"], toy.sentences(80)
    trained = absa.train(model, sentences, pss="as", rounds=2, gamma=5, epochs=8, batch_size=16)
    pss = trained.report.metrics["pss"]
    assert pss["distance"] < pss["baseline_distance"]

    trained.save_pretrained(tmp_path / "own")
    with pytest.raises(absa.InputError, match="nearby-words is not built in"):
        absa.Classifier.from_pretrained(tmp_path / "own")
    loaded = absa.Classifier.from_pretrained(tmp_path / "own", architecture=model)
    assert loaded.predict(sentences) == trained.predict(sentences)
