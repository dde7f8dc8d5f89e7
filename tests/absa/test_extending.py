"""The seams for models of one's own: options, encoders and heads, and hooks."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

import absa
from absa.cli import main, models, train
from absa.models import registry
from absa.models.heads import CategoryHead
from absa.models.layers import WordVectors
from tests.absa import toy


class WordsAlone(nn.Module):
    """CAN's head on another encoder: the word vectors, scaled."""

    def __init__(self, vectors, schema, *, gain, squash):
        super().__init__()
        self.gain, self.squash = gain, squash
        self.words = WordVectors(vectors, schema.seen)
        self.head = CategoryHead(schema, self.words.width, "ro", multi_task=True)
        self.head.initialise(0.1, 0.5)

    def forward(self, batch):
        states = self.gain * self.words(batch.words)
        return self.head.classify(states.tanh() if self.squash else states, batch)


DEFAULTS = {"gain": 1.0, "squash": False, "embedding_size": 8, "epochs": 1}
OWN = absa.Architecture("words", "category", WordsAlone, DEFAULTS, detects=True, paper={"gain": 3})


def test_own_options_are_set_saved_and_guard_a_checkpoint(tmp_path):
    trained = absa.train(OWN, toy.AWKWARD, gain=2, checkpoint=tmp_path)
    assert (trained.module.gain, trained.settings["squash"]) == (2.0, False)
    assert absa.build(OWN, toy.AWKWARD, recipe="paper").module.gain == 3
    trained.save_pretrained(tmp_path)
    loaded = absa.Classifier.from_pretrained(tmp_path, architecture=OWN)
    assert loaded.settings == trained.settings
    assert loaded.predict(toy.AWKWARD) == trained.predict(toy.AWKWARD)
    with pytest.raises(absa.InputError, match=r"with gain 2\.0, not 1\.0"):
        absa.train(OWN, toy.AWKWARD, checkpoint=tmp_path)


def test_a_bad_option_is_named():
    with pytest.raises(absa.InputError, match="gain must be a number, not 'high'"):
        absa.build(OWN, toy.AWKWARD, gain="high")
    with pytest.raises(absa.InputError, match="no setting 'gain'"):
        absa.build("mn", toy.AWKWARD, gain=1)
    with pytest.raises(absa.InputError, match="no setting 'gains'"):
        replace(OWN, defaults=DEFAULTS | {"gains": 1})
    with pytest.raises(absa.InputError, match="default of gain must be a bool, int"):
        replace(OWN, defaults=DEFAULTS | {"gain": None})


def test_a_built_in_models_options_become_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for module in (registry, models, train):
        monkeypatch.setattr(module, "MODELS", {**absa.MODELS, "words": OWN})
    toy.write_xml(Path("train.xml"), toy.sentences(6))
    words = ["train", "--train", "train.xml", "--gain", "0.5", "--squash", "--out"]
    assert main([*words, "run", "--model", "words"]) == 0
    module = absa.Classifier.from_pretrained("run", architecture=OWN).module
    assert (module.gain, module.squash) == (0.5, True)
    assert main(["models", "words"]) == 0
    assert ["--gain", "1"] in [line.split()[:2] for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize("model", absa.MODELS)
@pytest.mark.parametrize("everywhere", [False, True])
def test_a_hook_on_any_linear_layer_fires_and_changes_nothing(model, everywhere):
    classifier = absa.build(model, toy.AWKWARD, **toy.small(model, 6))
    module, (batch,) = classifier.module, classifier.batches(toy.AWKWARD)
    expected, calls = module(batch).logits, []
    for layer in [layer for layer in module.modules() if isinstance(layer, nn.Linear)]:
        register = register_module_forward_hook if everywhere else layer.register_forward_hook
        with register(lambda *call: calls.append(call)):
            torch.testing.assert_close(module(batch).logits, expected)
        (_, (input,), output), *_ = [call for call in calls if call[0] is layer]
        torch.testing.assert_close(output, layer(input))
        calls.clear()
