"""ONNX Runtime's LSTM as an inference peer. It packs its weights once, when the session opens.

    python -m benchmarks.onnx_peer runs/can predictions.jsonl

That prints the seconds that it takes over the model's LSTM alone, for the predictions' sentences.
"""

import json
import sys
import time
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

import absa
from absa.data.tokens import words
from absa.inference.streaming import CHUNK
from absa_kernels.diagnostics.timings.lstm import Batch
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree

NAME = "ONNX Runtime"
_SENTENCES = 64  # in a batch; with more, its gates leave the cache


def add_to(workload: Workload, lstm: nn.LSTM) -> None:
    session = _session(lstm)
    feeds = {id(batch): _feed(batch) for batch in workload.batches}

    def run(batch: Batch) -> list[Tensor]:
        return [torch.from_numpy(session.run(None, feeds[id(batch)])[0])]  # [L, dirs, B, H]

    first = workload.batches[0]
    assert_agree(workload.contenders[OURS](first), [run(first)[0].permute(2, 0, 1, 3).flatten(2)])
    workload.contenders[NAME] = run


def _feed(batch: Batch) -> dict[str, np.ndarray]:
    x = batch.padded.detach().transpose(0, 1).contiguous()  # it only takes time-major input
    return {"x": x.numpy(), "lengths": batch.lengths.int().numpy()}


def _session(lstm: nn.LSTM) -> onnxruntime.InferenceSession:
    def stacked(kind: str) -> np.ndarray:
        """By direction, with the gates reordered from i, f, g, o to ONNX's i, o, f, g."""
        weights = [p.detach() for name, p in lstm.named_parameters() if name.startswith(kind)]
        return torch.stack(weights).unflatten(1, (4, -1))[:, [0, 3, 1, 2]].flatten(1, 2).numpy()

    constants = {
        "w": stacked("weight_ih"),
        "r": stacked("weight_hh"),
        "b": np.concatenate([stacked("bias_ih"), stacked("bias_hh")], 1),
    }
    direction = "bidirectional" if lstm.bidirectional else "forward"
    node = helper.make_node(
        "LSTM",
        ["x", *constants, "lengths"],
        ["y"],
        hidden_size=lstm.hidden_size,
        direction=direction,
    )
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["L", "B", lstm.input_size]),
        helper.make_tensor_value_info("lengths", TensorProto.INT32, ["B"]),
    ]
    graph = helper.make_graph(
        [node],
        "lstm",
        inputs,
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def seconds_for(model: Path, predictions: Path) -> float:
    """Its input is ready-made, and each chunk is sorted by length, so that little is padding."""
    lstm = absa.Classifier.from_pretrained(model).module.get_submodule("lstm")
    session, random, seconds = _session(lstm), np.random.default_rng(0), 0.0  # type: ignore[arg-type]
    with open(predictions, encoding="utf-8") as file:
        sentences = groupby(map(json.loads, file), itemgetter("id", "text"))
        lengths = [len(words(text)) or 1 for (_, text), _ in sentences]
    width = session.get_inputs()[0].shape[2]
    vectors = random.normal(0, 0.3, max(lengths) * _SENTENCES * width).astype(np.float32)
    for first in range(0, len(lengths), CHUNK):
        chunk = np.sort(lengths[first : first + CHUNK]).astype(np.int32)
        for batch in np.split(chunk, range(_SENTENCES, len(chunk), _SENTENCES)):
            x = vectors[: batch[-1] * len(batch) * width].reshape(batch[-1], len(batch), width)
            start = time.perf_counter()
            session.run(None, {"x": x, "lengths": batch})
            seconds += time.perf_counter() - start
    return seconds


if __name__ == "__main__":
    print(seconds_for(*map(Path, sys.argv[1:])))
