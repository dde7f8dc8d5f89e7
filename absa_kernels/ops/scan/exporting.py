"""`Recurrent` under `torch.export`, as one `scan` op for any length and any size of batch.

The program's tensors have no values, so the cell is traced and checked on invented ones.
"""

from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.backends import internals
from absa_kernels.backends.internals import example_size, tree_flatten, tree_leaves, tree_map
from absa_kernels.core.probe import isolated
from absa_kernels.ops.scan import text
from absa_kernels.ops.scan.compiler import Compiled
from absa_kernels.ops.scan.flat import Flat
from absa_kernels.ops.scan.graph import Level
from absa_kernels.ops.scan.hoisting import Tokens
from absa_kernels.ops.scan.loop import Call, step, without_padding
from absa_kernels.ops.scan.op import Inputs, scan_op
from absa_kernels.ops.scan.plan import Operands, Plan
from absa_kernels.ops.scan.stand_ins import invented


class _Padded:
    """`Rows` in the order of a padded batch, time first, which needs no values."""

    def __init__(self, call: Call) -> None:
        self.call = call

    def pack(self, padded: Tensor) -> Tensor:
        padded = padded.movedim(int(self.call.batch_first), 0)
        if self.call.lengths is not None:
            padded = without_padding(padded, self.call.lengths.to(padded.device))
        return self.sort(padded.flatten(0, 1))

    def sort(self, tensor: Tensor) -> Tensor:
        return tensor[..., None].flatten(1)

    def for_tokens(self, rows: Tensor) -> Tensor:
        return rows.repeat(self.call.steps, 1)


def exported(cell: nn.Module, call: Call) -> tuple[Any, Any] | str:
    """The results, or the reason why the loop must be unrolled."""
    if not (example := _example(call)):
        return "a size other than the length and the batch is dynamic"
    if reason := example.refusal():
        return reason
    with internals.unpatched_modules():
        compiled = Compiled(cell, example, native=False)
        tensors = [*example.shared, *(compiled.guard.tensors() or ())]
        if reason := compiled.refusal(example, tensors):
            return reason
    assert compiled.plan
    trace = compiled.plan.trace
    if trace.prelude.assumed or not trace.outputs:
        return "it indexes by a parameter or a buffer, tests one, or has no output"
    if not isinstance(call.batch, int):  # so that the program guards any branch on that size
        first = tree_map(lambda x: x.select(int(call.batch_first), 0), call.input)
        step(cell, first, call.state, *call.context)
    return compiled.results.unflatten(_scanned(compiled.plan, call, tensors))


def _example(call: Call) -> Flat | None:
    """One step of the call on tensors with values, unless the shape of a row is symbolic."""
    leaves, structure = tree_flatten(call[:3])
    inputs, batch = len(tree_leaves(call.input)), example_size(call.batch)
    shapes = {}
    for i, x in enumerate(leaves):
        if not isinstance(x, Tensor):
            continue
        has_batch = [*map(example_size, x.shape[:1])] == [batch]
        leading = (1, batch) if i < inputs else (batch,) * has_batch
        if not all(isinstance(n, int) for n in x.shape[len(leading) :]):
            return None
        if leading:
            shapes[i] = *leading, *x.shape[len(leading) :]

    def invent() -> list[Any]:
        return [invented(x, shapes[i]) if i in shapes else x for i, x in enumerate(leaves)]

    input, state, context = structure.unflatten(isolated(invent))  # where no tracer watches
    return Flat(Call(input, state, context, 1, batch))


def _scanned(plan: Plan, call: Call, tensors: list[Tensor]) -> list[Tensor]:
    """As `Plan.run`."""
    like, steps, batch = tree_leaves(call.state)[0], call.steps, call.batch
    stages = plan.hoisted(Tokens.PRODUCTS if like.is_cpu else Tokens.ALL, call.resets is not None)
    noise = plan.draw(steps * batch, like, native=False)
    operands = Operands(tree_leaves(call[:3]), plan.prelude.run(tensors), call.resets, noise)
    sources = [
        *zip(stages.step.sources, plan.sources(stages, operands, _Padded(call)), strict=True)
    ]

    def joined(level: Level, *leading: int) -> Any:
        parts = [x.to(like.dtype) for node, x in sources if node.level == level]
        if level == Level.SHARED:
            parts = [x.reshape(1, -1) for x in parts]
        return (whole := torch.cat(parts, 1)).view(*leading, whole.shape[1]) if parts else None

    input = joined(Level.TOKEN, steps, batch)
    input = like.new_zeros(steps, batch, 0) if input is None else input
    others = joined(Level.STEP, batch), joined(Level.SEQUENCE, batch), joined(Level.SHARED)
    output, last = scan_op(
        Inputs(input, *others, call.lengths, text.dumps(stages.step), call.reverse)
    )
    output = output.movedim(0, int(call.batch_first))
    parts = [*output.split([node.width for node in stages.step.outputs], -1)]
    if plan.trace.failures:
        internals.assert_in_graph((parts.pop() == 0).all(), "a test of a cell's values has failed")
    parts += last.split([node.width for node in stages.step.updates], -1)
    return [
        x.reshape(*x.shape[:-1], *shape).to(dtype).contiguous()
        for x, (shape, dtype) in zip(parts, plan.trace.results, strict=True)
    ]
