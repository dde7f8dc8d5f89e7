import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa.training.optimiser import AdamW
from absa.training.steps import AdversarialSteps, unit_windows
from tests.absa import tiny, toy

pytest.importorskip("transformers")


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.sampled_from([1e-12, 1, 1e12]))
def test_each_window_gets_a_length_of_one_and_padding_stays_zero(lengths, scale):
    owners = torch.arange(-1, len(lengths)).repeat_interleave(torch.tensor([2, *lengths]))[None]
    gradient = scale * (torch.rand(*owners.shape, 3) + 0.1) * (owners >= 0)[..., None]
    found = unit_windows(gradient, owners)
    assert not found[owners < 0].any()
    for window in range(len(lengths)):
        own = gradient[owners == window]
        torch.testing.assert_close(found[owners == window], own / own.norm())


@pytest.mark.parametrize(("kind", "name"), [("roberta", "m-can-2ro"), ("mpnet", "tnet-att")])
def test_the_second_pass_meets_a_higher_loss_and_adds_its_gradient(kind, name, tmp_path):
    sentences = toy.sentences(6)
    model = absa.build(name, sentences, encoder=tiny.save_encoder(tmp_path, kind))
    module, batch, losses = model.module.eval(), next(model.batches(sentences)), []
    optimiser = AdamW(module, model.config.settings, total=1)
    plain = absa.loss(module(batch), batch)
    once = torch.autograd.grad(plain, optimiser.parameters)
    module.register_forward_hook(lambda _, __, out: losses.append(absa.loss(out, batch).item()))

    AdversarialSteps(module, optimiser, 0.0).accumulate(batch, 0.0, 1)
    torch.testing.assert_close([p.grad for p in optimiser.parameters], [2 * g for g in once])
    steps = AdversarialSteps(module, optimiser, 0.05)
    steps.accumulate(batch, 0.0, 1)
    assert losses[:3] == pytest.approx([plain.item()] * 3)
    assert losses[3] > plain.item() + 1e-3
    assert steps.take_sums()[0] == pytest.approx(plain.item())
    assert absa.loss(module(batch), batch) == plain  # the encoder is as it was


def test_the_setting_changes_training_and_needs_an_encoder(encoder):
    one, other = (tiny.train("at-lstm", encoder, 8, adversarial=size) for size in (0, 0.2))
    assert not torch.equal(one.module.head.categories, other.module.head.categories)
    with pytest.raises(absa.InputError, match="adversarial applies only with an encoder"):
        absa.build("at-lstm", toy.sentences(4), adversarial=0.2)
