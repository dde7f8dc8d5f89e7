"""`LSTM`, the drop-in for `torch.nn.LSTM`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from absa_kernels.backends.internals import any_autocast
from absa_kernels.core.precision import autocast
from absa_kernels.layout.checks import Lengths, as_size, expect_floats, sentence_lengths
from absa_kernels.layout.errors import ArgumentValueError
from absa_kernels.layout.spans import locate
from absa_kernels.ops.recurrent.functional import State, check_state
from absa_kernels.ops.recurrent.inputs import Inputs
from absa_kernels.ops.recurrent.op import lstm_op


class LSTM(nn.RNNBase):
    """`torch.nn.LSTM` on fused kernels: the same arguments, parameters, calls and results.

    With `lengths` it also takes padded `[B, L, I]` (obeying `batch_first`) or ragged `[N, I]`
    input, unsorted and unpacked. The output is then zero on padding, and each sentence's final
    state and reverse pass begin at its own end.

    It is no subclass of `nn.LSTM`, because `torch.compile` refuses to trace those.
    """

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
        super().__init__("LSTM", input_size, hidden_size, *options, device, dtype)

    def flatten_parameters(self) -> None:
        """Does nothing: only cuDNN wants its weights in one buffer."""

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: State | None = None,
        *,
        lengths: Lengths | None = None,
        max_length: int | None = None,
    ) -> tuple[Any, State]:
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ArgumentValueError(
                    "lengths cannot be given with a PackedSequence, which has its own"
                )
            return self._forward_packed(input, hx)

        input = self._checked(input)
        max_length = as_size("max_length", max_length)
        if input.dim() == 2 and lengths is None:  # one sentence
            h0, c0 = self._initial(hx, (), input)
            if h0 is not None and c0 is not None:
                h0, c0 = h0[:, None], c0[:, None]
            output, (h_n, c_n) = self._layers(input[None], h0, c0, None, max_length)
            return output[0], (h_n[:, 0], c_n[:, 0])

        time_major = input.dim() == 3 and not self.batch_first
        if time_major:
            input = input.transpose(0, 1)
        lengths = sentence_lengths("input", input.shape[:-1], lengths)
        h0, c0 = self._initial(hx, (input if lengths is None else lengths).shape[:1], input)
        output, state = self._layers(input, h0, c0, lengths, max_length)
        return output.transpose(0, 1).contiguous() if time_major else output, state

    def _forward_packed(self, packed: PackedSequence, hx: State | None) -> tuple[Any, State]:
        data, batch_sizes, order, inverse = packed
        expect_floats("input.data", data, {2: "[N, I]"})
        data = self._checked(data)
        sentences = int(batch_sizes[0])
        h0, c0 = self._initial(hx, (sentences,), data)
        if h0 is not None and c0 is not None and order is not None:
            h0, c0 = h0.index_select(1, order), c0.index_select(1, order)

        # Packed rows run step after step, and ragged rows sentence after sentence.
        lengths = (torch.arange(sentences, device="cpu")[:, None] < batch_sizes).sum(1)
        sentence, step = locate(lengths, data.shape[0])
        source = ((batch_sizes.cumsum(0) - batch_sizes)[step] + sentence).to(data.device)
        output, (h_n, c_n) = self._layers(data.index_select(0, source), h0, c0, lengths, None)
        output = torch.empty_like(output).index_copy_(0, source, output)

        if inverse is not None:
            h_n, c_n = h_n.index_select(1, inverse), c_n.index_select(1, inverse)
        return PackedSequence(output, batch_sizes, order, inverse), (h_n, c_n)

    def _checked(self, input: Tensor) -> Tensor:
        batched = "[B, L, I]" if self.batch_first else "[L, B, I]"
        expect_floats("input", input, {3: batched, 2: "[N, I]"})
        if input.shape[-1] != self.input_size:
            raise ArgumentValueError(
                f"input has {input.shape[-1]} features, but input_size is {self.input_size}"
            )
        return autocast(input)

    def _initial(
        self, hx: State | None, batch: tuple[int, ...], like: Tensor
    ) -> State | tuple[None, None]:
        head = self.num_layers * (1 + self.bidirectional), *batch
        out = self.proj_size or self.hidden_size
        return check_state(hx, (*head, out), (*head, self.hidden_size), like)

    def _layers(
        self,
        input: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        lengths: Tensor | None,
        max_length: int | None,
    ) -> tuple[Tensor, State]:
        if self.num_layers == 1:
            x = Inputs._make([input, *self._weights(0), h0, c0, lengths, max_length])
            output, h_1, c_1 = lstm_op(x)
            return output, (h_1, c_1)

        directions = 1 + self.bidirectional
        h_n, c_n = [], []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                input = nn.functional.dropout(input, self.dropout, self.training)
            own = slice(layer * directions, (layer + 1) * directions)
            h, c = (None, None) if h0 is None or c0 is None else (h0[own], c0[own])
            x = Inputs._make([input, *self._weights(layer), h, c, lengths, max_length])
            input, h, c = lstm_op(x)
            h_n.append(h)
            c_n.append(c)
        return input, (torch.cat(h_n), torch.cat(c_n))

    def _weights(self, layer: int) -> list[Tensor | None]:
        """In the order of `Inputs`, and read anew so that replacing one takes effect."""
        if not self.bidirectional:
            ih, hh, bias_ih, bias_hh, hr = self._direction(layer)
            return [hh, hr if hr is None else hr[None], ih, bias_ih, bias_hh, *[None] * 4]
        ih, hh, bias_ih, bias_hh, hr = self._direction(2 * layer)
        ih_reverse, hh_reverse, *biases, hr_reverse = self._direction(2 * layer + 1)
        hr = hr if hr is None else torch.stack([hr, hr_reverse])
        return [hh, hr, ih, bias_ih, bias_hh, ih_reverse, *biases, hh_reverse]

    def _direction(self, index: int) -> list[Any]:
        """`weight_ih`, `weight_hh`, `bias_ih`, `bias_hh` and `weight_hr`, with None if absent."""
        own: dict[str, Any] = self._parameters
        # Module.__getattr__ is slow, and needed only for a weight that is computed.
        weights = [own[n] if n in own else getattr(self, n) for n in self._all_weights[index]]
        if any_autocast():
            weights = [autocast(weight) for weight in weights]
        if not self.bias:
            weights[2:2] = None, None
        return weights if self.proj_size else [*weights, None]
