"""`LSTM` and `GRU`, the drop-ins for PyTorch's layers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from absa_kernels.backends.internals import ScriptableRNN
from absa_kernels.layout.checks import Lengths
from absa_kernels.ops.recurrent import cell
from absa_kernels.ops.recurrent.base import Fused, Fusion
from absa_kernels.ops.recurrent.calls import call_layers


class _Layers(Fused, ScriptableRNN):
    # TorchScript compiles these in place of `forward`. They call PyTorch's own operators.
    __overloads__ = {"forward": ["_script_packed", "_script_tensor"]}  # noqa: RUF012

    @torch.jit.ignore
    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: Any = None,
        *,
        lengths: Lengths | None = None,
        max_length: int | None = None,
        resets: Tensor | None = None,
    ) -> tuple[Any, Any]:
        """Runs every layer and direction over a batch of sequences.

        Args:
            input: `[L, B, I]`, or `[B, L, I]` with `batch_first`, or a `PackedSequence`. A 2-D
                input is ragged, `[N, I]`, if `lengths` is given, and otherwise one sequence.
            hx: the initial state, zeros by default. It is `(h_0, c_0)` for an LSTM and `h_0` for
                a GRU, each `[num_layers·dirs, B, H]`.
            lengths: `[B]`, the number of tokens in each sequence, in any order.
            max_length: an upper bound on `lengths`, which saves reading them back from a GPU.
            resets: bool, shaped like the input without its last dimension. Where it is true,
                every layer's state is zeroed before that token, and no gradient crosses. The
                reverse direction is cut at the same place.

        Returns:
            The output, laid out as the input and zero on padding, and the final state, shaped as
            `hx`. That is taken at each sequence's own end, where the reverse direction starts.

        Raises:
            ValueError: a shape, a device or a length is wrong. It is a RuntimeError too.
            TypeError: a type or a dtype is wrong. It is a RuntimeError too.
            RuntimeError: the module is frozen, and in training mode.
        """
        return call_layers(self, input, hx, lengths, max_length, resets)

    def _script_zeros(self, like: Tensor, sentences: int, width: int) -> Tensor:
        return like.new_zeros(self.num_layers * (2 if self.bidirectional else 1), sentences, width)


class LSTM(_Layers):
    """`torch.nn.LSTM` on fused kernels: the same arguments, parameters, calls and results.

    `forward` also takes `lengths`, so that a batch needs no sorting or packing, and `resets`.
    This is no subclass of `nn.LSTM`, because `torch.compile` refuses to trace those.

    The weights are read anew in every call, so it sees every write to them, even through `.data`.
    Under autocast, an eager call on at most 64 tokens without `lengths` uses the float32 weights as
    they are. On a GPU, a 16-bit call keeps the input's share of the gates in 16 bits, and tensor
    cores take h and the gates' gradients rounded to 16 bits, as cuDNN's do.

    Args:
        input_size: I, the number of features of a token.
        hidden_size: H, the number of hidden units in each direction.
        num_layers: the number of stacked layers.
        bias: whether the gates have biases.
        batch_first: whether padded input and output are `[B, L, ...]` and not `[L, B, ...]`.
        dropout: the probability of dropping an output of each layer but the last, in training.
        bidirectional: whether each layer also runs backwards.
        proj_size: if positive, h is projected to this width after each step.
        device: that of the parameters.
        dtype: that of the parameters.

    Example:
        >>> lstm = absa_kernels.LSTM(8, 5, batch_first=True, bidirectional=True)
        >>> output, (h_n, c_n) = lstm(torch.randn(3, 7, 8), lengths=[7, 2, 5])
        >>> output.shape, h_n.shape
        (torch.Size([3, 7, 10]), torch.Size([2, 3, 5]))
    """

    _fusion = Fusion(cell.LSTM, nn.LSTM, nn.LSTM.forward)

    # What `nn.LSTM.forward` needs, for the tools that are given PyTorch's own operators.
    check_forward_args: Any = nn.LSTM.check_forward_args
    get_expected_cell_size = nn.LSTM.get_expected_cell_size
    permute_hidden: Any = nn.LSTM.permute_hidden

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size
        nn.RNNBase.__init__(self, "LSTM", input_size, hidden_size, *options, device, dtype)

    def flatten_parameters(self) -> None:
        """Does nothing: only cuDNN wants its weights in one buffer."""

    def _script_state(
        self, hx: tuple[Tensor, Tensor] | None, like: Tensor, sentences: int
    ) -> tuple[Tensor, Tensor]:
        if hx is not None:
            return hx
        out = self.proj_size if self.proj_size > 0 else self.hidden_size
        h0 = self._script_zeros(like, sentences, out)
        return h0, self._script_zeros(like, sentences, self.hidden_size)

    @torch.jit.export
    def _script_tensor(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        batch, unbatched = 0 if self.batch_first else 1, input.dim() == 2
        if unbatched:
            input = input.unsqueeze(batch)
            hx = None if hx is None else (hx[0].unsqueeze(1), hx[1].unsqueeze(1))
        state = self._script_state(hx, input, input.size(batch))
        self.check_forward_args(input, state, None)
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        y, h, c = torch.lstm(input, state, self._script_weights(), *options, self.batch_first)
        return (y.squeeze(batch), (h.squeeze(1), c.squeeze(1))) if unbatched else (y, (h, c))

    @torch.jit.export
    def _script_packed(
        self, input: PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[PackedSequence, tuple[Tensor, Tensor]]:
        data, sizes, order, inverse = input
        state = self.permute_hidden(self._script_state(hx, data, int(sizes[0])), order)
        self.check_forward_args(data, state, sizes)
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        y, h, c = torch.lstm(data, sizes, state, self._script_weights(), *options)
        return PackedSequence(y, sizes, order, inverse), self.permute_hidden((h, c), inverse)


class GRU(_Layers, nn.GRU):
    """`torch.nn.GRU` on fused kernels: the same arguments, parameters, calls and results.

    It takes the arguments of `LSTM` except `proj_size`, and `lengths` and `resets` as that does.

    It is a subclass of `nn.GRU`, and so breaks a compiled graph as that does.

    Example:
        >>> gru = absa_kernels.GRU(8, 5)
        >>> episode_starts = torch.rand(100, 4) < 0.02
        >>> output, h_n = gru(torch.randn(100, 4, 8), resets=episode_starts)
        >>> output.shape, h_n.shape
        (torch.Size([100, 4, 5]), torch.Size([1, 4, 5]))
    """

    _fusion = Fusion(cell.GRU, nn.GRU, nn.GRU.forward)

    @torch.jit.export
    def _script_tensor(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        batch, unbatched = 0 if self.batch_first else 1, input.dim() == 2
        if unbatched:
            input, hx = input.unsqueeze(batch), None if hx is None else hx.unsqueeze(1)
        h0 = self._script_zeros(input, input.size(batch), self.hidden_size) if hx is None else hx
        self.check_forward_args(input, h0, None)
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        y, h = torch.gru(input, h0, self._script_weights(), *options, self.batch_first)
        return (y.squeeze(batch), h.squeeze(1)) if unbatched else (y, h)

    @torch.jit.export
    def _script_packed(
        self, input: PackedSequence, hx: Tensor | None = None
    ) -> tuple[PackedSequence, Tensor]:
        data, sizes, order, inverse = input
        h0 = self._script_zeros(data, int(sizes[0]), self.hidden_size) if hx is None else hx
        self.check_forward_args(data, h0, sizes)
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        h0 = self.permute_hidden(h0, order)
        y, h = torch.gru(data, sizes, h0, self._script_weights(), *options)
        return PackedSequence(y, sizes, order, inverse), self.permute_hidden(h, inverse)
