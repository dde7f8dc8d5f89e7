"""The host never waits for a GPU to send it indices. test_on_a_gpu.py has the real test."""

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import absa_kernels as ak
from absa_kernels.layout.spans import send
from absa_kernels.ops.recurrent import calls


class PretendGpu(TorchFunctionMode):
    """Logs each copy to a GPU as whether its source is pinned and whether it blocks."""

    def __init__(self):
        super().__init__()
        self.pinned, self.copies = [], []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function is torch.Tensor.to:
            pinned = any(arguments[0] is tensor for tensor in self.pinned)
            self.copies.append((pinned, not keywords.get("non_blocking")))
            return arguments[0]
        pinning = keywords.pop("pin_memory", False)
        result = function(*arguments, **keywords)
        self.pinned += [result] * pinning
        return result


def test_a_tensor_is_sent_from_a_pinned_copy_without_blocking():
    indices = torch.arange(5)
    with PretendGpu() as gpu:
        sent = send(indices, torch.device("cuda"))
    indices.zero_()
    assert gpu.copies == [(True, False)]
    assert sent.tolist() == [0, 1, 2, 3, 4]


class NoCopies(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if function is torch.ops.aten._to_copy.default:
            assert result.device == arguments[0].device
        return result


@pytest.mark.parametrize("kind", [ak.LSTM, ak.GRU])
def test_a_packed_sequence_is_only_sent_indices(monkeypatch, kind):
    """The meta device stands in for a GPU. Reading a value back from it would raise."""
    monkeypatch.setattr(calls, "send", lambda x, device: torch.empty_like(x, device=device))
    packed = pack_padded_sequence(torch.ones(4, 3, 5), [2, 4, 1], enforce_sorted=False).to("meta")
    module = kind(5, 2, num_layers=2, bidirectional=True, device="meta")
    with NoCopies():
        output, _ = module(packed)
        output.data.sum().backward()
    assert output.data.shape == (7, 4)
