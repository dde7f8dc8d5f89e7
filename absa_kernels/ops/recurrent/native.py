"""A recurrent layer on the CPU, through csrc/cpu/recurrent.h.

Kernels read and write the tokens in float32 or bfloat16. Everything else is float32 to them.

A layer is one call each way, its large products included, since `torch.mm` is far from its peak on
few rows and would need the padding gathered out. Forward projects the input a few steps ahead of
the recurrence, so that the gates never leave the cache. A step ends when its tasks are done, and
not at a barrier: with more threads than cores, that would wait a whole time slice.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.arguments import Gradients
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty, empty_gradients
from absa_kernels.core.precision import widen, widened
from absa_kernels.layout.spans import Extents
from absa_kernels.ops.recurrent.inputs import Inputs


class Sizes(NamedTuple):
    tokens: Extents
    cell: int
    gates: int
    directions: int
    hidden: int
    projection: int  # P, or 0 without one
    width: int
    bfloat16: bool = False


@native.kernel("RecurrentForward", unused="max_length")
def absa_recurrent_forward(
    sizes: Sizes,
    x: Inputs,
    activations: Tensor | None,
    cells: Tensor | None,
    output: Tensor,
    h_n: Tensor,
    c_n: Tensor | None,
) -> None: ...


@native.kernel(
    "RecurrentBackward", unused="max_length bias_ih bias_ih_reverse bias_hh bias_hh_reverse"
)
def absa_recurrent_backward(
    sizes: Sizes,
    x: Inputs,
    activations: Tensor,
    cells: Tensor,
    found: Gradients,
    d_output: Tensor | None,
    d_h_n: Tensor | None,
    d_c_n: Tensor | None,
    d_factors: Tensor | None,
) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        tokens, directions, hidden = x.tokens(), x.directions(), x.hidden()
        projection = 0 if x.weight_hr is None else x.weight_hr.shape[1]
        self.dtype, self.has_c = x.input.dtype, x.cell.has_c
        bfloat16 = self.dtype == torch.bfloat16
        widths = hidden, projection, x.input.shape[-1]
        self.sizes = Sizes(
            tokens.extents(), x.cell.kind, x.cell.gates, directions, *widths, bfloat16
        )
        self.output, (self.h, self.c) = x.output_shape(), x.state_shapes()
        self.kept = directions * 4 * hidden, directions * (hidden + projection)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        if self.dtype != torch.float32:
            x = self._widened(x)
        like = x.weight_hh
        output, h_n = empty(self.output, x.input), empty(self.h, like)
        c_n = empty(self.c, like) if self.has_c else None
        activations = cells = None
        if keep:  # Padded rows get none. A ragged tail does, so that the call can be replayed.
            _, rows, stride, _ = self.sizes.tokens
            if stride is not None and x.lengths is not None:
                rows = sum(x.lengths.tolist())
            activations, cells = (
                empty((rows, self.kept[0]), like),
                empty((rows, self.kept[1]), like),
            )
        absa_recurrent_forward(self.sizes, x, activations, cells, output, h_n, c_n)

        results = (output, h_n) if c_n is None else (output, h_n, c_n)
        if self.dtype != torch.float32:
            return *[result.to(self.dtype) for result in results], activations, cells
        return *results, activations, cells

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        """Beside the inputs, the "factors" of `RecurrentBackward` may be `wanted`."""
        d_output, d_h_n, d_c_n = grads if self.has_c else (*grads, None)
        if self.dtype != torch.float32:
            x, d_h_n, d_c_n = self._widened(x), widen(d_h_n), widen(d_c_n)
            d_output = d_output if self.sizes.bfloat16 else widen(d_output)
        both = ("h0", "c0") if self.has_c and ("h0" in wanted or "c0" in wanted) else ()
        found = empty_gradients(x, [*{*wanted, *both} - {"factors"}])
        if self.sizes.bfloat16 and "input" in found:
            found["input"] = empty(x.input.shape, x.weight_hh)
        activations, cells = saved
        if "factors" in wanted:
            width = (5 if self.has_c else 7) * self.sizes.hidden
            found["factors"] = empty((self.sizes.tokens.rows, width), x.weight_hh)
        given = d_output, d_h_n, d_c_n
        absa_recurrent_backward(
            self.sizes, x, activations, cells, found, *given, found.get("factors")
        )
        if self.dtype != torch.float32:
            return {name: found[name].to(self.dtype) for name in wanted}
        return found

    def _widened(self, x: Inputs) -> Any:
        if self.sizes.bfloat16:
            return widened(x._replace(input=None))._replace(input=x.input)  # type: ignore[arg-type]
        return widened(x)


GRUPlan = Plan
