"""`scan`: a traced step over whole sequences, as one op.

An op has a fixed list of tensors, so those of each level lie side by side in one. That is how an
exported `Recurrent` calls it. An eager one spares those copies, and hands its own tensors to the
same `reference.Loop` or `native.Kernel`.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.layout.checks import as_lengths, expect, expect_floats, expect_shape
from absa_kernels.layout.spans import check_lengths
from absa_kernels.ops.scan import reference, text
from absa_kernels.ops.scan.graph import Level, Node
from absa_kernels.ops.scan.packing import Packing

Loop = Callable[[tuple[int, ...], Sequence[Tensor]], Sequence[Tensor]]  # as `reference.Loop`


class Inputs(NamedTuple):
    input: Tensor  # [L, B, width]: the step's sources of the level TOKEN, in their order
    state: Tensor  # [B, width]
    context: Tensor | None  # [B, width]
    weights: Tensor | None  # [width]. That of a product is [units, depth], flattened
    lengths: Tensor | None  # [B]
    step: str  # from `text.dumps`
    reverse: bool


class ScanOp(Op[Inputs]):
    """Its results are the outputs `[L, B, width]`, zero on padding, and the last states."""

    name = "scan"
    autocasts = False  # since floats hold its indices
    differentiable, results = 4, 2

    def check(self, x: Inputs) -> Inputs:
        expect_floats("input", x.input, {3: "[L, B, width]"})
        (steps, batch, _), sources = x.input.shape, text.loads(x.step).sources
        widths = {level: _width(n for n in sources if n.level == level) for level in Level}
        expect_shape("input", x.input, (steps, batch, widths[Level.TOKEN]))
        expect("state", x.state, (batch, widths[Level.STEP]), x.input)
        expect("context", x.context, (batch, widths[Level.SEQUENCE]), x.input)
        expect("weights", x.weights, (widths[Level.SHARED],), x.input)
        return (
            x if x.lengths is None else x._replace(lengths=as_lengths("lengths", x.lengths, batch))
        )

    def check_values(self, x: Inputs) -> Inputs:
        if x.lengths is not None:
            check_lengths("lengths", x.lengths, (x.input.shape[1], x.input.shape[0]))
        return x

    def signature(self, x: Inputs) -> Hashable:
        return self.describe(x), x.step

    def needs_host(self, x: Inputs) -> bool:
        return x.lengths is not None and not x.input.is_cpu

    def unsupported_reason(self, x: Inputs) -> str | None:
        return None if x.input.dtype == torch.float32 else "only float32 leaves 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return run(reference.Loop(text.loads(x.step)), x)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        width = _width(text.loads(x.step).outputs)
        return empty((*x.input.shape[:2], width), x.input), empty(x.state.shape, x.input)


def run(loop: Loop, x: Inputs) -> Sequence[Tensor]:
    """The op's results, from a `loop` over its step."""
    step, (steps, batch, _) = text.loads(x.step), x.input.shape
    lengths = None if x.lengths is None else torch.tensor(x.lengths.tolist(), device="cpu")
    if not (steps and batch) or (lengths is not None and not lengths.any()):
        return x.input.new_zeros(steps, batch, _width(step.outputs)), x.state.clone()
    packing = Packing(steps, batch, lengths, reverse=x.reverse)
    levels = {
        Level.TOKEN: (x.input, packing.pack),
        Level.STEP: (x.state, packing.sort),
        Level.SEQUENCE: (x.context, packing.sort),
        Level.SHARED: (x.weights, lambda weights: weights.reshape(1, -1)),
    }
    tensors: dict[Node, Tensor] = {}
    for level, (joined, in_rows) in levels.items():
        if nodes := [node for node in step.sources if node.level == level]:
            parts = in_rows(joined).split([node.width for node in nodes], 1)
            tensors.update(zip(nodes, parts, strict=True))
    for node in step.nodes():
        if node.op == "product":
            tensors[node.args[1]] = tensors[node.args[1]].reshape(node.width // node.detail, -1)

    rows, count = [*loop(packing.sizes, [tensors[n] for n in step.sources])], len(step.outputs)
    outputs, last = torch.cat(rows[:count], 1), torch.cat(rows[count:], 1)
    return packing.unpack(outputs, outputs.shape[1:]), packing.unsort(last, last.shape[1:])


def _width(nodes: Iterable[Node]) -> int:
    return sum(node.width for node in nodes)


scan_op = ScanOp(Inputs)
