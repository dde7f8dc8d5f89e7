"""A frozen module's packed weights, and the one native call that runs all its layers.

Importing this loads the CPU kernels.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals, native
from absa_kernels.core import autograd, memory
from absa_kernels.core.packed import Packed, pack, table
from absa_kernels.core.plan import empty
from absa_kernels.core.precision import autocast, widen
from absa_kernels.layout.checks import expect
from absa_kernels.layout.spans import Spans, place_lengths
from absa_kernels.ops.recurrent.arguments import Layout, Shapes, Weights, initial_state
from absa_kernels.ops.recurrent.cell import Cell, as_state, tensors_of
from absa_kernels.ops.recurrent.native import Sizes

_MOST_CALLS = 2048  # that a module remembers the checks of
_NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
_ABSENT = Packed()


@native.kernel("PackedRecurrent")
def absa_packed_recurrent(
    sizes: Sizes,
    time_major: bool,
    layers: int,
    matrices: Tensor,
    watch: bool,
    input: Tensor,
    entries: Tensor | None,
    h0: Tensor | None,
    c0: Tensor | None,
    lengths: Tensor | None,
    resets: Tensor | None,
    output: Tensor,
    h_n: Tensor | None,
    c_n: Tensor | None,
) -> None: ...


class Call(NamedTuple):
    """What follows from the shapes of a call's arguments."""

    sizes: Sizes
    time_major: bool
    output: tuple[int, ...]
    h: tuple[int, ...]
    c: tuple[int, ...] | None


class Stack:
    """The packed matrices of every layer and direction, for as long as the weights stay."""

    def __init__(self, module: Any, matrices: list[Packed]) -> None:
        self.matrices, self.table = matrices, table(matrices)
        self.isa, self.widths = native.isa(), _widths(module)
        self.layers = getattr(module, "num_layers", 1)
        self.stands = internals.watch_weights(module)
        self.known: dict[Any, Call] = {}  # calls without lengths or resets, by their `_signature`

    def run(
        self,
        call: Call,
        watch: bool,
        input: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        lengths: Tensor | None,
        resets: Tensor | None,
    ) -> tuple[Tensor, Any]:
        """The output and the final state. The tensors are checked, plain and float32."""
        sizes, time_major, output_shape, h, c = call
        input = input.contiguous()
        if h0 is None:
            output = empty(output_shape, input)
            h_n, c_n = empty(h, input), None if c is None else empty(c, input)
        else:  # `empty_like` takes a third less time, which shows in a single step
            h0, c0 = h0.contiguous(), None if c0 is None else c0.contiguous()
            output = torch.empty_like(h0) if output_shape == h else empty(output_shape, input)
            h_n, c_n = torch.empty_like(h0), None if c0 is None else torch.empty_like(c0)
        absa_packed_recurrent(
            sizes, time_major, self.layers, self.table, watch,
            input, None, h0, c0, lengths, resets, output, h_n, c_n,
        )  # fmt: skip
        backends.record("native")
        return output, h_n if c_n is None else (h_n, c_n)


