import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from absa_kernels import ragged

batches = given(lengths=st.lists(st.integers(0, 6), max_size=5), tail=st.integers(0, 3))


def batch(lengths, tail):
    sentences = [torch.randn(n, 3) - 2 for n in lengths]
    return sentences, torch.cat([*sentences, torch.full((tail, 3), torch.nan)]).requires_grad_()


@batches
def test_pad_and_unpad_are_inverses(lengths, tail):
    sentences, values = batch(lengths, tail)
    padded = ragged.pad(values, lengths)
    assert padded.shape == (len(lengths), max(lengths, default=0), 3)
    for row, sentence in zip(padded, sentences, strict=True):
        assert torch.equal(row[: len(sentence)], sentence)
        assert (row[len(sentence) :] == 0).all()
    assert torch.equal(ragged.unpad(padded, lengths), values[: sum(lengths)])
    poisoned = padded.where(padded != 0, torch.nan)
    restored = ragged.unpad(poisoned, lengths, total=len(values))
    assert torch.equal(restored, values.nan_to_num())
    restored.sum().backward()
    assert torch.equal(values.grad, values.isfinite().float())


@batches
def test_expand_repeats_each_row(lengths, tail):
    values = torch.randn(len(lengths), 2, 3)
    expected = values.repeat_interleave(torch.tensor(lengths, dtype=torch.int64), 0)
    assert torch.equal(ragged.expand(values, lengths), expected)
    longer = ragged.expand(values, lengths, total=sum(lengths) + tail)
    assert torch.equal(longer, torch.cat([expected, torch.zeros(tail, 2, 3)]))


@pytest.mark.parametrize(("ours", "stock"), [(ragged.mean, torch.mean), (ragged.max, torch.amax)])
@batches
def test_reductions_ignore_the_tail(ours, stock, lengths, tail):
    _, values = batch(lengths, tail)
    actual = ours(values, lengths)
    expected = values[:0].sum() + torch.zeros(len(lengths), 3)
    for b, sentence in enumerate(values[: sum(lengths)].split(lengths) if lengths else []):
        if len(sentence):
            expected[b] = stock(sentence, 0)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*[torch.autograd.grad(y.sum(), values) for y in (actual, expected)])


def test_integers_and_masks_keep_their_dtype():
    assert ragged.pad(torch.tensor([5, 6, 7]), [1, 2]).tolist() == [[5, 0], [6, 7]]
    assert ragged.pad(torch.tensor([True]), [1], max_length=2).tolist() == [[True, False]]
    assert ragged.max(torch.tensor([-5, -6, -7]), [1, 0, 2]).tolist() == [-5, 0, -6]


@pytest.mark.parametrize("lengths", [[4, 1], [3, 3], [-1, 2]], ids=str)
def test_a_compiled_helper_refuses_the_lengths_that_an_eager_one_does(lengths):
    mean = torch.compile(ragged.mean, backend="aot_eager", fullgraph=True)
    assert mean(torch.arange(5.0), torch.tensor([3, 1]), max_length=3).tolist() == [1, 3]
    with pytest.raises(RuntimeError, match="exceed max_length or the rows"):
        mean(torch.arange(5.0), torch.tensor(lengths), max_length=3)
