"""The LSTM on reviews.

The peers are `nn.LSTM`, on input that is already packed or else padded, and ONNX Runtime for
inference. The padded ones are not asked to handle each sentence's end.
"""

import importlib.util

import pytest
import torch

from absa_kernels.diagnostics.timings.lstm import lstm, stock_lstm
from benchmarks.conftest import Race

CAN, TNET = (300, 300, 1), (300, 50, 2)  # input width, hidden units, directions


@pytest.mark.parametrize(
    ("sentences", "layer", "target"), [(25, CAN, 2.2), (64, TNET, 3.5), (256, CAN, 2.5)], ids=str
)
def test_training(
    race: Race, device: torch.device, sentences: int, layer: tuple[int, int, int], target: float
) -> None:
    workload = lstm(sentences, *layer, backward=True, device=device)
    on_gpu = {25: 1.5, 64: {"nn.LSTM, packed": 2, None: None}}.get(sentences)
    race(workload, "forward+backward", target, on_gpu, rounds=2 if sentences > 100 else 5)


@pytest.mark.parametrize(
    ("sentences", "layer"), [(25, CAN), (64, TNET), (256, CAN), (1, CAN), (1, TNET)], ids=str
)
def test_inference(
    race: Race, device: torch.device, sentences: int, layer: tuple[int, int, int]
) -> None:
    workload = lstm(sentences, *layer, backward=False, device=device)
    targets: dict[str | None, float] = {None: 1.3 if sentences > 1 else 2}
    if device.type == "cpu" and all(map(importlib.util.find_spec, ["onnx", "onnxruntime"])):
        from benchmarks import onnx_peer

        onnx_peer.add_to(workload, stock_lstm(*layer))
        if sentences == 1:
            targets[onnx_peer.NAME] = 1 / 1.5
    race(workload, "forward", targets, rounds={1: 11, 256: 2}.get(sentences, 5))
