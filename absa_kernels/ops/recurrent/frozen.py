"""A frozen module's weights, packed once, and the one native call that runs all its layers."""

from operator import is_
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import native
from absa_kernels.backends.internals import transforming
from absa_kernels.core import memory
from absa_kernels.core.plan import empty
from absa_kernels.core.precision import autocast, widen
from absa_kernels.layout.checks import expect
from absa_kernels.layout.spans import Extents, Spans, place_lengths
from absa_kernels.ops.recurrent.arguments import (
    Shapes,
    as_state,
    initial_state,
    tensors_of,
    weights_of,
)

_MOST_CALLS = 2048  # that a module remembers the checks of


class Stack(NamedTuple):
    """The sizes that the packed weights depend on."""

    gates: int
    directions: int
    hidden: int
    projection: int  # P, or 0 without one
    width: int
    layers: int
    precision: int


class Layout(NamedTuple):
    tokens: Extents
    time_major: bool
    bfloat16: bool = False


class Weights(NamedTuple):
    """Those of one direction of one layer, in the order of `nn.LSTM`."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None


@native.kernel("FrozenSize", unused="threads")
def absa_frozen_size(stack: Stack, floats: Tensor) -> None: ...


@native.kernel("FrozenPack", unused="threads")
def absa_frozen_pack(
    stack: Stack, panels: Tensor, layer: int, direction: int, weights: Weights
) -> None: ...


@native.kernel("FrozenForward")
def absa_frozen_forward(
    stack: Stack,
    panels: Tensor,
    layout: Layout,
    input: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    lengths: Tensor | None,
    resets: Tensor | None,
    output: Tensor,
    h_n: Tensor,
    c_n: Tensor | None,
) -> None: ...


class Call(NamedTuple):
    """What follows from the shapes of a call's arguments."""

    layout: Layout
    output: tuple[int, ...]
    h: tuple[int, ...]
    c: tuple[int, ...] | None


class Packed:
    """The weights of every layer and direction, in the layout of the instruction set in use.

    A copy or a pickle of this is None, so that the module packs again wherever it then runs.
    """

    def __init__(self, module: Any, weights: list[Weights]) -> None:
        layers, projection = getattr(module, "num_layers", 1), getattr(module, "proj_size", 0)
        directions, hidden = len(weights) // layers, module.hidden_size
        sizes = module._gates, directions, hidden, projection, module.input_size, layers
        self.stack = stack = Stack(*sizes, native.PRECISIONS.index(module._frozen))
        self.isa, self.dtype = native.isa(), weights[0].weight_ih.dtype
        self.parameters = list(module._parameters.values())
        self.known: dict[Any, Call] = {}  # calls without lengths or resets, by their `_signature`

        size = torch.zeros(1, dtype=torch.int64, device="cpu")
        absa_frozen_size(stack, size)
        self.panels = empty((int(size),), size, torch.float32)
        rows, out = stack.gates * hidden, projection or hidden
        for index, own in enumerate(weights):
            width = stack.width if index < directions else directions * out
            shapes = (rows, width), (rows, out), (rows,), (rows,), (out, hidden)
            for name, weight, shape in zip(own._fields, own, shapes, strict=True):
                expect(name, weight, shape, weights[0].weight_ih)
            floats: Any = [w if w is None else w.detach().float().contiguous() for w in own]
            absa_frozen_pack(stack, self.panels, *divmod(index, directions), Weights(*floats))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def serves(self, module: Any) -> bool:
        """False once a parameter is another object, as it is during `functional_call`."""
        same = map(is_, self.parameters, module._parameters.values())
        return self.isa == native.isa() and all(same)

    def repeat(self, module: Any, input: Any, hx: Any) -> Any:
        """The results of a call like one that has been checked before, and None for any other."""
        if module.training or not backends.allows_native() or not self.serves(module):
            return None
        try:
            h0, c0 = hx if type(hx) is tuple and module._gates == 4 else (hx, None)
            known = self.known[_signature(input, h0, c0)]
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):  # `call` says why
            return None
        return memory.all_plain((input, h0, c0)) and self.run(known, input, h0, c0, None, None)

    def run(
        self,
        call: Call,
        input: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        lengths: Tensor | None,
        resets: Tensor | None,
    ) -> tuple[Tensor, Any]:
        """The output and the final state. The tensors are checked, plain and float32."""
        layout, output_shape, h, c = call
        input, output = input.contiguous(), empty(output_shape, input)
        if h0 is None:
            h_n, c_n = empty(h, input), None if c is None else empty(c, input)
        else:  # `empty_like` takes a third less time, which shows in a single step
            h0, c0 = h0.contiguous(), None if c0 is None else c0.contiguous()
            h_n, c_n = torch.empty_like(h0), None if c0 is None else torch.empty_like(c0)
        absa_frozen_forward(
            self.stack, self.panels, layout, input, h0, c0, lengths, resets, output, h_n, c_n
        )
        backends.record("native")
        return output, h_n if c_n is None else (h_n, c_n)


