"""`dropout`: its statistics, and that every back end draws the same mask."""

import pytest
import torch
import torch.utils.checkpoint
from hypothesis import given
from hypothesis import strategies as st

import absa_kernels as ak


def seeded(seed, *arguments, **keywords):
    torch.manual_seed(seed)
    return ak.dropout(*arguments, **keywords)


@pytest.mark.parametrize("p", [0.3, 0.7])
def test_it_drops_its_share_independently_and_keeps_the_mean(p):
    x = torch.ones(1001, 299)
    first, second = ak.dropout(x, p), ak.dropout(x, p)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-6)
    dropped = (first == 0).flatten()
    assert dropped.float().mean() == pytest.approx(p, abs=0.004)  # five standard errors
    assert (dropped & (second == 0).flatten()).float().mean() == pytest.approx(p * p, abs=0.006)
    centred = dropped.double() - p  # no lag is correlated, by six standard errors
    lags = torch.fft.irfft(torch.fft.rfft(centred).abs().square(), len(centred))
    assert (lags[1:] / lags[0]).abs().max() < 6 / len(centred) ** 0.5


def test_it_follows_torchs_seed():
    first, again, other = (seeded(seed, torch.ones(100)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@given(st.lists(st.integers(0, 70), max_size=3), st.floats(0, 1), st.booleans())
def test_every_back_end_has_the_same_mask_forward_and_backward(target, threads, shape, p, flip):
    threads(2)
    x = torch.randn(shape)
    x = (x.transpose(0, -1) if flip else x).requires_grad_()
    with ak.use_backend("torch"):
        mask = seeded(3, torch.ones(x.shape), p)
    found, upstream = seeded(3, x, p), torch.randn(x.shape)
    torch.testing.assert_close(found, x * mask, rtol=0, atol=0)
    assert torch.equal(torch.autograd.grad(found, x, upstream)[0], upstream * mask)


@pytest.mark.parametrize("trained", [False, True])
def test_ids_look_rows_up(target, trained):
    table, ids = torch.randn(9, 37, requires_grad=trained), torch.randint(9, (7, 4)).T
    found = seeded(1, table, 0.4, ids=ids)
    assert torch.equal(found, seeded(1, table[ids], 0.4))
    assert found.requires_grad == trained
    assert torch.equal(ak.dropout(table, 0.4, False, ids=ids), table[ids])
    assert ak.dropout(table, ids=ids[:0]).shape == (0, 7, 37)
    for wrong in -1, 9:
        with pytest.raises(IndexError):
            ak.dropout(table, ids=torch.tensor([0, wrong]))


def test_second_derivatives_and_checkpointing():
    x = torch.randn(50, requires_grad=True)
    mask = seeded(1, torch.ones(50))
    (first,) = torch.autograd.grad(seeded(1, x).square().sum(), x, create_graph=True)
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], 2 * mask**2)
    torch.manual_seed(1)
    y = torch.utils.checkpoint.checkpoint(lambda x: ak.dropout(x).square(), x, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], first)


def test_nan_passes_and_a_bad_probability_is_refused():
    assert ak.dropout(torch.full((40,), torch.nan)).isnan().all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        ak.dropout(torch.ones(3), 1.5)


def test_transforms_get_pytorchs_own():
    rows = torch.vmap(ak.dropout, randomness="different")(torch.ones(2, 100))
    assert not torch.equal(*rows)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("p", "error"), [(-0.1, ValueError), (2, ValueError), (torch.nan, ValueError), ("1", TypeError)]
)
def test_a_bad_probability_is_named(p, error, training):
    with pytest.raises(error, match="p must be"):
        ak.dropout(torch.ones(3), p, training)


def test_the_probability_may_be_a_tensor_and_may_be_compiled():
    compiled = torch.compile(ak.dropout, backend="eager", fullgraph=True, dynamic=True)
    for found in ak.dropout(torch.ones(99), torch.tensor(0.75)), compiled(torch.ones(99), 0.75):
        assert found.unique().tolist() == [0, 4]
