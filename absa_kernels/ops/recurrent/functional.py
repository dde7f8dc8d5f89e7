"""`lstm_recurrence`: the LSTM without its input projection."""

from torch import Tensor

from absa_kernels.core.precision import autocast
from absa_kernels.layout.checks import (
    ArgumentTypeError,
    ArgumentValueError,
    Lengths,
    as_size,
    expect,
    expect_floats,
    expect_tensor,
    sentence_lengths,
)
from absa_kernels.ops.recurrent.inputs import LSTMInputs
from absa_kernels.ops.recurrent.op import lstm_op

State = tuple[Tensor, Tensor]


def lstm_recurrence(
    gates: Tensor,
    weight_hh: Tensor,
    hx: State | None = None,
    *,
    lengths: Lengths | None = None,
    max_length: int | None = None,
) -> tuple[Tensor, State]:
    """Runs one LSTM layer, both directions at once, over input that is already projected.

    For each direction and step:

        i, f, g, o = gates[t] + weight_hh @ h
        c = σ(f) * c + σ(i) * tanh(g)
        h = σ(o) * tanh(c)

    Args:
        gates: `[B, L, dirs, 4H]`, or `[N, dirs, 4H]` with `lengths`; biases included.
        weight_hh: `[dirs, 4H, H]`.
        hx: `(h_0, c_0)`, each `[dirs, B, H]`; zeros by default.
        lengths: `[B]`, the number of tokens in each sentence.
        max_length: an upper bound on `lengths`.

    Returns:
        `output, (h_n, c_n)`. The output is `[B, L, dirs·H]` or `[N, dirs·H]`, and zero on padding.
        Final states are taken at each sentence's own end.

    Raises:
        ValueError: an argument has a wrong shape or device, or a length is out of range.
        TypeError: an argument has a wrong type or dtype.

    Example:
        >>> gates, weight_hh = torch.randn(7, 2, 12), torch.randn(2, 12, 3)
        >>> output, (h_n, c_n) = lstm_recurrence(gates, weight_hh, lengths=[5, 2])
        >>> output.shape, h_n.shape
        (torch.Size([7, 6]), torch.Size([2, 2, 3]))
    """
    expect_floats("gates", gates, {4: "[B, L, dirs, 4H]", 3: "[N, dirs, 4H]"})
    expect_tensor("weight_hh", weight_hh)
    directions, width = gates.shape[-2:]
    if directions not in (1, 2) or width % 4 or width == 0:
        raise ArgumentValueError(f"gates must end in [1 or 2, 4H], not {list(gates.shape[-2:])}")
    gates, weight_hh = autocast(gates), autocast(weight_hh)
    expect("weight_hh", weight_hh, (directions, width, width // 4), gates)
    lengths = sentence_lengths("gates", gates.shape[:-2], lengths)
    shape = directions, (gates if lengths is None else lengths).shape[0], width // 4
    h0, c0 = check_state(hx, shape, shape, gates)
    max_length = as_size("max_length", max_length)
    forward, reverse = weight_hh.unbind() if directions == 2 else (weight_hh.squeeze(0), None)
    x = LSTMInputs(
        gates.flatten(-2),
        forward,
        weight_hh_reverse=reverse,
        h0=h0,
        c0=c0,
        lengths=lengths,
        max_length=max_length,
    )
    output, h_n, c_n = lstm_op(x)
    return output, (h_n, c_n)


def check_state(
    hx: State | None, h_shape: tuple[int, ...], c_shape: tuple[int, ...], like: Tensor
) -> State | tuple[None, None]:
    if hx is None:
        return None, None
    if not isinstance(hx, (tuple, list)) or len(hx) != 2:
        raise ArgumentTypeError(f"hx must be a pair of tensors (h_0, c_0), not {type(hx).__name__}")
    h0, c0 = autocast(hx[0]), autocast(hx[1])
    for name, state, shape in ("hx[0]", h0, h_shape), ("hx[1]", c0, c_shape):
        expect_tensor(name, state)
        expect(name, state, shape, like)
    return h0, c0
