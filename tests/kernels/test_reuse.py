"""A call that finds a plan gets the checks and the results of one that makes it."""

import gc
import weakref

import pytest
import torch

import absa_kernels as ak
from absa_kernels.core import selection
from absa_kernels.ops.attention.op import attention_op
from tests.plans import forget_plans


def attend(x, **keywords):
    return ak.dot_attention(x[:, :2], x, x, penalty=ak.Sparse(), **keywords)


def attend_ragged(x, max_length=None, **keywords):
    rows, layout = x.flatten(0, 1), {"query_lengths": [2, 1], "max_length": max_length}
    return ak.dot_attention(rows[:3], rows, rows, **layout, **keywords)[:2]


def penalise(x, **keywords):
    return [ak.attention_penalty(x.mT, ak.Orthogonal(), **keywords)]


def recur(x, **keywords):
    return [ak.lstm_recurrence(x[:, :, None], x[0, :4, :1][None], **keywords)[0]]


CALLS = [
    {"lengths": [1, 2], "max_length": 2},
    {"lengths": [5, 3]},
    {"lengths": torch.tensor([0, 4], dtype=torch.int32), "max_length": 5},
]


@pytest.mark.parametrize("function", [attend, attend_ragged, penalise, recur])
def test_nothing_carries_over_from_the_call_that_made_a_plan(target, function):
    x = torch.randn(2, 5, 4, device=target.device)

    def run(index):
        scale = {"scale": index + 0.5} if function in (attend, attend_ragged) else {}
        leaf = x.clone().requires_grad_(index > 0)
        results = function(leaf, **CALLS[index], **scale)
        total = sum(result.square().sum() for result in results)
        return *results, *(torch.autograd.grad(total, leaf) if index else ())

    in_turn = [run(index) for index in range(len(CALLS))]
    for index, found in enumerate(in_turn):
        forget_plans()
        torch.testing.assert_close(found, run(index), rtol=0, atol=0)


def test_one_plan_serves_all_lengths_and_keeps_no_tensor(target):
    x = torch.randn(2, 5, 4, device=target.device)
    alive = weakref.ref(x)
    for keywords in CALLS:
        attend(x, **keywords)
    assert len(attention_op.planner.known) == 1
    del x
    gc.collect()
    assert alive() is None


def test_the_number_of_plans_is_bounded(monkeypatch):
    monkeypatch.setattr(selection, "_MOST_PLANS", 3)
    for length in range(2, 10):
        attend(torch.ones(1, length, 4))
        assert 1 <= len(attention_op.planner.known) <= 3
