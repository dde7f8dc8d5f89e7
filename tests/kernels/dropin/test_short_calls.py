"""On a few tokens, converted attention and transformer layers take routes of their own."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.backends import internals
from absa_kernels.core import replay

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MASKS = st.sampled_from([None, torch.bool, torch.float32])
LAYERS = nn.TransformerEncoderLayer, nn.TransformerDecoderLayer


def mask(dtype, *shape):
    """It leaves every query its first key."""
    if dtype is None:
        return None
    hidden = (torch.rand(shape) < 0.4).index_fill(-1, torch.tensor(0), False)
    return hidden if dtype is torch.bool else torch.zeros(shape).masked_fill(hidden, -torch.inf)


def outcome(layer, recorded, *arguments, **keywords):
    torch.manual_seed(1)
    with torch.set_grad_enabled(recorded):
        outputs = layer(*arguments, **keywords)
    first = outputs[0] if isinstance(outputs, tuple) else outputs
    gradients = torch.autograd.grad(first.sin().sum(), [*layer.parameters()]) if recorded else ()
    return outputs, gradients, [first.stride(i) for i, n in enumerate(first.shape) if n > 1]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    options=st.fixed_dictionaries(
        {"batch_first": st.booleans(), "num_heads": st.sampled_from([1, 2, 4])},
        optional={
            "bias": st.just(False),
            "add_bias_kv": st.just(True),
            "add_zero_attn": st.just(True),
            "dropout": st.just(0.3),
            "vdim": st.just(6),
        },
    ),
    batch=st.sampled_from([(), (1,), (3,)]),
    rows=st.tuples(st.integers(1, 3), st.integers(1, 4)),
    shared=st.integers(0, 2),
    masks=st.tuples(MASKS, MASKS, st.booleans()),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_attention_gives_what_stock_gives(options, batch, rows, shared, masks, flags):
    """Dropout draws the same mask too. With `native` pinned, the products take another route."""
    torch.manual_seed(0)
    training, recorded, need_weights, average, pinned = flags
    stock = nn.MultiheadAttention(8, **options).train(training)
    shared = 0 if "vdim" in options else shared
    queries, keys = (rows[0], rows[0]) if shared == 2 else rows
    query, key, value = (
        torch.randn(*((*batch, n) if stock.batch_first else (n, *batch)), width)
        for n, width in ((queries, 8), (keys, 8), (keys, stock.vdim))
    )
    key = query if shared == 2 else key
    heads = (stock.num_heads * max(batch, default=1),) if masks[2] else ()
    call = query, key, key if shared else value, mask(masks[0], *batch, keys), need_weights
    call += mask(masks[1], *heads, queries, keys), average
    with ak.use_backend("native" if pinned else None):
        found = outcome(ak.convert(copy.deepcopy(stock)), recorded, *call)
    assert_close(found, outcome(stock, recorded, *call))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(LAYERS),
    options=st.fixed_dictionaries(
        {"batch_first": st.booleans(), "nhead": st.sampled_from([1, 2])},
        optional={
            "bias": st.just(False),
            "norm_first": st.just(True),
            "activation": st.sampled_from(["gelu", nn.GELU(), torch.tanh]),
        },
    ),
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 4)),
    masks=st.tuples(MASKS, MASKS),
    recorded=st.booleans(),
)
def test_a_transformer_layer_gives_what_stock_gives(kind, options, sizes, masks, recorded):
    torch.manual_seed(0)
    stock, (batch, rows) = kind(8, dim_feedforward=12, **options).eval(), sizes
    x = torch.randn(*(sizes if options["batch_first"] else sizes[::-1]), 8)
    call = x, mask(masks[0], rows, rows), mask(masks[1], batch, rows)
    if kind is nn.TransformerDecoderLayer:
        call = x, -x, call[1], None, call[2]
    expected = outcome(stock, recorded, *call)
    assert_close(outcome(ak.freeze(stock), recorded, *call), expected)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("batch_first", [False, True])
def test_each_part_still_runs_its_hooks(kind, batch_first):
    stock = kind(8, 2, 12, batch_first=batch_first).eval()
    call = (torch.randn(2, 2, 8),) * (1 if kind is nn.TransformerEncoderLayer else 2)
    for name, _ in stock.named_children():
        for register in "register_forward_pre_hook", "register_full_backward_hook":
            layer, seen = ak.convert(copy.deepcopy(stock)), []
            getattr(layer.get_submodule(name), register)(lambda *_, seen=seen: seen.append(1))
            layer(*(x.clone().requires_grad_() for x in call)).sum().backward()
            assert seen == [1], (name, register)


def test_a_replaced_method_still_runs():
    stock, x = nn.TransformerEncoderLayer(8, 2, 12).eval(), torch.randn(2, 3, 8)
    stock._sa_block = lambda x, *_, **__: -x.flip(0)
    expected = stock(x)
    assert_close(ak.convert(stock)(x), expected)


def test_without_pytorchs_private_operators_the_results_stay(monkeypatch):
    stock, x = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True).eval(), torch.randn(2, 3, 8)
    monkeypatch.setattr(internals, "FAST_ATTENTION", False)
    monkeypatch.setattr(internals, "FAST_ENCODER", False)
    assert_close(outcome(ak.convert(copy.deepcopy(stock)), False, x), outcome(stock, False, x))


@torch.no_grad()
def test_one_token_in_int8_is_rounded_as_in_a_batch_and_follows_the_weights():
    layer = ak.freeze(nn.TransformerEncoderLayer(256, 4, 256, batch_first=True).eval(), torch.int8)
    x = torch.randn(40, 1, 256)
    for _ in range(2):
        expected = layer(x)[:1]
        for _ in range(replay.PATIENCE + 2):
            assert (layer(x[:1]) - expected).norm() < 1e-3 * expected.norm()
        layer.self_attn.in_proj_weight.data.neg_()
        assert (layer(x[:1]) - expected).norm() > 0.1 * expected.norm()


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("need_weights", [False, True])
@torch.no_grad()
def test_tokens_that_attend_only_to_themselves(batch_first, need_weights):
    stock = nn.MultiheadAttention(256, 4, batch_first=batch_first).eval()
    layer, x = ak.freeze(copy.deepcopy(stock), torch.int8), torch.randn(3, 1, 256)
    x = x if batch_first else x.transpose(0, 1)
    hides_nothing = torch.zeros(3, 1, dtype=torch.bool)
    found, masked, exact = (
        each(x, x, x, padding, need_weights)
        for each, padding in ((layer, None), (layer, hides_nothing), (stock, None))
    )
    assert_close(found, masked)
    assert_close(found, exact, rtol=0, atol=0.02)
