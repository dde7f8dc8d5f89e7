"""A frozen module's weights, packed once, and the one native call that runs all its layers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import native
from absa_kernels.core.memory import all_plain
from absa_kernels.core.plan import empty
from absa_kernels.layout.spans import Extents

PRECISIONS = torch.float32, torch.bfloat16, torch.int8  # `Precision` in csrc/cpu/matrix.h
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

    def __init__(self, stack: Stack, weights: Sequence[Sequence[Tensor | None]]) -> None:
        self.stack, self.isa = stack, native.isa()
        self.known: dict[Any, Call] = {}
        size = torch.zeros(1, dtype=torch.int64, device="cpu")
        absa_frozen_size(stack, size)
        self.panels = torch.empty(int(size), dtype=torch.float32, device="cpu")
        for index, own in enumerate(weights):
            floats: Any = [w if w is None else w.detach().float().contiguous() for w in own]
            absa_frozen_pack(stack, self.panels, *divmod(index, stack.directions), Weights(*floats))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def remember(self, call: Call, input: Tensor, h0: Tensor | None, c0: Tensor | None) -> None:
        """Lets `repeat` take later calls that have these shapes, and no lengths or resets."""
        if len(self.known) >= _MOST_CALLS:
            self.known.clear()
        self.known[_signature(input, h0, c0)] = call

    def repeat(self, input: Any, hx: Any) -> Any:
        """The results of a call like one that has been checked before, and None for any other."""
        try:
            h0, c0 = hx if type(hx) is tuple and self.stack.gates == 4 else (hx, None)
            if not all_plain((input, h0, c0)) or self.isa != native.isa():
                return None
            call = self.known[_signature(input, h0, c0)]
        except (AttributeError, KeyError, ValueError):
            return None
        return self.run(call, input, h0, c0, None, None)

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


def _signature(input: Tensor, h0: Tensor | None, c0: Tensor | None) -> tuple[Any, ...]:
    return (
        (input.shape, input.dtype, input.is_cpu),
        None if h0 is None else (h0.shape, h0.dtype, h0.is_cpu),
        None if c0 is None else (c0.shape, c0.dtype, c0.is_cpu),
    )
