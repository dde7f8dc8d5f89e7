"""Attention against a float64 oracle, on every back end."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import absa_kernels as ak
from tests.kernels.attention_cases import Case, Draw, check
from tests.kernels.parity import evaluate

pytestmark = pytest.mark.usefixtures("fenced")
both_logits = pytest.mark.parametrize("logits", ["additive", "dot"])

LAYOUTS = {
    "padded": {},
    "ragged": {"ragged": True},
    "ragged-queries": {"ragged": True, "queries": (4, 2, 9, 3, 0)},
    "padded-keys-ragged-queries": {"queries": (4, 2, 9, 3, 0)},
}
PENALTIES = {
    "none": {},
    "sparse": {"penalty": "sparse", "pooled": True},
    "orthogonal": {"penalty": "orthogonal", "pooled": True, "overlapping": True},
    "supervised": {"penalty": "supervised"},
}
EVERYTHING = Case(queries=5, holes=True, query_mask=True, bias=True, **PENALTIES["orthogonal"])


@both_logits
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_layouts_and_penalties(target, logits, layout, penalty):
    case = Case(logits, queries=5, holes=True, query_mask=True, bias=True)
    check(replace(case, **LAYOUTS[layout], **PENALTIES[penalty]), target)


@both_logits
@pytest.mark.parametrize(
    "change",
    [
        {"shared_query": True, "query_mask": True},
        {"shared_query": True, "ragged": True},
        {"value_width": None},
        {"pass_lengths": False},
        {"penalty": "orthogonal", "queries": 1},
        {"lengths": (0, 0), "spare": 0, "penalty": "orthogonal"},
        {"lengths": (0, 0), "spare": 0, "ragged": True, "penalty": "sparse"},
        {"lengths": (), "penalty": "orthogonal"},
        {"lengths": (), "ragged": True, "shared_query": True},
        {"queries": 0, "penalty": "orthogonal"},
    ],
    ids=str,
)
def test_special_forms(target, logits, change):
    check(Case(logits, **change), target)


@both_logits
@pytest.mark.parametrize("used", ["context", "weights", "penalty"])
def test_one_output_used(target, logits, used):
    check(replace(EVERYTHING, logits=logits, used=(used,)), target)


@both_logits
@pytest.mark.parametrize("width", [1, 7, 16, 33, 100, 300])
def test_widths(target, logits, width):
    check(Case(logits, (9, 4), width=width, value_width=width + 1, penalty="orthogonal"), target)


@both_logits
@pytest.mark.slow_if_interpreted
def test_more_than_one_tile_of_everything(target, logits):
    sizes = {"lengths": (150, 3), "queries": 37, "width": 70, "value_width": 530}
    check(replace(EVERYTHING, logits=logits, overlapping=False, **sizes), target)


@both_logits
@pytest.mark.parametrize("magnitude", [1e-3, 1e2])
def test_tiny_and_huge_inputs(target, logits, magnitude):
    # Huge dot logits leave a gradient only at ties. Without any, one row's rounding is the error.
    ties = logits == "dot" and magnitude > 1
    case = Case(logits, (9, 20, 14), 5, 60, magnitude=magnitude, near_ties=ties)
    case = replace(case, penalty="orthogonal")
    check(case, target, draws=6)


@both_logits
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("penalty", ["orthogonal", "supervised"])
def test_half_precision(target, logits, dtype, penalty):
    case = Case(logits, queries=5, holes=True, query_mask=True, bias=True, **PENALTIES[penalty])
    check(case, target, dtype, draws=2)


@st.composite
def cases(draw):
    lengths = tuple(draw(st.lists(st.integers(0, 20), min_size=1, max_size=5)))
    per_sentence = st.tuples(*[st.integers(0, 9)] * len(lengths))
    queries = draw(st.integers(1, 9) | per_sentence)
    penalty = draw(st.sampled_from([None, "sparse", "orthogonal", "supervised"]))
    flags = ["ragged", "pass_lengths", "holes", "query_mask", "bias"]
    flags += ["shared_query"] * isinstance(queries, int)
    flags += {"sparse": ["pooled"], "orthogonal": ["pooled", "overlapping"]}.get(penalty, [])
    return Case(
        logits=draw(st.sampled_from(["additive", "dot"])),
        lengths=lengths,
        queries=queries,
        width=draw(st.integers(1, 70)),
        value_width=draw(st.none() | st.integers(1, 70)),
        spare=draw(st.integers(0, 3)),
        penalty=penalty,
        seed=draw(st.integers(0, 1000)),
        **{flag: draw(st.booleans()) for flag in flags},
    )


@given(case=cases(), count=st.integers(1, 3))
@pytest.mark.slow_if_interpreted
def test_any_call(target, threads, case, count):
    threads(count)
    check(case, target, draws=1 if target.interpreted else 3)


@both_logits
def test_same_bits_every_time(target, threads, logits):
    threads(2)
    sentences = 3 if target.interpreted else 40
    draw = Draw(replace(EVERYTHING, logits=logits, lengths=(30,) * sentences, shared_query=True))
    arguments = draw.ours, draw.inputs, draw.cotangents, torch.float32, target.device
    first, second = evaluate(*arguments), evaluate(*arguments)
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("name", ["query", "key", "value", "score", "bias"])
def test_one_gradient_wanted(target, name):
    draw = Draw(EVERYTHING)
    everything = evaluate(draw.ours, draw.inputs, draw.cotangents, torch.float32, target.device)
    frozen = {key: x.to(target.device) for key, x in draw.inputs.items() if key != name}
    one = evaluate(
        lambda **leaf: draw.ours(**frozen, **leaf),
        {name: draw.inputs[name]},
        draw.cotangents,
        torch.float32,
        target.device,
    )
    torch.testing.assert_close(one[f"d_{name}"].float(), everything[f"d_{name}"].float())


@both_logits
@pytest.mark.parametrize("name", ["query", "key", "value"])
def test_nan_in_a_real_row_reaches_its_sentence_only(target, logits, name):
    draw = Draw(Case(logits, (4, 6), penalty="orthogonal"))
    inputs = {key: x.to(target.device) for key, x in draw.inputs.items()}
    inputs[name][0, 0, 0] = torch.nan
    result = draw.ours(**inputs)
    assert result["context"][0, 0, 0].isnan()
    assert result["penalty"][0].isnan() == (name != "value")
    assert (result["weights"][0, :, 4:] == 0).all()
    assert all(x[1].isfinite().all() for x in result.values())


def test_uniform_attention_by_hand(target):
    key = torch.zeros(1, 4, 2, device=target.device)
    value = torch.tensor([[[1.0], [2.0], [6.0], [100.0]]], device=target.device)
    context, weights, penalty = ak.dot_attention(key[:, :1], key, value, lengths=[3])
    assert penalty is None
    assert context.item() == pytest.approx(3)
    assert weights.flatten().tolist() == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])


def test_ragged_queries_default_to_the_longest_sentence(target):
    query, key = torch.randn(5, 4, device=target.device), torch.randn(9, 4, device=target.device)
    result = ak.dot_attention(query, key, key, lengths=[2, 6], query_lengths=[4, 1])
    assert result.weights.shape == (5, 6)
    assert (result.weights != 0).sum(1).tolist() == [2, 2, 2, 2, 6]