class Frozen:
    """What `freeze` gives a module. A copy of it packs again, for the processor that it runs on."""

    def __init__(self, dtype: torch.dtype, wider: dict[str, torch.dtype]) -> None:
        self.dtype = dtype
        self.wider = wider  # exceptions, by names such as "weight_hh_l0", for both directions
        self.stack: Stack | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self.dtype, self.wider)

    def precision(self, name: str) -> torch.dtype:
        """A layer's input may be raw features, whose detail no byte or bfloat16 can hold."""
        first = torch.int16 if self.dtype == torch.int8 else torch.float32
        return self.wider.get(name, first if name == "weight_ih_l0" else self.dtype)

    def repeat(self, module: Any, input: Any, hx: Any, batch_first: bool | None = None) -> Any:
        """The results of a call like one that has been checked before, and None for any other."""
        stack = self.stack
        if not stack or module.training or not backends.allows_native() or internals.transforming():
            return None
        try:
            h0, c0 = hx if type(hx) is tuple and module._fusion.cell.has_c else (hx, None)
            known = stack.known[_signature(batch_first, input, h0, c0)]
            if torch.is_grad_enabled() and autograd.wants_gradient((input, h0, c0)):
                return None
            if stack.isa == native.isa() and stack.stands(module):
                plain = memory.all_plain((input, h0, c0))
                return plain and stack.run(known, True, input, h0, c0, None, None)
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):  # `call` says why
            pass
        return None

    def packed(self, module: Any, weights: Weights) -> Stack | None:
        """The stack for these weights, or None if the CPU kernels cannot run them."""
        stack, (hidden, projection, features) = self.stack, _widths(module)
        if (
            stack
            and (stack.isa, stack.widths) == (native.isa(), _widths(module))
            and stack.stands(module)
        ):
            return stack
        if self.dtype == torch.float32 and not internals.own_weights(module):
            return None  # comparing weights that each call computes costs as much as packing them
        weights = [list(map(memory.materialised, _NAMES, own)) for own in weights]
        first = weights[0][0]
        opaque = any(memory.is_opaque(weight) for own in weights for weight in own)
        if (
            opaque
            or not (first.is_cpu and first.numel() and native.isa())
            or first.dtype == torch.float64
        ):
            self.stack = None
            return None

        directions, gates = 1 + getattr(module, "bidirectional", 0), module._fusion.cell.gates
        rows, out = gates * hidden, projection or hidden
        before = iter(stack.matrices if stack else ())
        matrices = []
        for index, (ih, hh, bias_ih, bias_hh, hr) in enumerate(weights):
            layer = index // directions
            width = directions * out if layer else features
            for name, weight, bias, count, shape in (
                ("weight_ih", ih, bias_ih, gates, (rows, width)),
                ("weight_hh", hh, bias_hh, gates, (rows, out)),
                ("weight_hr", hr, None, 1, (out, hidden)),
            ):
                matrix: Any = next(before, None)
                expect(name, weight, shape, first)
                expect(f"the bias of {name}", bias, shape[:1], first)
                if weight is None:
                    matrix = _ABSENT
                elif not (matrix and matrix.is_of(weight, bias)):
                    matrix = matrix and matrix.moved_to(weight, bias)
                    matrix = matrix or pack(weight, bias, count, self.precision(f"{name}_l{layer}"))
                matrices.append(matrix)
        self.stack = stack = Stack(module, matrices)
        return stack

    def call(
        self,
        module: Any,
        input: Tensor,
        hx: Any,
        weights: Weights,
        shapes: Shapes,
        tokens: tuple[int, ...],
        layout: Layout,
    ) -> Any:
        """The output and the final state, or None if the packed weights cannot serve the call.

        `tokens` is `[B, L]` or `[N]`. Autocast lets other dtypes in, but changes no precision.
        """
        if not backends.allows_native() or internals.transforming():
            return None
        if not ((stack := self.packed(module, weights)) and input.is_cpu):
            return None
        like, dtype = autocast(input), weights[0][0].dtype
        expect("input", like, input.shape, input, autocast(empty((0,), input, dtype)).dtype)
        initial_state(module, hx, shapes, like)
        h0, c0 = (None, None) if hx is None else (*tensors_of(hx), None)[:2]
        lengths, resets, time_major, max_length = layout
        names = "input", "hx", "hx", "lengths", "resets"
        given = list(map(memory.materialised, names, (input, h0, c0, lengths, resets)))
        if any(map(memory.is_opaque, given)):
            return None
        given[3], _ = place_lengths("lengths", given[3], tokens, input, max_length)
        given = [t if t is None else widen(t).contiguous() for t in given]

        cell, directions = module._fusion.cell, len(weights) // stack.layers
        sizes = Sizes(
            Spans.of(tokens, lengths).extents(), cell.kind, cell.gates, directions, *stack.widths
        )
        shape = *input.shape[:-1], directions * shapes[0][-1]
        checked = Call(sizes, time_major, shape, shapes[0], shapes[1] if cell.has_c else None)
        try:
            output, state = stack.run(checked, True, *given)
        except native.Stale:
            self.stack = None
            stack = self.packed(module, weights)
            assert stack is not None
            output, state = stack.run(checked, False, *given)  # even if a writer is still at work
        if input.dtype != torch.float32:
            return output.to(input.dtype), as_state([t.to(input.dtype) for t in tensors_of(state)])
        if lengths is None and dtype == torch.float32:
            if len(stack.known) >= _MOST_CALLS:
                stack.known.clear()
            stack.known[_signature(vars(module).get("batch_first"), *given[:3])] = checked
        return output, state


def look_up(cell: Cell, weight_hh: Packed, gates: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
    """One direction over ragged tokens, each of whose share of the gates is a row of `gates`."""
    hidden, matrices = weight_hh.units, table([_ABSENT, weight_hh, _ABSENT])
    tokens = Spans.of(rows.shape, lengths).extents()
    sizes = Sizes(tokens, cell.kind, cell.gates, 1, hidden, 0, cell.gates * hidden)
    output = empty((len(rows), hidden), gates)
    absa_packed_recurrent(
        sizes, False, 1, matrices, False, gates, rows, None, None, lengths, None, output, None, None
    )
    return output


def _widths(module: Any) -> tuple[int, int, int]:
    return module.hidden_size, vars(module).get("proj_size", 0), module.input_size


def _signature(
    batch_first: bool | None, input: Tensor, h0: Tensor | None, c0: Tensor | None
) -> tuple[Any, ...]:
    return (
        (batch_first, input.shape, input.dtype, input.is_cpu),
        None if h0 is None else (h0.shape, h0.dtype, h0.is_cpu),
        None if c0 is None else (c0.shape, c0.dtype, c0.is_cpu),
    )
