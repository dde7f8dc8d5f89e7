"""Layers for serving on a CPU that are built from weights, beside those that `freeze` makes."""

from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels import backends
from absa_kernels.backends import native
from absa_kernels.backends.internals import transforming
from absa_kernels.core import memory
from absa_kernels.core.autograd import recomputed
from absa_kernels.core.tracing import is_observed
from absa_kernels.layout.checks import (
    ArgumentValueError,
    Lengths,
    as_lengths,
    check_precision,
    expect,
    expect_floats,
)
from absa_kernels.layout.spans import check_lengths
from absa_kernels.ops.recurrent import cell
from absa_kernels.ops.recurrent.functional import lstm_recurrence


class _Frozen(nn.Module):
    """Owns a float32 copy of a weight, which is no parameter, and packs it when it first runs."""

    _matrix: Any = None

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.precision = check_precision(dtype)
        if not weight.numel():
            raise ArgumentValueError(f"the weight is empty: its shape is {list(weight.shape)}")
        if self.precision != torch.float32 and (reason := native.status().reason):
            raise ValueError(f"{dtype} needs the 'native' back end, and {reason}")
        self.weight, self.bias = _copy(weight), None if bias is None else _copy(bias)

    def _packed(self, *tensors: Tensor) -> Any:
        """The `Packed` weight, or None if a call on these tensors has to use the float32 one."""
        if is_observed() or transforming() or not (backends.allows_native() and native.isa()):
            return None
        if not memory.all_plain(tensors):
            return None
        if not (self._matrix and self._matrix.is_of(self.weight, self.bias)):
            self._matrix = self._pack()
        backends.record("native")
        return self._matrix

    def _pack(self) -> Any:
        raise NotImplementedError


def _copy(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=torch.float32, device="cpu").copy_(tensor.detach())


class FrozenLinear(_Frozen):
    """A linear layer for inference on a CPU, on its own packed copy of the weights.

    It has no parameters and an empty `state_dict`, and a gradient passes through it. On `native`,
    not one bit of a row's result depends on the other rows.

    Other back ends run it in float32.

    Args:
        weight: `[O, I]`.
        bias: `[O]`, or None.
        dtype: that of the products, as for `freeze`. Input and output are float32.

    Raises:
        ValueError: a shape is wrong, or the layer cannot run in `dtype`.

    Example:
        >>> layer = torch.nn.Linear(8, 3)
        >>> frozen = absa_kernels.FrozenLinear(layer.weight, layer.bias, torch.int8)
        >>> frozen(torch.randn(5, 8)).shape
        torch.Size([5, 3])
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, dtype: torch.dtype | None = None
    ) -> None:
        expect_floats("weight", weight, {2: "[O, I]"})
        expect("bias", bias, weight.shape[:1], weight)
        super().__init__(weight, bias, dtype)

    def forward(self, input: Tensor) -> Tensor:
        """Takes `[..., I]` to `[..., O]`."""
        expect("input", input, (*input.shape[:-1], self.weight.shape[1]), self.weight)
        arguments = input, self.weight, self.bias
        if matrix := self._packed(input):
            return recomputed(matrix.linear(input.contiguous()), nn.functional.linear, *arguments)
        return nn.functional.linear(*arguments)

    def _pack(self) -> Any:
        from absa_kernels.core.packed import pack_linear  # which loads the kernels

        return pack_linear(self.weight, self.bias, self.precision)


class FrozenRecurrence(_Frozen):
    """A one-way `lstm_recurrence` for inference on a CPU, whose gates are rows of a table.

    An LSTM that reads word vectors projects a word alike wherever it stands. With those
    projections in a table, half of its products are gone. Like `FrozenLinear`, it owns its weight.

    Args:
        weight_hh: `[4H, H]`.
        dtype: that of the products, as for `freeze`. The table and the output are float32.

    Raises:
        ValueError: the shape is wrong, or the layer cannot run in `dtype`.

    Example:
        >>> words, lstm = torch.nn.Embedding(100, 8), torch.nn.LSTM(8, 5)
        >>> table = words.weight @ lstm.weight_ih_l0.T + lstm.bias_ih_l0 + lstm.bias_hh_l0
        >>> recurrence = absa_kernels.FrozenRecurrence(lstm.weight_hh_l0)
        >>> recurrence(table, torch.tensor([4, 17, 4, 99, 3]), lengths=[2, 3]).shape
        torch.Size([5, 5])
    """

    def __init__(self, weight_hh: Tensor, dtype: torch.dtype | None = None) -> None:
        expect_floats("weight_hh", weight_hh, {2: "[4H, H]"})
        hidden = weight_hh.shape[1]
        expect("weight_hh", weight_hh, (4 * hidden, hidden), weight_hh)
        super().__init__(weight_hh, None, dtype)

    def forward(self, table: Tensor, ids: Tensor, lengths: Lengths) -> Tensor:
        """Runs a ragged batch from a state of zeros.

        Args:
            table: `[V, 4H]`, the input's share of the gates, with both biases.
            ids: `[N]` int64, each token's row of the table.
            lengths: `[B]`, the number of tokens in each sentence.

        Returns:
            The states `[N, H]`.

        Raises:
            ValueError: a shape, a device, an id or a length is wrong.
            TypeError: a dtype is wrong.
        """
        expect_floats("table", table, {2: "[V, 4H]"})
        expect("table", table, (len(table), len(self.weight)), self.weight)
        expect("ids", ids, (ids.numel(),), self.weight, torch.int64)
        lengths = as_lengths("lengths", lengths).cpu()
        if not (matrix := self._packed(table, ids, lengths)):
            return _look_up(self.weight, table, ids, lengths)
        check_lengths("lengths", lengths, ids.shape)
        low, high = map(int, ids.aminmax()) if len(ids) else (0, -1)
        if low < 0 or high >= len(table):
            odd = low if low < 0 else high
            raise ArgumentValueError(f"ids has {odd}, and the table has {len(table)} rows")
        from absa_kernels.ops.recurrent.frozen import look_up

        output = look_up(cell.LSTM, matrix, *(each.contiguous() for each in (table, ids, lengths)))
        return recomputed(output, _look_up, self.weight, table, ids, lengths)

    def _pack(self) -> Any:
        from absa_kernels.core.packed import pack  # which loads the kernels

        return pack(self.weight, None, cell.LSTM.gates, self.precision)


def _look_up(weight_hh: Tensor, table: Tensor, ids: Tensor, lengths: Tensor) -> Tensor:
    gates = table.index_select(0, ids)[:, None]
    return lstm_recurrence(gates, weight_hh[None], lengths=lengths)[0]
