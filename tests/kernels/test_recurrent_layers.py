"""Every kind of recurrent layer against PyTorch's own, run piece by piece between resets."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.func import functional_call

import absa_kernels as ak
from absa_kernels.ops.recurrent.inputs import LSTMInputs
from absa_kernels.ops.recurrent.op import gru_op, lstm_op
from tests.kernels.parity import DTYPES, assert_parity, poisoned

pytestmark = pytest.mark.usefixtures("fenced")
each_kind = pytest.mark.parametrize("kind", ["lstm", "gru", "projected"])


@dataclass(frozen=True)
class Case:
    kind: str = "gru"
    lengths: tuple = (3, 0, 6, 1, 4)
    width: int = 5
    hidden: int = 9
    layers: int = 1
    bidirectional: bool = True
    bias: bool = True
    layout: str = "batch_first"
    state: bool = True
    resets: float = 0.0  # the share of tokens that have one
    zeros: float = 0.0  # the share of the input that dropout has cleared
    seed: int = 0

    def module(self, package):
        options = {"proj_size": max(self.hidden * 2 // 3, 1)} if self.kind == "projected" else {}
        options |= {"bidirectional": self.bidirectional, "batch_first": self.layout != "time_major"}
        kind = package.GRU if self.kind == "gru" else package.LSTM
        return kind(self.width, self.hidden, self.layers, self.bias, **options)


class Draw:
    def __init__(self, case):
        torch.manual_seed(case.seed)
        self.case, self.modules = case, (case.module(ak), case.module(nn))
        stock, batch = self.modules[1], len(case.lengths)
        self.real = torch.arange(max(case.lengths) + 1) < torch.tensor(case.lengths)[:, None]
        self.resets = torch.rand(self.real.shape) < case.resets
        rows, out = case.layers * (1 + case.bidirectional), stock.proj_size or case.hidden
        self.shapes = {"h": (rows, batch, out), "c": (rows, batch, case.hidden)}
        if case.kind == "gru":
            del self.shapes["c"]
        self.inputs = {name: p.detach() for name, p in stock.named_parameters()}
        x = nn.functional.dropout(torch.randn(*self.real.shape, case.width), case.zeros)
        self.inputs["x"] = poisoned(x, self.real)
        if case.state:
            self.inputs |= {f"{name}0": torch.randn(shape) for name, shape in self.shapes.items()}
        output = torch.randn(*self.real.shape, (1 + case.bidirectional) * out)
        self.cotangents = {name: torch.randn(shape) for name, shape in self.shapes.items()}
        self.cotangents["output"] = poisoned(output, self.real)

    def ours(self, x, h0=None, c0=None, **weights):
        lay, unlay = {
            "batch_first": [lambda t: t] * 2,
            "time_major": [lambda t: t.transpose(0, 1)] * 2,
            "ragged": [
                partial(ak.ragged.unpad, lengths=self.case.lengths),
                partial(ak.ragged.pad, lengths=self.case.lengths, max_length=x.shape[1]),
            ],
        }[self.case.layout]
        keywords = {"lengths": self.case.lengths}
        if self.case.resets:
            keywords["resets"] = lay(self.resets.to(x.device))
        hx = h0 if c0 is None else (h0, c0)
        output, state = functional_call(self.modules[0], weights, (lay(x), hx), keywords)
        assert output.is_contiguous()
        states = state if "c" in self.shapes else (state,)
        return {"output": unlay(output), **dict(zip(self.shapes, states, strict=True))}

    def stock(self, x, h0=None, c0=None, **weights):
        """Each piece between two resets is a sequence of its own, which starts from zeros."""
        initial = [x.new_zeros(s) for s in self.shapes.values()] if h0 is None else [h0, c0]
        initial = initial[: len(self.shapes)]
        reverse = (torch.arange(len(initial[0])) % 2 == 1)[:, None] & self.case.bidirectional
        output = x.new_zeros(self.cotangents["output"].shape)
        finals = [state.clone() for state in initial]
        for b, length in enumerate(self.case.lengths):
            starts = [t for t in range(length) if t == 0 or self.resets[b, t]]
            for start, end in zip(starts, [*starts[1:], length], strict=False):
                fresh = start > 0 or bool(self.resets[b, 0])
                given = torch.where(reverse, end == length, not fresh)
                hx = [state[:, b].where(given, 0) for state in initial]
                hx = tuple(hx) if len(hx) == 2 else hx[0]
                y, state = functional_call(self.modules[1], weights, (x[b, start:end], hx))
                output[b, start:end] = y
                last = torch.where(reverse, start == 0, end == length)
                for final, own in zip(finals, state if len(finals) == 2 else [state], strict=True):
                    final[:, b] = own.where(last, final[:, b].clone())
        return {"output": output, **dict(zip(self.shapes, finals, strict=True))}


def check(target, case, dtype=torch.float32):
    with declared(target, case):
        assert_parity([Draw(case)], dtype, target.device)


def declared(target, case):
    """A context that expects a refusal if the back end declares that it lacks what `case` needs."""
    given = ["weight_hr"] * (case.kind == "projected") + ["resets"] * bool(case.resets)
    if target.serves(gru_op if case.kind == "gru" else lstm_op, given):
        return contextlib.nullcontext()
    return pytest.raises(RuntimeError, match="has no kernels for")


@each_kind
@pytest.mark.parametrize("layout", ["batch_first", "time_major", "ragged"])
@pytest.mark.parametrize("resets", [0, 0.3])
def test_layouts(target, kind, layout, resets):
    check(target, Case(kind, layout=layout, resets=resets, layers=2 if layout == "ragged" else 1))


@each_kind
@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_half_precision(target, kind, dtype):
    lengths = (9, 0, 7) if target.interpreted else (9, 0, 7, 12, 11, 5)  # enough to be packed
    check(target, Case(kind, lengths, 21, 37, layout="time_major", resets=0.1), dtype)


@each_kind
@pytest.mark.parametrize(
    ("lengths", "hidden", "resets"),
    [
        ((1,), 333, 0),
        ((0, 1, 0, 1, 1), 9, 0),
        ((1,) * 4, 150, 0),
        ((1,) * 5, 9, 0),
        ((1,) * 4, 9, 0.5),
    ],
)
def test_one_step_of_few_sentences(target, threads, fenced, kind, lengths, hidden, resets):
    if target.interpreted:
        pytest.skip("this is about the weights that the CPU leaves unpacked")
    threads(3)
    check(target, Case(kind, lengths, width=21, hidden=hidden, layers=2, resets=resets))


@each_kind
@pytest.mark.parametrize(("sentences", "steps", "hidden"), [(1, 12, 300), (140, 3, 40)])
def test_threads_that_share_units_or_sentences(target, threads, kind, sentences, steps, hidden):
    if target.interpreted:
        pytest.skip("this is about the CPU's threads")
    threads(3)
    lengths = tuple(steps - b % 3 for b in range(sentences))
    check(target, Case(kind, lengths, hidden=hidden, bidirectional=sentences > 1, resets=0.1))


@each_kind
@pytest.mark.parametrize(("sentences", "layout"), [(9, "time_major"), (33, "ragged")])
def test_an_input_after_dropout(target, threads, kind, sentences, layout):
    """With 33 sentences on one thread, backward adds a second window to the first."""
    if target.backend != "native":
        pytest.skip("only the CPU kernels look for zeros")
    threads(3 if sentences < 10 else 1)
    lengths = (0, *(30 - b % 7 for b in range(sentences)))
    check(target, Case(kind, lengths, 197, 70, layout=layout, zeros=0.5))


@each_kind
@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_a_backward_of_several_windows(target, threads, kind, dtype):
    if target.backend != "native":
        pytest.skip("only the CPU kernels work in windows")
    threads(2)
    lengths, size = torch.randint(30, 60, (40,)), {"proj_size": 20} if kind == "projected" else {}
    layer = (ak.GRU if kind == "gru" else ak.LSTM)(3, 210, bidirectional=True, dtype=dtype, **size)
    x, resets = torch.randn(60, 40, 3, dtype=dtype, requires_grad=True), torch.rand(60, 40) < 0.05

    def gradients(*parts):
        """A part of 10 sentences fits one window, which the other tests hold to stock."""
        found = []
        for part in parts:
            y = layer(x[:, part], lengths=lengths[part], resets=resets[:, part])[0]
            found.append(torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]))
        return [sum(each.double() for each in same) for same in zip(*found, strict=True)]

    pieces = gradients(*[slice(first, first + 10) for first in range(0, 40, 10)])
    for ours, expected in zip(gradients(slice(None)), pieces, strict=True):
        assert (ours - expected).norm() <= max(1e-5, torch.finfo(dtype).eps) * expected.norm()


@given(
    case=st.builds(
        Case,
        kind=st.sampled_from(["lstm", "gru", "projected"]),
        lengths=st.lists(st.integers(0, 6), min_size=1, max_size=10).map(tuple),
        width=st.integers(1, 40),
        hidden=st.integers(2, 40) | st.integers(130, 160),
        layers=st.integers(1, 2),
        bidirectional=st.booleans(),
        bias=st.booleans(),
        layout=st.sampled_from(["batch_first", "time_major", "ragged"]),
        state=st.booleans(),
        resets=st.sampled_from([0, 0.3]),
        seed=st.integers(0, 1000),
    ),
    count=st.integers(1, 4),
)
def test_any_layer(target, threads, case, count):
    if target.interpreted:
        pytest.skip("these take minutes to interpret, and test_layouts has small ones")
    threads(count)
    check(target, replace(case, lengths=(*case.lengths, 1)))


@each_kind
def test_nothing_crosses_a_reset(target, kind):
    case = Case(kind, layers=2, resets=1)
    layer = case.module(ak).to(target.device)
    x = torch.randn(1, 6, 5, device=target.device)
    x[0, 0, 0] = x[0, 5, 0] = torch.nan
    resets = torch.tensor([[0, 0, 1, 0, 1, 0]], device=target.device).bool()
    with declared(target, case):
        output = layer(x.requires_grad_(), resets=resets)[0][:, 2:4]
        (gradient,) = torch.autograd.grad(output.sum(), x)
        alone = layer(x[:, 2:4])[0]
        torch.testing.assert_close(output, alone)
        torch.testing.assert_close(gradient[:, 2:4], torch.autograd.grad(alone.sum(), x)[0][:, 2:4])


@pytest.mark.parametrize("kind", [ak.LSTM, ak.GRU])
def test_resets_in_the_other_layouts(kind):
    layer, x = kind(3, 4, batch_first=True, bidirectional=True), torch.randn(2, 5, 3)
    resets, lengths = torch.rand(2, 5) < 0.4, [3, 5]
    expected = layer(x, lengths=lengths, resets=resets)[0]
    torch.testing.assert_close(layer(x[1], resets=resets[1])[0], expected[1])
    pack = partial(nn.utils.rnn.pack_padded_sequence, batch_first=True, enforce_sorted=False)
    output = layer(pack(x, lengths), resets=pack(resets, lengths).data)[0]
    torch.testing.assert_close(output.data, pack(expected, lengths).data)


@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell"])
@pytest.mark.parametrize(
    "batch", [(), (0,), (3,), pytest.param((70,), marks=pytest.mark.slow_if_interpreted)], ids=str
)
@pytest.mark.parametrize(("bias", "state"), [(True, True), (False, False)])
def test_cells(target, threads, kind, batch, bias, state):
    threads(2)
    names = "hc" if kind == "LSTMCell" else "h"
    cells = [getattr(package, kind)(21, 37, bias) for package in (ak, nn)]

    def run(cell, x, h0=None, c0=None, **weights):
        hx = h0 if c0 is None else (h0, c0)
        for _ in range(2):
            hx = functional_call(cell, weights, (x, hx))
        return dict(zip(names, hx if names == "hc" else [hx], strict=True))

    draw = Draw(Case())
    draw.ours, draw.stock = (partial(run, cell) for cell in cells)
    draw.inputs = {name: p.detach() for name, p in cells[1].named_parameters()}
    draw.inputs |= {f"{name}0": torch.randn(*batch, 37) for name in names if state}
    draw.inputs["x"] = torch.randn(*batch, 21)
    draw.cotangents = {name: torch.randn(*batch, 37) for name in names}
    assert_parity([draw], torch.float32, target.device)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
@pytest.mark.parametrize("sizes", [(0, 9), (9, 0)], ids=str)
def test_cells_without_inputs_or_units(kind, sizes):
    cell, x = kind(*sizes), torch.randn(3, sizes[0])
    expected = cell(x)
    for adopt in ak.convert, ak.freeze:
        torch.testing.assert_close(adopt(cell)(x), expected)


@pytest.mark.parametrize(("width", "projection"), [(0, 2), (5, 70)])
def test_the_op_takes_sizes_that_no_module_has(width, projection):
    shapes = (3, 7, width), (16, projection), (1, projection, 4), (16, width), (16,)
    x = LSTMInputs(*map(torch.randn, shapes))
    torch.testing.assert_close(lstm_op(x), lstm_op.reference(x))


X, W = torch.ones(2, 3, 4), torch.ones(16, 4)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: ak.GRU(5, 6)(X), ValueError, "4 features, but input_size is 5"),
        (lambda: ak.GRU(4, 6)(X, torch.ones(1, 2, 6)), ValueError, r"hx must have shape \[1, 3, 6"),
        (lambda: ak.GRU(4, 6)(X, (X, X)), TypeError, "hx must be a tensor"),
        (lambda: ak.GRU(4, 6)(X, resets=X[..., 0]), TypeError, "resets must be torch.bool"),
        (lambda: ak.LSTM(4, 6)(X, resets=X[0].bool()), ValueError, "resets must have shape"),
        (lambda: ak.LSTMCell(4, 6)(X), ValueError, r"input must be \[B, I\]"),
        (lambda: ak.LSTMCell(4, 6)(X[0], (X[0], X[0])), ValueError, r"hx\[0\] must have shape"),
        (lambda: ak.GRUCell(4, 6)(X[0].double()), TypeError, "input must be torch.float32"),
        (lambda: lstm_op(LSTMInputs(X, W)), ValueError, r"input must have shape \[2, 3, 16"),
        (lambda: lstm_op(LSTMInputs(X, W, None, W, weight_hh_reverse=W)), ValueError, "ih_reverse"),
    ],
)
def test_bad_arguments_are_named_and_are_runtime_errors_too(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, RuntimeError)
