import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from absa.models.layers import Dropout, WordVectors, window_tokens, windows


@pytest.mark.parametrize("p", [0.3, 0.7])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    dropout, x = Dropout(p), torch.ones(1001, 299)
    first, second = dropout(x), dropout(x)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-4)
    assert (first == 0).float().mean() == pytest.approx(p, abs=0.004)  # five standard errors
    for one, other in ((first, second), (first[:, 1:], first[:, :-1])):
        assert ((one == 0) & (other == 0)).float().mean() == pytest.approx(p * p, abs=0.006)
    assert dropout.eval()(x) is x


def test_dropout_follows_torchs_seed():
    masks = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        masks.append(Dropout(0.5)(torch.ones(100)))
    assert torch.equal(masks[0], masks[1])
    assert not torch.equal(masks[0], masks[2])


@pytest.mark.parametrize("trained", [0, 1, 3, 6])
def test_word_vectors_give_every_row_and_train_only_the_first(trained):
    vectors = torch.arange(6.0)[:, None].repeat(1, 2)
    words, ids = WordVectors(vectors, trained), torch.tensor([5, 0, 2, 2, 3, 1, 4])
    assert torch.equal(words(ids), vectors[ids])
    assert words(ids).requires_grad == bool(trained)
    if trained:
        words(ids).sum().backward()
        assert words.tables[0].grad[:, 0].tolist() == [0, 1, 2, 1, 1, 1][:trained]


@given(st.lists(st.integers(1, 8), min_size=1, max_size=5), st.integers(1, 5))
def test_windows_stay_inside_their_sentence(lengths, width):
    x = torch.randn(sum(lengths), 2)
    padded = [torch.cat([part, torch.zeros(max(5 - len(part), 0), 2)]) for part in x.split(lengths)]
    expected = [part.unfold(0, width, 1).mT.flatten(1) for part in padded]
    tokens, counts = window_tokens(np.array(lengths), width, shortest=5)
    assert torch.equal(windows(x, torch.from_numpy(tokens)), torch.cat(expected))
    assert counts.tolist() == [len(part) for part in expected]
