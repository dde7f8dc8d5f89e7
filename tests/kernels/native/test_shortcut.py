"""A call that skips its public function gives the bits of one that does not."""

from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from absa_kernels.core import shortcut
from absa_kernels.ops.attention import functional
from tests.kernels.native.test_replay import assert_same_bits
from tests.plans import forget_plans

PENALTIES = {
    "none": lambda mask: None,
    "sparse": lambda mask: ak.Sparse(),
    "pooled": lambda mask: ak.Orthogonal(pooled=mask),
    "entropy": lambda mask: ak.Entropy(),
}
CALLS = st.fixed_dictionaries(
    {
        "heads": st.sampled_from([(), (1,), (2,)]),
        "additive": st.booleans(),
        "penalty": st.sampled_from(list(PENALTIES)),
        "masked": st.booleans(),
        "biased": st.booleans(),
        "shared": st.sampled_from(["nothing", "query", "value"]),
        "trained": st.sampled_from([(), (0,), (0, 1, 2)]),
        "autocast": st.booleans(),
    }
)


def attend(seed, heads, additive, penalty, masked, biased, shared, trained, autocast):
    """The results and the gradients."""
    random = torch.Generator().manual_seed(seed)
    tensors = [torch.randn(2, *heads, 3, 4, generator=random) for _ in range(3)]
    leaves = [tensors[index].requires_grad_() for index in trained]
    query, key, value = tensors
    operands = key if shared == "query" else query, key, key if shared == "value" else value
    mask = torch.rand(2, 3, generator=random) < 0.7
    keywords = {"penalty": PENALTIES[penalty](mask), "mask": mask if masked else None}
    keywords["bias"] = torch.randn(3, 3, generator=random) if biased else None
    score = [torch.randn(4, generator=random)] if additive else []
    with torch.autocast("cpu", enabled=autocast):
        results = (ak.additive_attention if additive else ak.dot_attention)(
            *operands, *score, **keywords
        )
    loss = sum(each.square().sum() for each in results if each is not None)
    if not loss.requires_grad:
        return results, None
    return results, torch.autograd.grad(loss, leaves, materialize_grads=True)


@given(CALLS, CALLS)
def test_no_call_is_taken_for_one_that_differs_in_one_way(first, second):
    for name in first:
        other = first | {name: second[name]}
        forget_plans()
        expected = attend(1, **other)
        forget_plans()
        attend(0, **first)
        assert_same_bits(attend(1, **other), expected)


@pytest.mark.parametrize("heads", [(), (2,)])
@pytest.mark.parametrize("trained", [(), (0, 1, 2)])
def test_a_repeated_call_is_not_routed_again(heads, trained):
    call = heads, False, "pooled", True, False, "nothing", trained, False
    forget_plans()
    attend(0, *call)
    with mock.patch.object(functional, "_route", side_effect=AssertionError):
        assert attend(1, *call)[0].penalty.shape == (2,)


def test_a_checkpoint_does_not_count_the_recording():
    def attended(x):
        return ak.dot_attention(x, x, x).context.sin()

    x = torch.randn(2, 2, 3, 4, requires_grad=True)
    expected = torch.autograd.grad(attended(x).sum(), x)
    forget_plans()
    found = torch.autograd.grad(checkpoint(attended, x, use_reentrant=False).sum(), x)
    assert_same_bits(found, expected)


def test_an_inference_tensor_does_not_stand_for_one_with_a_gradient():
    with torch.inference_mode():
        made = torch.nn.Parameter(torch.randn(2, 2, 3, 4))
    words = torch.randn(2, 2, 3, 4)
    forget_plans()
    ak.dot_attention(made, words, words)
    assert ak.dot_attention(made.clone().detach().requires_grad_(), words, words).context.grad_fn


def test_values_that_are_none_are_not_the_keys():
    x = torch.ones(1, 2, 3)
    ak.dot_attention(x, x, x)
    with pytest.raises(TypeError, match="value"):
        ak.dot_attention(x, x, None)


@pytest.mark.parametrize("function", [lambda t: t[t], lambda t: t.clone(), lambda t: t.data_ptr()])
def test_what_does_not_follow_from_the_kind_is_not_recorded(function):
    assert shortcut.record(lambda x: [function(*x)], (torch.ones(2, dtype=torch.bool),)) is None
