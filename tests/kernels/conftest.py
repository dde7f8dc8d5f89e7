import pytest
import torch

from absa_kernels.core import replay

BAND = 64  # elements on each side of a buffer
FENCE = 12288.0  # exact in every dtype


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    """The second call of a kind is already replayed, so that these tests take both routes."""
    monkeypatch.setattr(replay, "PATIENCE", 1)


@pytest.fixture
def fenced(monkeypatch):
    """Fills the kernels' buffers with NaN between guard bands, and checks the bands afterwards.

    A call that allocates in this way cannot be recorded, so none is replayed past the fences.
    """
    buffers = []

    def fence(tensor):
        if not tensor.is_floating_point() or tensor.requires_grad or tensor.is_meta:
            return tensor
        buffer = tensor.new_full((tensor.numel() + 2 * BAND,), FENCE)
        buffers.append(buffer)
        tensor.set_(buffer.untyped_storage(), BAND, tensor.shape, tensor.stride())
        return tensor.fill_(torch.nan)

    for owner, name in (torch.Tensor, "new_empty"), (torch, "empty_like"):
        make = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, make=make, **k: fence(make(*a, **k)))
    yield
    for buffer in buffers:
        assert (buffer[:BAND] == FENCE).all(), "a kernel wrote before a buffer"
        assert (buffer[-BAND:] == FENCE).all(), "a kernel wrote past a buffer"
