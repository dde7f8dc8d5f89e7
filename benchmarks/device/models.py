"""Whole models with random weights, after `convert` and as they were: forward, loss and backward.

On a GPU `convert` changes only recurrent layers, so BERT shows what it costs where it cannot help.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import (
    OURS,
    Workload,
    assert_agree,
    review_lengths,
    seeded,
)

_CALLS = {"cuda": 5, "cpu": 1}  # in a round


class Case(NamedTuple):
    model: nn.Module
    inputs: tuple[Tensor, ...]  # which go to the device
    call: Callable[..., Tensor]  # takes a model and the inputs


def _language_model(batch: int) -> Case:
    layers = nn.Embedding(10_000, 650), nn.LSTM(650, 650, 2, dropout=0.5), nn.Linear(650, 10_000)
    words = torch.randint(10_000, (35, batch))
    return Case(nn.ModuleList(layers), (words,), lambda m, words: m[2](m[1](m[0](words))[0]))


def _tagger(batch: int) -> Case:
    layers = nn.Embedding(10_000, 300), nn.LSTM(300, 256, 2, bidirectional=True), nn.Linear(512, 17)
    (lengths,) = review_lengths(batch, batches=1)

    def call(m: Any, words: Tensor) -> Tensor:
        packed = pack_padded_sequence(m[0](words), lengths, enforce_sorted=False)
        return m[2](pad_packed_sequence(m[1](packed)[0])[0])

    return Case(nn.ModuleList(layers), (torch.randint(10_000, (int(lengths.max()), batch)),), call)


def _wavernn(batch: int) -> Case:
    """Two GRUs of 512 units, over 400 samples."""
    from torchaudio.models import WaveRNN

    inputs = torch.randn(batch, 1, 400), torch.randn(batch, 1, 128, 6)
    return Case(WaveRNN([5, 5, 8], 512, 200), inputs, lambda m, *inputs: m(*inputs))


def _tacotron2(batch: int) -> Case:
    """Its decoder is a loop over cells, which stay PyTorch's."""
    from torchaudio.models import Tacotron2

    letters, frames = (torch.linspace(most, most // 2, batch).long() for most in (60, 16))
    inputs = torch.randint(148, (batch, 60)), letters, torch.randn(batch, 80, 16), frames
    return Case(Tacotron2(), inputs, lambda m, *inputs: m(*inputs)[1])


def _encodec(batch: int) -> Case:
    """Convolutions around two LSTM layers of 512 units, over a second of sound."""
    from transformers import EncodecConfig, EncodecModel

    decoder = EncodecModel(EncodecConfig()).decoder
    return Case(decoder, (torch.randn(batch, 128, 75),), lambda m, codes: m(codes))


def _bert(batch: int) -> Case:
    from transformers import BertConfig, BertModel

    sizes: Any = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    words = torch.randint(1000, (batch, 64))
    return Case(BertModel(BertConfig(**sizes)), (words,), lambda m, x: m(x).last_hidden_state)


MODELS: dict[str, tuple[Callable[[int], Case], int]] = {  # each with its batch size on a GPU
    "Language model, 2 layers of 650": (_language_model, 20),
    "Packed tagger, 2 layers of 2×256": (_tagger, 32),
    "torchaudio's WaveRNN": (_wavernn, 16),
    "torchaudio's Tacotron2": (_tacotron2, 16),
    "transformers' EnCodec decoder": (_encodec, 8),
    "transformers' BERT, 6 layers of 384": (_bert, 16),
}


@seeded()
def converted(name: str, device: torch.device) -> Workload:
    make, batch = MODELS[name]
    case = make(batch if device.type == "cuda" else 2)
    ours, stock = ak.convert(copy.deepcopy(case.model)).to(device), case.model.to(device)
    inputs = [each.to(device) for each in case.inputs]

    def trainer(model: nn.Module) -> Any:
        def step(inputs: list[Tensor]) -> None:
            model.zero_grad()
            case.call(model, *inputs).square().mean().backward()

        return step

    @torch.no_grad()
    def result(model: nn.Module) -> list[Tensor]:
        torch.manual_seed(0)  # Tacotron2 drops values even in `eval()` mode
        found = case.call(model.eval(), *inputs)
        model.train()
        return [found]

    def check() -> None:
        assert_agree(result(ours), result(stock))

    contenders = {OURS: trainer(ours), "stock": trainer(stock)}
    return Workload(name, device, [inputs] * _CALLS[device.type], contenders, check, 0, 0)
