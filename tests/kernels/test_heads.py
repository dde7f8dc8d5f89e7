"""Attention with heads equals one call for each head, and reads its operands where they lie."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.core import replay
from absa_kernels.ops.attention.buffers import Buffers

B, HEADS, K, L, D = 2, 3, 4, 5, 6
LENGTHS = [5, 2]
VIEWS = {
    "contiguous": lambda x: x,
    "heads inside tokens": lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
    "part of a projection": lambda x: torch.cat([x.detach() * torch.nan, x], -1)[
        ..., x.shape[-1] :
    ],
    "part of a cache": lambda x: torch.cat([x, x.detach() * torch.nan], -2)[..., : x.shape[-2], :],
    "batch last": lambda x: x.transpose(0, -2).contiguous().transpose(0, -2),
    "columns apart": lambda x: x.mT.contiguous().mT,
}


def leaves(device, dtype=torch.float32, **shapes):
    return {n: torch.randn(s).to(device, dtype).requires_grad_() for n, s in shapes.items()}


def with_gradients(outputs, inputs):
    outputs = [y for y in outputs if y is not None]
    generator = torch.Generator().manual_seed(1)
    noise = [torch.randn(y.shape, generator=generator).to(y) for y in outputs]
    return *outputs, *torch.autograd.grad(outputs, list(inputs), noise)


def attend(query, key, value=None, score=None, **keywords):
    operands = query, key, key if value is None else value
    if score is None:
        return ak.dot_attention(*operands, scale=0.5, **keywords)
    return ak.additive_attention(*operands, score, **keywords)


def one_head_at_a_time(x, penalty, weights, **keywords):
    """The definition, from calls without heads in which nothing is broadcast."""
    results = []
    for head in range(HEADS):
        own = {n: x[n][:, head % x[n].shape[1]] for n in ("query", "key", "value") if n in x}
        if "score" in x:
            own["score"] = x["score"].expand(HEADS, D)[head]
        if "bias" in x:
            own["bias"] = x["bias"].expand(weights).select(-3, head).contiguous()
        with ak.use_backend("torch"):
            results.append(
                attend(**own, penalty=penalty(lambda t, h=head: t.select(-3, h)), **keywords)
            )
    context, attended, penalties = zip(*results, strict=True)
    total = None if penalties[0] is None else sum(penalties)
    return torch.stack(context, 1), torch.stack(attended, -3), total


def test_any_call_with_heads(target, fenced):
    examples = settings(max_examples=6 if target.interpreted else 30)
    examples(given(st.data())(lambda data: check_a_call(target, data)))()


def check_a_call(target, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def flags(*shape):
        return torch.rand(shape, device=target.device) < 0.7

    torch.manual_seed(0)
    ragged = pick(False, True)
    tokens = (sum(LENGTHS) + 1,) if ragged else (B, L)
    weights = (HEADS, K, *tokens) if ragged else (B, HEADS, K, L)
    shapes = {
        "query": (pick(B, 1), HEADS, K, D),
        "key": (tokens[0], pick(HEADS, 1), *tokens[1:], D),
        "value": pick((tokens[0], pick(HEADS, 1), *tokens[1:], 7), None),
        "score": pick(None, (D,), (HEADS, D)),
        "bias": pick(None, weights, weights[-2:], (HEADS, 1, weights[-1])),
    }
    x = leaves(target.device, **{name: shape for name, shape in shapes.items() if shape})
    views = {name: VIEWS[pick(*VIEWS)](x[name]) for name in ("query", "key", "value") if name in x}
    pooled, overlapping, where = ~flags(B, K), flags(B), flags(*weights)
    penalty = pick(
        lambda part: ak.Orthogonal(overlapping, pooled),
        lambda part: ak.Supervised(part(where / 3), part(where)),
        lambda part: None,
    )
    keywords = {"lengths": LENGTHS, "mask": flags(*tokens), "query_mask": flags(B, K)}

    found = attend(**x | views, penalty=penalty(lambda t: t), **keywords)
    expected = one_head_at_a_time(x, penalty, weights, **keywords)
    assert_close(*(with_gradients(y, x.values()) for y in (found, expected)), rtol=1e-4, atol=1e-5)
    if found.penalty is not None and not ragged:
        assert_close(
            ak.attention_penalty(found.weights, penalty(lambda t: t), **keywords), found.penalty
        )


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_is_scaled_dot_product_attention(target, fenced, view, dtype):
    x = leaves(
        target.device, dtype, query=(B, HEADS, L, D), key=(B, HEADS, L, D), value=(B, HEADS, L, D)
    )
    causal = torch.full((L, L), -torch.inf, dtype=dtype, device=target.device).triu(1)
    found = ak.dot_attention(*map(VIEWS[view], x.values()), scale=D**-0.5, bias=causal).context
    exact = scaled_dot_product_attention(*[t.double() for t in x.values()], is_causal=True)
    error = 4 * torch.finfo(dtype).eps
    expected = with_gradients([exact.to(dtype)], x.values())
    assert_close(with_gradients([found], x.values()), expected, rtol=error, atol=error)


@pytest.mark.parametrize(
    "view", [view for view in VIEWS if view not in ("contiguous", "columns apart")]
)
def test_keys_are_not_copied(monkeypatch, view):
    read, in_place = [], Buffers.read
    monkeypatch.setattr(replay, "PATIENCE", 2)  # a dry run would read them once more
    monkeypatch.setattr(Buffers, "read", lambda *x: read.append(in_place(*x)) or read[-1])
    query = torch.randn(B, HEADS, K, D, requires_grad=True)
    key, value = (VIEWS[view](torch.randn(B, heads, L, D)) for heads in (HEADS, 1))
    ak.dot_attention(query, key, value, lengths=LENGTHS).context.sum().backward()
    addresses = [(x.key.data_ptr(), x.value.data_ptr()) for x, _ in read]
    assert addresses == [(key.data_ptr(), value.data_ptr())] * 2


@pytest.mark.parametrize("shape", [(), (L,), (K, 1), (B, 1, L)])
def test_bias_broadcasts_without_heads(target, fenced, shape):
    x = leaves(target.device, query=(B, K, D), key=(B, L, D), bias=shape)
    results = attend(**x), attend(**x | {"bias": x["bias"].expand(B, K, L).contiguous()})
    assert_close(*(with_gradients(y, x.values()) for y in results))


@pytest.mark.parametrize(
    "tokens", [(B, HEADS, L), (sum(LENGTHS) + 1, HEADS)], ids=["padded", "ragged"]
)
@pytest.mark.parametrize(
    "make", [lambda: ak.AdditiveAttention(7, D, 8), lambda: ak.BilinearAttention(7, D)]
)
def test_modules_share_their_parameters_between_heads(make, tokens):
    module, query, key = make(), torch.randn(B, HEADS, K, 7), torch.randn(*tokens, D)
    query[0, :, -1] = torch.nan
    key[(1, slice(None), slice(2, None)) if len(tokens) == 3 else -1] = torch.nan
    keywords = {"lengths": LENGTHS, "query_mask": ~query[:, 0, :, 0].isnan()}
    each = [module(query[:, head], key[:, head], **keywords).context for head in range(HEADS)]
    results = module(query, key, **keywords).context, torch.stack(each, 1)
    assert_close(*(with_gradients([y], module.parameters()) for y in results))


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (2, 2, 0, 4)])
def test_empty_batches(target, shape):
    x = torch.ones(shape, device=target.device)
    result = ak.dot_attention(x, x, x, penalty=ak.Sparse())
    assert result.context.shape == shape
    assert result.penalty.tolist() == [0] * shape[0]


def test_one_compiled_graph_serves_every_batch():
    def function(projected, lengths):
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        keywords = {"lengths": lengths, "bias": query[0, :, None, :, 0], "penalty": ak.Sparse()}
        return ak.dot_attention(query, key, value, **keywords)

    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for lengths, stance in ([7, 4], "default"), ([2, 9, 0, 1], "fail_on_recompile"):
        x = torch.randn(len(lengths), max(lengths), 3, 5, D, requires_grad=True)
        with torch.compiler.set_stance(stance):
            found = compiled(x, torch.tensor(lengths))
        assert_close(with_gradients(found, [x]), with_gradients(function(x, lengths), [x]))


QUERY, KEY = torch.zeros(B, HEADS, K, D), torch.zeros(B, HEADS, L, D)
ERRORS = {
    r"key must be \[B, heads, L, D\] or \[N, heads, D\]": {"key": KEY[0, 0]},
    r"key must have shape \[2, 3, 5, 6\], not \[2, 2, 5, 6\]": {"key": KEY[:, :2]},
    r"value must have shape \[2, 3, 5, 6\]": {"value": KEY[:1]},
    r"value must be \[B, heads, L, Dv\]": {"value": KEY[0]},
    r"query must have shape \[2, 3, 4, 6\]": {"query": QUERY[..., :2]},
    r"at least one head": {"query": QUERY[:, :0]},
    r"bias must have shape \[2, 3, 4, 5\] or broadcast": {"bias": torch.zeros(B, K, L)},
    r"score must have shape \[3, 6\]": {"score": torch.zeros(2, D)},
    r"lengths\[1\] is 9": {"lengths": [1, 9]},
    r"mask must have shape \[2, 5\]": {"mask": KEY[..., 0] > 0},
    r"pooled must have shape \[2, 4\]": {"penalty": ak.Sparse(QUERY[0, 0] > 0)},
    r"ragged queries cannot have heads": {"query_lengths": [1, 1]},
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors_name_the_callers_shapes(message):
    with pytest.raises(ValueError, match=message):
        attend(**{"query": QUERY, "key": KEY} | ERRORS[message])
