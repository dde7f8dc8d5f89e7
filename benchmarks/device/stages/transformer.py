"""Tiled attention on `triton`, timed beside PyTorch's SDPA and beside composed FlexAttention.

Each peer has rows of its own, so that one which does not compile costs no other. SDPA has no
penalties, so beside it a row shows what the penalty costs.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import OURS, Workload, passes
from benchmarks import flex_peer
from benchmarks.device.stages.timings import Race, timed, warmed
from benchmarks.device.worker import Rows

_SDPA, _FLEX = "SDPA, no penalty", "FlexAttention"
_CALLS = {"cuda": 5, "cpu": 1}  # in a round
_TARGET = 0.67  # with a penalty, in 1.5 times the time of SDPA without
_AGREEMENT = {torch.float32: 1e-3, torch.bfloat16: 5e-2}  # a guard against timing different work
PENALTIES: dict[str, Callable[[Callable[[], Tensor]], Any]] = {  # from a source of operands
    "no penalty": lambda draw: None,
    "Sparse": lambda draw: ak.Sparse(),
    "Entropy": lambda draw: ak.Entropy(),
    "Guided": lambda draw: ak.Guided(0.2),
    "Distilled": lambda draw: ak.Distilled(draw(), draw()),
    "Orthogonal heads": lambda draw: ak.Orthogonal(across="heads"),
}


class Size(NamedTuple):
    shape: tuple[int, int, int, int]  # batch, heads, tokens and width
    causal: bool
    dtype: torch.dtype = torch.bfloat16
    peers: tuple[str, ...] = (_SDPA,)

    def __str__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{' × '.join(map(str, self.shape))}{', causal' * self.causal}, {dtype}"


_SIZES = {
    "cuda": (
        Size((32, 12, 512, 64), False),
        Size((4, 12, 4096, 64), True, peers=(_SDPA, _FLEX)),  # which is slow to compile
        Size((1, 8, 16384, 128), True),
        Size((8, 12, 512, 64), False, torch.float32),
    ),
    "cpu": (Size((1, 2, 24, 16), True, torch.float32, (_SDPA, _FLEX)),),
}


def rows(device: str) -> Rows:
    return {name: partial(timed, race) for name, race in _races(device).items()}


def warm_up(device: str) -> Rows:
    """FlexAttention's come first, since they take the longest."""
    return {name: partial(warmed, race) for name, race in reversed(_races(device).items())}


def _races(device: str) -> dict[str, Race]:
    def race(size: Size, penalty: str, peer: str) -> Race:
        target = _TARGET if peer == _SDPA and penalty != "no penalty" else None
        return Race(lambda: nullcontext(workload(size, penalty, peer, device)), target, "triton")

    return {
        f"{size}, {penalty}, beside {peer.partition(',')[0]}": race(size, penalty, peer)
        for peer in (_SDPA, _FLEX)
        for size in _SIZES[device]
        for penalty in PENALTIES
        if peer in size.peers
    }


def workload(size: Size, penalty_name: str, peer: str, device: str) -> Workload:
    """Forward and backward, except beside FlexAttention on the CPU, where that has no backward."""

    generator = torch.Generator(device).manual_seed(0)

    def draw() -> Tensor:
        return torch.randn(size.shape, generator=generator, device=device, dtype=size.dtype)

    backward, penalty = peer == _SDPA or device != "cpu", PENALTIES[penalty_name](draw)
    leaves = [draw().requires_grad_(backward) for _ in range(3)]
    cotangents = [draw(), torch.ones(size.shape[0], device=device)]

    def ours(query: Tensor, key: Tensor, value: Tensor) -> Any:
        found = ak.scaled_dot_product_attention(
            query, key, value, is_causal=size.causal, penalty=penalty
        )
        return (found,) if penalty is None else found

    def plain(query: Tensor, key: Tensor, value: Tensor) -> Any:
        return (scaled_dot_product_attention(query, key, value, is_causal=size.causal),)

    def contender(function: Callable[..., Any], penalised: bool) -> Any:
        given = leaves, cotangents[: 1 + (penalised and penalty is not None)]
        return passes(lambda operands: function(*operands), (lambda _: given) if backward else None)

    theirs = plain if peer == _SDPA else flex_peer.composed(leaves[0], size.causal, penalty)
    contenders = {OURS: contender(ours, True), peer: contender(theirs, peer == _FLEX)}

    def check() -> None:
        found, expected = (run(leaves) for run in contenders.values())
        shared = len(found) if len(found) == len(expected) else 1  # the output alone
        for index in range(shared):
            a, b = found[index].detach().float(), expected[index].detach().float()
            if not (error := float((a - b).norm() / b.norm())) < _AGREEMENT[size.dtype]:
                raise AssertionError(f"result {index} differs from that of {peer} by {error:.2g}")

    batches = [leaves] * _CALLS[device]
    tokens = len(batches) * size.shape[0] * size.shape[2]
    cells = tokens * size.shape[1] * size.shape[2] / (1 + size.causal)
    flops = 4 * cells * size.shape[3] * (3 if backward else 1)
    return Workload(str(size), torch.device(device), batches, contenders, check, tokens, flops)
