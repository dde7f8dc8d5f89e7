"""What was saved with a release still works."""

import pickle
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import absa_kernels as ak
from tests.kernels.released import make_layers
from tests.kernels.released.make import Model, results

FOLDER = Path(__file__).parent
# The module that pickles of 5c673e6, and then of 431261e, give for each public name.
PICKLED = {
    "attention.functional": "AttentionOutput additive_attention dot_attention",
    "attention.modules": "AdditiveAttention BilinearAttention",
    "backends": "info use_backend",
    "dense.functional": "linear",
    "gate.functional": "highway",
    "lstm.functional": "lstm_recurrence",
    "lstm.modules": "LSTM convert",
    "penalty.functional": "attention_penalty",
    "penalty.kinds": "Orthogonal Sparse Supervised",
    "ragged": "expand max mean pad unpad",
    "adoption.conversion": "convert revert",
    "adoption.freezing": "freeze",
    "adoption.serving": "FrozenLinear FrozenRecurrence",
    "layout.ragged": "expand max mean pad unpad",
    "ops.adam.functional": "adam_step",
    "ops.attention.functional": "AttentionOutput additive_attention dot_attention",
    "ops.attention.modules": "AdditiveAttention BilinearAttention",
    "ops.dropout.functional": "dropout",
    "ops.highway.functional": "highway",
    "ops.linear.functional": "linear",
    "ops.penalty.functional": "attention_penalty",
    "ops.penalty.kinds": "Orthogonal Sparse Supervised",
    "ops.recurrent.cells": "GRUCell LSTMCell",
    "ops.recurrent.functional": "lstm_recurrence",
    "ops.recurrent.modules": "GRU LSTM",
}


def load(name):
    return torch.load(FOLDER / name, weights_only=False)


@pytest.mark.parametrize("path", PICKLED)
def test_every_public_name_is_unpickled_from_its_released_module(path):
    for name in PICKLED[path].split():
        found = pickle.loads(f"cabsa_kernels.{path}\n{name}\n.".encode())
        assert found is getattr(ak.ragged if path.endswith("ragged") else ak, name)


def test_pickled_modules_give_the_same_results():
    given, expected, attended = load("results.pt")
    parts = load("modules.pt")
    assert type(attended) is ak.AttentionOutput
    assert parts.functions == (
        ak.linear,
        ak.highway,
        ak.lstm_recurrence,
        ak.convert,
        ak.ragged.mean,
    )
    assert_close(results(Model(parts), *given), expected)


@torch.no_grad()
def test_pickled_converted_and_frozen_layers_stay_so_and_give_the_same_results():
    for (name, how), (layer, expected) in load("layers.pt").items():
        with ak.use_backend("native") as ran:
            found = make_layers.results(name, layer)
        assert ran == {"native"}
        # The narrow types keep a first product wider than they did, so each is within its error.
        narrow = how in (torch.bfloat16, torch.int8)
        atol = 0.02 * float(torch.utils._pytree.tree_leaves(expected)[0].abs().max())
        assert_close(found, expected, **({"atol": atol, "rtol": 0} if narrow else {}))
        if not name.startswith("Frozen"):
            frozen = layer._absa_kernels
            assert (frozen["dtype"] if frozen else "converted") == (how or torch.float32)
            assert not vars(layer).keys() & {"_frozen", "_packed"}


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the program was saved by torch 2.13")
def test_exported_program_gives_the_same_results():
    given, expected, _ = load("results.pt")
    assert_close(results(torch.export.load(FOLDER / "program.pt2").module(), *given), expected)


@pytest.mark.parametrize(
    "line", (FOLDER / "schemas.txt").read_text().splitlines(), ids=lambda line: line.split("(")[0]
)
def test_ops_take_their_released_arguments(line):
    released = torch._C.parse_schema(line)
    op = getattr(torch.ops.absa_kernels, released.name.removeprefix("absa_kernels::"))
    assert op.default._schema.is_backward_compatible_with(released)
