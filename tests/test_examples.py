import runpy
import sys
from pathlib import Path

import pytest

import absa_kernels

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name):
    with absa_kernels.use_backend(None) as ran:
        variables = runpy.run_path(str(EXAMPLES / name))
    assert ran == {"native"}
    return variables


def test_swap_lstm():
    assert run("swap_lstm.py")["accuracy"] > 0.99


def test_bahdanau_decoder():
    assert run("bahdanau_decoder.py")["accuracy"] > 0.8  # of ten digits


def test_orthogonal_heads():
    (_, together), (accuracy, apart) = run("orthogonal_heads.py")["results"].values()
    assert accuracy > 0.9
    assert apart < together / 2


@pytest.fixture
def _small_encoder(tmp_path, monkeypatch):
    """A random one for the examples' argument, so that nothing is downloaded."""
    transformers = pytest.importorskip("transformers")
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *[f"##{c}" for c in letters]]
    (tmp_path / "vocab.txt").write_text("\n".join(pieces))
    sizes = {"hidden_size": 48, "intermediate_size": 48, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 4, "initializer_range": 0.15}  # so that attention is uneven
    config = transformers.BertConfig(vocab_size=len(pieces), **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example.py", str(tmp_path)])


@pytest.mark.usefixtures("_small_encoder")
def test_encoder_head():
    variables = run("encoder_head.py")
    assert variables["predictions"].equal(variables["labels"])


@pytest.mark.usefixtures("_small_encoder")
def test_distil_attention():
    variables = run("distil_attention.py")
    assert variables["after"] < 0.9 * variables["before"]
