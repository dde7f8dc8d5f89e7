"""One layer as PyTorch's matrix products around a back end's recurrence.

The products run over the padding too, since counting the real rows would make a GPU's host wait.
Both directions share each product where they can, since a launch takes longer than most of them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.layout.spans import lacks_padding, real_rows
from absa_kernels.ops.recurrent.inputs import Backward, Forward, Inputs


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.directions, self.hidden = x.directions(), x.hidden()
        tokens, width = x.tokens(), self.directions * self.hidden
        self.output = x.output_shape()
        self.state = self.directions, tokens.sentences, self.hidden
        self.gates, self.cells = (tokens.rows, 4 * width), (tokens.rows, width)

    @classmethod
    def refusal(cls, x: Inputs) -> str | None:
        if x.weight_hr is not None or x.resets is not None:
            return "proj_size and resets run only on 'native' and 'torch'"
        return None

    @abstractmethod
    def recur(self, x: Forward) -> None: ...

    @abstractmethod
    def recur_backward(self, x: Backward) -> None: ...

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        gates = x.input
        if x.weight_ih is not None:
            gates = torch.nn.functional.linear(gates.flatten(0, -2), _weight_ih(x), _bias(x))
        results = empty(self.output, gates), empty(self.state, gates), empty(self.state, gates)
        activations = cells = None
        if keep:
            ours = x.weight_ih is not None and gates.dtype == torch.float32
            activations = gates if ours else empty(self.gates, gates, torch.float32)
            cells = empty(self.cells, gates, torch.float32)
        given = x.tokens(), gates, x.weight_hh, x.weight_hh_reverse, x.h0, x.c0
        self.recur(Forward(*given, *results, activations, cells))
        return (*results, activations, cells) if keep else results

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        d_gates, previous = empty(self.gates, x.input), empty(self.cells, x.input)
        d_h0 = d_c0 = None
        if "h0" in wanted or "c0" in wanted:
            d_h0, d_c0 = empty(self.state, x.input), empty(self.state, x.input)
        given = x.tokens(), x.weight_hh, x.weight_hh_reverse, x.h0, x.c0, *saved, *grads
        self.recur_backward(Backward._make((*given, d_gates, previous, d_h0, d_c0)))

        found: dict[str, Any] = {"h0": d_h0, "c0": d_c0}
        transposed = d_gates.T
        pieces = (
            ("weight_hh", "weight_hh_reverse"),
            self._each(transposed, 0),
            self._each(previous, 1),
        )
        for name, own, state in zip(*pieces, strict=False):
            if name in wanted:
                found[name] = torch.mm(own, state)
        if x.weight_ih is None:
            return found | {"input": d_gates.view(x.input.shape)}

        if "input" in wanted:
            found["input"] = d_gates.view(*self.output[:-1], self.gates[1]) @ _weight_ih(x)
        joined = {}
        if "weight_ih" in wanted or "weight_ih_reverse" in wanted:
            joined["weight_ih"] = torch.mm(transposed, _without_nan(x))
        if any(name.startswith("bias") for name in wanted):
            joined["bias_ih"] = d_bias = d_gates.sum(0)
            joined["bias_hh"] = d_bias.clone()  # each may become a parameter's .grad
        for name, gradient in joined.items():
            found.update(zip((name, f"{name}_reverse"), self._each(gradient, 0), strict=False))
        return found

    def _each(self, joined: Tensor, dim: int) -> Sequence[Tensor]:
        """Each direction's part. Autograd knows it for no view, so users may change it in place."""
        return joined.unsafe_chunk(2, dim) if self.directions == 2 else (joined,)


def _weight_ih(x: Any) -> Tensor:
    return (
        x.weight_ih
        if x.weight_ih_reverse is None
        else torch.cat([x.weight_ih, x.weight_ih_reverse])
    )


def _bias(x: Any) -> Tensor | None:
    if x.bias_ih_reverse is None:
        return None if x.bias_ih is None else x.bias_ih + x.bias_hh
    return (
        torch.cat([x.bias_ih, x.bias_ih_reverse, x.bias_hh, x.bias_hh_reverse]).view(2, -1).sum(0)
    )


def _without_nan(x: Inputs) -> Tensor:
    """The input as `[R, I]`, with zeros for padding."""
    rows, shape = x.input, x.input.shape[:-1]
    if x.lengths is not None and not lacks_padding(shape, x.lengths):
        rows = rows.where(real_rows(shape, x.lengths, rows.device).unsqueeze(-1), 0)
    return rows.flatten(0, -2)
