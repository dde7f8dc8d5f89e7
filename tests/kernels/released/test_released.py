"""What was written against release 0.1.0, or saved with it, still works."""

import importlib
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import absa_kernels as ak
from tests.kernels.released.make import Model, results

FOLDER = Path(__file__).parent
HELD = {
    "attention.functional": "AttentionOutput additive_attention dot_attention",
    "attention.modules": "AdditiveAttention BilinearAttention AttentionOutput",
    "backends": "info use_backend",
    "dense.functional": "linear",
    "gate.functional": "highway",
    "lstm.functional": "lstm_recurrence",
    "lstm.modules": "LSTM convert",
    "penalty.functional": "attention_penalty",
    "penalty.kinds": "Orthogonal Sparse Supervised",
    "ragged": "expand max mean pad unpad",
}


def load(name):
    return torch.load(FOLDER / name, weights_only=False)


@pytest.mark.parametrize("path", HELD)
def test_module_paths_give_their_public_names(path):
    module = importlib.import_module(f"absa_kernels.{path}")
    for name in HELD[path].split():
        assert getattr(module, name) is getattr(ak.ragged if path == "ragged" else ak, name)


@pytest.mark.parametrize("path", ak.aliases.MOVED)
def test_moved_modules_import(path):
    if "triton" in path:
        pytest.importorskip("triton")
    assert [name for name in vars(importlib.import_module(path)) if not name.startswith("_")]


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
