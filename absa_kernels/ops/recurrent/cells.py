"""`LSTMCell` and `GRUCell`, the drop-ins for PyTorch's single steps."""

import torch
from torch import Tensor, nn

from absa_kernels.ops.recurrent import cell
from absa_kernels.ops.recurrent.base import Fused, Fusion
from absa_kernels.ops.recurrent.calls import call_cell


class LSTMCell(Fused, nn.LSTMCell):
    """`torch.nn.LSTMCell` on fused kernels: the same arguments, parameters, calls and results.

    Args:
        input_size: I, the number of input features.
        hidden_size: H, the number of hidden units.
        bias: whether the gates have biases.

    Example:
        >>> cell = absa_kernels.LSTMCell(8, 5)
        >>> h, c = cell(torch.randn(3, 8))
        >>> h, c = cell(torch.randn(3, 8), (h, c))
        >>> h.shape
        torch.Size([3, 5])
    """

    _fusion = Fusion(cell.LSTM, nn.LSTMCell, nn.LSTMCell.forward)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Takes one step.

        Args:
            input: `[B, I]` or `[I]`.
            hx: `(h, c)`, each `[B, H]` or `[H]`; zeros by default.

        Returns:
            The next `(h, c)`.

        Raises:
            ValueError: a shape or a device is wrong. It is a RuntimeError too.
            TypeError: a type or a dtype is wrong. It is a RuntimeError too.
        """
        if not torch.jit.is_scripting():
            return call_cell(self, input, hx)
        x = torch.atleast_2d(input)
        zeros = x.new_zeros(x.size(0), self.hidden_size)
        state = (zeros, zeros) if hx is None else (torch.atleast_2d(hx[0]), torch.atleast_2d(hx[1]))
        h, c = torch.lstm_cell(x, state, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return (h[0], c[0]) if input.dim() == 1 else (h, c)


class GRUCell(Fused, nn.GRUCell):
    """`torch.nn.GRUCell` on fused kernels. It takes the arguments of `LSTMCell`.

    Example:
        >>> cell = absa_kernels.GRUCell(8, 5)
        >>> cell(torch.randn(3, 8), torch.zeros(3, 5)).shape
        torch.Size([3, 5])
    """

    _fusion = Fusion(cell.GRU, nn.GRUCell, nn.GRUCell.forward)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """Takes one step as `LSTMCell.forward` does, with h alone as the state."""
        if not torch.jit.is_scripting():
            return call_cell(self, input, hx)
        x = torch.atleast_2d(input)
        state = x.new_zeros(x.size(0), self.hidden_size) if hx is None else torch.atleast_2d(hx)
        h = torch.gru_cell(x, state, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return h[0] if input.dim() == 1 else h
