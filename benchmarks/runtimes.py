"""Exported layers in ONNX Runtime and OpenVINO, each set up as a careful user would for latency."""

import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.layers import Batch

Peer = Callable[[Batch], Sequence[np.ndarray]]  # does the batch that it was exported with


def export(layer: nn.Module, batch: Batch, path: Path) -> dict[str, np.ndarray]:
    """Writes an ONNX file with fixed shapes, and returns the batch as its inputs."""
    state = () if batch.state is None else torch.utils._pytree.tree_leaves(batch.state)
    inputs: dict[str, Tensor] = dict(zip("xhc", [batch.input, *state], strict=False))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            layer, batch[: 1 + bool(state)], path, input_names=[*inputs], dynamo=False
        )
    return {name: tensor.numpy() for name, tensor in inputs.items()}


def quantised(path: Path) -> Path:
    """ONNX Runtime's dynamic int8, with a scale for each row, which is its most accurate."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(path, target := path.with_suffix(".int8.onnx"), per_channel=True)
    return target


def onnx_runtime(path: Path, inputs: dict[str, np.ndarray], threads: int) -> Peer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda _: session.run(names, inputs)


def openvino(path: Path, inputs: dict[str, np.ndarray], threads: int) -> Peer:
    modules: Any = sys.modules
    modules.setdefault("openvino_telemetry", None)  # or importing OpenVINO reports to its makers
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(
        path, "CPU", settings | {"INFERENCE_NUM_THREADS": threads}
    )
    request = model.create_infer_request()
    for name, array in inputs.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    return lambda _: request.infer(share_outputs=True).to_tuple()