def pack(module: Any) -> Packed | None:
    """A frozen module's packed weights, or None if the CPU kernels cannot run it."""
    if module._packed is None or not module._packed.serves(module):
        weights = [
            Weights(*map(memory.materialised, Weights._fields, w)) for w in weights_of(module)
        ]
        first = weights[0].weight_ih
        opaque = any(memory.is_opaque(weight) for own in weights for weight in own)
        if opaque or not (first.is_cpu and native.isa()) or first.dtype == torch.float64:
            return None
        module._packed = Packed(module, weights)
    return module._packed


def call(
    module: Any,
    input: Tensor,
    hx: Any,
    shapes: Shapes,
    tokens: tuple[int, ...],
    lengths: Tensor | None = None,
    resets: Tensor | None = None,
    time_major: bool = False,
    max_length: int | None = None,
) -> Any:
    """The output and the final state, or None if the packed weights cannot serve the call.

    `tokens` is `[B, L]` or `[N]`. Autocast lets other dtypes in, but changes no precision.
    """
    if (
        not (input.is_cpu and backends.allows_native())
        or transforming()
        or not (packed := pack(module))
    ):
        return None
    like = autocast(input)
    expect("input", like, input.shape, input, autocast(empty((0,), input, packed.dtype)).dtype)
    initial_state(module, hx, shapes, like)
    h0, c0 = (None, None) if hx is None else (*tensors_of(hx), None)[:2]
    names = "input", "hx", "hx", "lengths", "resets"
    given = list(map(memory.materialised, names, (input, h0, c0, lengths, resets)))
    if any(map(memory.is_opaque, given)):
        return None
    given[3], _ = place_lengths("lengths", given[3], tokens, input, max_length)

    layout = Layout(Spans.of(tokens, lengths).extents(), time_major)
    width = packed.stack.directions * shapes[0][-1]
    c = shapes[1] if module._gates == 4 else None
    checked = Call(layout, (*input.shape[:-1], width), shapes[0], c)
    given = [t if t is None else widen(t).contiguous() for t in given]
    output, state = packed.run(checked, *given)
    if input.dtype != torch.float32:
        return output.to(input.dtype), as_state(
            [each.to(input.dtype) for each in tensors_of(state)]
        )
    if lengths is None and packed.dtype == torch.float32:
        if len(packed.known) >= _MOST_CALLS:
            packed.known.clear()
        packed.known[_signature(*given[:3])] = checked
    return output, state


def _signature(input: Tensor, h0: Tensor | None, c0: Tensor | None) -> tuple[Any, ...]:
    return (
        (input.shape, input.dtype, input.is_cpu),
        None if h0 is None else (h0.shape, h0.dtype, h0.is_cpu),
        None if c0 is None else (c0.shape, c0.dtype, c0.is_cpu),
    )
