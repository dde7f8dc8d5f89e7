"""A table that is used several times in a pass gets stock's gradient, and that is dense."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from absa_kernels.adoption import elementwise
from absa_kernels.ops.linear import choice, lookup

pytestmark = pytest.mark.filterwarnings("ignore:Anomaly Detection")
IDS = torch.tensor([[1, 6, 1], [0, 3, 3]], dtype=torch.int32)


@pytest.fixture(autouse=True, scope="module")
def _at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elementwise, "_LARGE_TABLE", 1)
        patch.setattr(choice, "LEAST_WORK", 1)
        yield


def twins(padding=None):
    torch.manual_seed(0)
    stock = nn.ModuleList([nn.Embedding(7, 5, padding), nn.Linear(5, 7)])
    stock[1].weight = stock[0].weight
    return stock, ak.convert(copy.deepcopy(stock))


def loss(model, uses):
    """Each use reads the one before it, and some are left out of the loss."""
    (table, layer), x, total = model, torch.ones(2, 3, 5), torch.zeros((), requires_grad=True)
    steps = {
        "lookup": lambda x: x * table(IDS).sin(),
        "summed lookup": lambda x: x + table(IDS.T).sum(),  # whose gradient is expanded
        "linear": lambda x: layer(x)[..., :5].sin(),
        "own": lambda x: x * table.weight[2],
        "detached": lambda x: x.detach(),
    }
    for name, reentrant, counted in uses:
        x = x if x.requires_grad else x.requires_grad_()
        plain = reentrant is None or name == "detached"
        x = steps[name](x) if plain else checkpoint(steps[name], x, use_reentrant=reentrant)
        total = total + x.mean() if counted else total
    return total


USES = st.tuples(
    st.sampled_from(["lookup", "summed lookup", "linear", "own", "detached"]),
    st.sampled_from([None, None, False, True]),
    st.booleans(),
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.lists(USES, min_size=1, max_size=5), st.sampled_from([None, 3]), st.booleans())
def test_any_uses_give_stocks_gradient(uses, padding, anomalies):
    found = []
    for model in twins(padding):
        seen, weight = [], model[0].weight
        weight.register_hook(lambda grad, seen=seen: seen.append(grad))
        with torch.autograd.set_detect_anomaly(anomalies):
            for _ in range(2):
                loss(model, uses).backward()
        found.append(
            (
                weight.grad,
                [grad is None or grad.layout for grad in seen] == [torch.strided] * len(seen),
            )
        )
    assert_close(*found)


@pytest.mark.parametrize("names", [["lookup", "linear"], ["lookup", "lookup"]])
def test_one_gradient_is_dense_and_each_pass_has_its_own(names, monkeypatch):
    made, sparse = [], lookup._sparse
    monkeypatch.setattr(lookup, "_sparse", lambda *given: made.append(1) or sparse(*given))
    found = []
    for model in twins():
        total, weight = loss(model, [(name, None, True) for name in names]), model[0].weight
        found.append([torch.autograd.grad(total, weight, retain_graph=True) for _ in range(2)])
        (first,) = torch.autograd.grad(total, weight, create_graph=True)
        found[-1].append(torch.autograd.grad(first.square().sum(), weight))
    assert_close(*found)
    assert len(made) == 3


def test_its_weight_can_still_be_swapped():
    model = twins()[1]
    loss(model, [("lookup", None, True), ("linear", None, True)]).backward()
    torch.utils.swap_tensors(model[0].weight, nn.Parameter(torch.ones(7, 5)))
    assert model[0](IDS).eq(1).all()


def test_compiled_autograd():
    found = []
    for model in twins(padding=3):
        total = loss(model, [(name, None, True) for name in ("lookup", "lookup", "linear")])
        with torch._dynamo.config.patch(compiled_autograd=True):
            torch.compile(lambda total=total: total.backward(), backend="eager")()
        found.append(model[0].weight.grad)
    assert_close(*found)
