from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from absa.models.layers import WordModel, WordVectors, convolve, windows


@pytest.mark.parametrize("frozen", [True, False])
def test_reading_words_in_one_pass_changes_nothing_and_hooks_still_fire(frozen):
    model = WordModel(torch.randn(6, 40), SimpleNamespace(seen=6), 0.4, frozen)
    words, noise, ids = model.words, model.dropout, torch.tensor([5, 2])
    torch.manual_seed(1)
    expected, seen = noise(words(ids)), []
    torch.manual_seed(1)
    assert torch.equal(model.embed(ids), expected)
    with words.register_forward_hook(lambda *call: seen.append(call[2])):
        model.embed(ids)
    assert torch.equal(seen[0], words(ids))
    assert torch.equal(model.eval().embed(ids), words(ids))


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
    index = windows(np.array(lengths), [width, 5])
    tokens, counts = torch.from_numpy(index[f"windows {width}"]), index[f"counts {width}"]
    assert torch.equal(convolve(torch.nn.Identity(), x, tokens), torch.cat(expected))
    assert counts.tolist() == [len(part) for part in expected]
