"""Converted recurrent layers against PyTorch's.

The shapes are those of public projects, on time-major sequences of equal length. The 200 random
layers have batches of 1 to 512, lengths of 1 to 1,000 and widths of 8 to 1,024. To hold both sides
to AVX2, set `ABSA_KERNELS_ISA=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2
ATEN_CPU_CAPABILITY=avx2`.
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pytest
import torch
from torch import Tensor

import absa_kernels
from absa_kernels.diagnostics.timings.workload import OURS, assert_agree, elapsed, passes
from benchmarks.conftest import Race
from benchmarks.layers import STOCK, USES, Batch, Layer, converted, random_layers
from benchmarks.report import Report

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")

WORK = {True: "training", False: "inference"}
each_pass = pytest.mark.parametrize("training", WORK, ids=WORK.get)

_ratios: dict[bool, list[float]] = defaultdict(list)


@each_pass
@pytest.mark.parametrize("use", USES)
def test_uses(race: Race, report: Report, use: str, training: bool) -> None:
    each, mean = (1.3, 2.2) if training else (1.2, 2)
    _ratios[training].append(race(converted(use, USES[use], training), WORK[training], each))
    if len(_ratios[training]) == len(USES):
        report.add_mean(f"convert, {WORK[training]}", _ratios[training], mean)


@each_pass
@pytest.mark.parametrize("use", sorted(USES, key=lambda use: USES[use].flops())[-3:])
def test_autocast(race: Race, use: str, training: bool) -> None:
    if absa_kernels.info()["isa"] != "avx512" or not torch.cpu._is_avx512_bf16_supported():
        pytest.skip("this processor has no bfloat16 products")
    workload = converted(use, USES[use], training)
    plain = workload.contenders
    cast = {name: torch.autocast("cpu", torch.bfloat16)(run) for name, run in plain.items()}
    workload.contenders = {OURS: cast[OURS], "ours, float32": plain[OURS], "autocast": cast[STOCK]}
    race(
        workload,
        f"{WORK[training]} under autocast",
        {"ours, float32": 1.5, "autocast": 1},
        rounds=3,
    )


def test_resets(race: Race) -> None:
    layer = Layer("LSTM", 64, 128, 64, 256)
    workload, stock = converted("resets on 2% of steps", layer, True), layer.stock()
    ours, resets = absa_kernels.convert(copy.deepcopy(stock)), torch.rand(128, 64) < 0.02
    cell = torch.nn.LSTMCell(layer.width, layer.hidden)
    cell.load_state_dict({name[:-3]: weight for name, weight in stock.state_dict().items()})
    keep, cotangent = (~resets).float()[..., None], torch.randn(128, 64, layer.hidden)

    def loop_over_layer(batch: Batch) -> Sequence[Tensor]:
        state, outputs = (torch.zeros(1, 64, layer.hidden),) * 2, []
        for x, kept in zip(batch.input.split(1), keep, strict=True):
            output, state = stock(x, (state[0] * kept, state[1] * kept))
            outputs.append(output)
        return [torch.cat(outputs)]

    def loop_over_cell(batch: Batch) -> Sequence[Tensor]:
        state, outputs = (torch.zeros(64, layer.hidden),) * 2, []
        for x, kept in zip(batch.input.unbind(), keep, strict=True):
            state = cell(x, (state[0] * kept, state[1] * kept))
            outputs.append(state[0])
        return [torch.stack(outputs)]

    def training(module: torch.nn.Module, run: Any) -> Any:
        return passes(run, lambda batch: ([batch.input, *module.parameters()], [cotangent]))

    workload.contenders = contenders = {
        OURS: training(ours, lambda batch: ours(batch.input, resets=resets)[:1]),
        "a loop over nn.LSTM": training(stock, loop_over_layer),
        "a loop over nn.LSTMCell": training(cell, loop_over_cell),
    }
    batch, peers = workload.batches[0], list(contenders)[1:]
    for peer in peers:
        assert_agree(contenders[OURS](batch), contenders[peer](batch))
    race(workload, "training", dict.fromkeys(peers, 3))


@each_pass
def test_random_layers(report: Report, training: bool) -> None:
    """Each contender's time is its best of several calls, taken in turn."""
    ratios = {}
    for layer in random_layers(200, most_flops=5e9):
        workload = converted("", layer, training, repeats=1)
        workload.check()
        best, spent, rounds = dict.fromkeys(workload.contenders, torch.inf), 0.0, 0
        while rounds < 3 or spent < 0.1:
            for name, run in workload.contenders.items():
                seconds = elapsed(functools.partial(run, workload.batches[0]), workload.device)
                best[name], spent = min(best[name], seconds), spent + seconds
            rounds += 1
        ratios[layer] = best[STOCK] / best[OURS]
    title = f"convert, {WORK[training]} of {len(ratios)} random layers"
    for layer in sorted(ratios, key=ratios.__getitem__)[:3]:
        report.add_limit(f"{title}, among the slowest: {layer}", ratios[layer], least=0.95)
    report.add_mean(title, list(ratios.values()), least=1)
