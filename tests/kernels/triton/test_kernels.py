"""What the shared suite does not reach: unchecked lengths, and the device functions themselves."""

import pytest
import torch
import triton
import triton.language as tl

import absa_kernels as ak
from absa_kernels.backends.triton import launch
from absa_kernels.backends.triton.launch import precision
from absa_kernels.backends.triton.numerics import store, tanh
from absa_kernels.backends.triton.sentences import locate
from absa_kernels.diagnostics.timings.workload import without_tf32
from absa_kernels.layout import spans
from absa_kernels.ops.attention import triton as attention_launcher
from tests.kernels.attention_cases import Case, Draw
from tests.kernels.parity import evaluate
from tests.plans import forget_plans

pytestmark = pytest.mark.usefixtures("fenced")


@triton.jit
def apply_tanh(x, y, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    store(y + index, tanh(tl.load(x + index)), index < SIZE)


def test_tanh_is_accurate_at_every_scale(target):
    x = torch.cat([torch.logspace(-30, 30, 1024), torch.linspace(0.01, 10, 1023)])
    x = torch.cat([x, -x, torch.tensor([torch.inf, torch.nan])]).to(target.device)
    y = torch.empty_like(x)
    apply_tanh[(1,)](x, y, len(x))
    torch.testing.assert_close(y.double(), x.double().tanh(), rtol=5e-7, atol=0, equal_nan=True)


@triton.jit
def find_spans(found, lengths, sentences, rows, longest, BLOCK: tl.constexpr):
    sentence = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    span = locate(sentence, sentences, lengths, rows, longest, True)
    for field in tl.static_range(4):
        tl.store(found + sentence * 4 + field, span[field], sentence < sentences)


def clamped(lengths, longest, rows):
    """The lengths that `Spans` says a ragged kernel has to use."""
    ends = lengths.clamp(0, longest).cumsum(0).clamp(max=rows)
    return ends.diff(prepend=ends.new_zeros(1))


@pytest.mark.parametrize("rows", [100, 1500, 5000])
def test_sentences_and_their_padding_cover_each_row_once(target, rows):
    lengths = torch.randint(-2, 9, (600,))
    found = torch.zeros(600, 4, dtype=torch.int64, device=target.device)
    find_spans[(10,)](found, lengths.to(target.device), 600, rows, 6, 64)
    start, length, padding_start, padding = found.cpu().T
    assert torch.equal(length, clamped(lengths, 6, rows))
    pieces = zip([*start, *padding_start], [*length, *padding], strict=True)
    assert [row for first, n in pieces for row in range(first, first + n)] == list(range(rows))


def attend(lengths, query_lengths, tokens):
    query = torch.randn((9, 8) if query_lengths is not None else (4, 3, 8))
    leaves = query, torch.randn(*tokens, 8), torch.randn(8)
    options = {"query_lengths": query_lengths, "penalty": ak.Orthogonal(), "max_length": 5}
    return leaves, lambda q, k, s: ak.additive_attention(q, k, k, s, lengths=lengths, **options)


def attend_padded_queries(lengths, _, tokens):
    return attend(lengths, None, tokens)


def penalise(lengths, _, tokens):
    leaves = (torch.rand(*tokens[:-1], 3, tokens[-1]),)
    return leaves, lambda w: [ak.attention_penalty(w, ak.Sparse(), lengths=lengths, max_length=5)]


def recur(lengths, _, tokens, hidden=5):
    def run(*leaves):
        output, state = ak.lstm_recurrence(*leaves, lengths=lengths, max_length=5)
        return output, *state

    return (torch.randn(*tokens, 1, 4 * hidden), torch.randn(1, 4 * hidden, hidden) / 8), run


def recur_stepwise(lengths, _, tokens):
    return recur(lengths, None, tokens, 65)


@pytest.mark.parametrize("op", [attend, attend_padded_queries, penalise, recur, recur_stepwise])
@pytest.mark.parametrize("tokens", [(4, 6), (9,)], ids=["padded", "ragged"])
def test_lengths_that_stay_on_a_gpu_are_clamped(monkeypatch, target, op, tokens):
    monkeypatch.setattr(spans, "check_lengths", lambda *given: given[-1])  # max_length, as on a GPU
    wild = torch.tensor([2**40, -3, 2, 7])
    tame = wild.clamp(0, 5) if len(tokens) == 2 else clamped(wild, 5, 9)

    def results(lengths, query_lengths):
        torch.manual_seed(0)
        leaves, run = op(lengths.to(target.device), query_lengths.to(target.device), tokens)
        leaves = [leaf.to(target.device).requires_grad_() for leaf in leaves]
        outputs = run(*leaves)
        return *outputs, *torch.autograd.grad(sum(y.square().sum() for y in outputs), leaves)

    found = results(wild, wild.flip(0))
    with ak.use_backend("torch"):
        expected = results(tame, clamped(wild.flip(0), 9, 9))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("logits", ["additive", "dot"])
def test_the_bits_do_not_depend_on_how_many_programs_share_a_sentence(monkeypatch, target, logits):
    draw = Draw(Case(logits, (3,), queries=18, width=130, value_width=70, bias=True))
    results = []
    for count in 1, 3:
        monkeypatch.setattr(attention_launcher, "parts", lambda *_, count=count: count)
        forget_plans()
        results.append(
            evaluate(draw.ours, draw.inputs, draw.cotangents, torch.float32, target.device)
        )
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_time_major_views_compile_nothing_for_a_new_batch_size(monkeypatch, target):
    monkeypatch.setattr(launch, "_binaries", {})
    kinds = []
    for sentences in 2, 3:
        query, key = (torch.randn(n, sentences, 8, device=target.device) for n in (1, 4))
        views = [x.transpose(0, 1) for x in (query, key, -key)]
        found = ak.dot_attention(*views)
        kinds.append(set(launch._binaries))
        torch.testing.assert_close(found, ak.dot_attention(*[x.contiguous() for x in views]))
    assert kinds[0] == kinds[1]


@pytest.mark.skipif(torch.version.hip is not None, reason="TF32 is used on NVIDIA GPUs only")
@pytest.mark.parametrize("setting", ["ieee", "tf32"])
def test_tf32_follows_the_setting_for_matmul(setting):
    with without_tf32():  # which restores the setting
        torch.backends.cuda.matmul.fp32_precision = setting
        assert precision(torch.zeros(1)) == setting
