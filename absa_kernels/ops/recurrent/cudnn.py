"""One layer through `torch.lstm` or `torch.gru`, which on a GPU are cuDNN's.

Nothing here waits for the device. Lengths on the CPU let the input be packed. Lengths on the GPU
do not, so the input stays padded, and an extra feature makes the state stand still on the padding.

Each call copies its weights into cuDNN's layout. Under `torch.compile` its backward runs forward
again. Second derivatives and `resets`, which cuDNN lacks, come from the loop over steps.
"""

import contextlib
import itertools
import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import internals
from absa_kernels.core import memory
from absa_kernels.core.definition import Definition
from absa_kernels.layout.padded import Padded
from absa_kernels.layout.spans import Spans, lacks_padding, send
from absa_kernels.ops.recurrent import batch_first
from absa_kernels.ops.recurrent.cell import Cell, as_state, tensors_of
from absa_kernels.ops.recurrent.inputs import Inputs

_SATURATING = 30_000  # makes a sigmoid exactly 0 or 1, and fits float16
_EXTRA_FEATURES = 8  # only the first is used; the rest keep rows aligned for tensor cores


class _Direction(NamedTuple):
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor
    weight_hr: Tensor | None


def call(op: Definition[Inputs], x: Inputs) -> Sequence[Tensor]:
    """The results of the `lstm` or `gru` op. What cuDNN cannot run goes to the op's reference."""
    tokens = x.tokens()
    if x.resets is not None or not (tokens.sentences and tokens.longest):
        return op.reference(x)
    if x.is_step() and x.weight_ih is not None and x.weight_hr is None:
        return _step(x)
    results = batch_first.call(_layer, x) if x.is_step() else _layer(x)
    if not results[0].requires_grad:
        return results
    return _FullAutograd.apply(op, x, *results, *x[: op.differentiable])


def kind(op: Definition[Inputs], x: Inputs) -> Hashable:
    """`Definition.autotune_key`. Batches and lengths within a factor of two count as one kind."""
    tokens = x.tokens()
    if x.resets is not None or not (tokens.sentences and tokens.rows):
        return None
    sizes = tokens.sentences.bit_length(), (tokens.rows // tokens.sentences).bit_length()
    return op.samples.variant(x), x.input.shape[-1], sizes, x.time_major, _can_pack(x)


def _can_pack(x: Inputs) -> bool:
    return x.lengths is not None and x.lengths.is_cpu


def _step(x: Any) -> Sequence[Tensor]:
    """PyTorch's own fused cells."""
    state, weights = x.initial_state(), (x.weight_ih, x.weight_hh, x.bias_ih, x.bias_hh)
    state = tensors_of(x.cell.stock_step(x.input, as_state(state), *weights))
    return state[0].clone(), *state


def _layer(x: Inputs) -> Sequence[Tensor]:
    whole = x.input.dim() == 3 and lacks_padding(x.token_shape(), x.lengths)
    if x.time_major and not (whole or _can_pack(x)):
        return batch_first.call(_layer, x)
    input, directions, state = x.input, _directions(x), x.initial_state()
    if x.weight_ih is None:  # the identity would turn one infinite gate into a row of NaN
        input = input.clamp(-_SATURATING, _SATURATING)
    if whole:
        output, *final = _run(x.cell, input, None, state, directions, x.time_major)
        # A copy, so that the caller may change it in place: cuDNN's backward reads the original.
        return output.clone(memory_format=torch.contiguous_format), *final
    if _can_pack(x):
        return _packed(x, input, state, directions)
    return _padded(x.cell, input, x.tokens(), state, directions, realign=x.h0 is not None)


def _packed(
    x: Inputs, input: Tensor, state: list[Tensor], directions: list[_Direction]
) -> Sequence[Tensor]:
    tokens = x.tokens()
    assert tokens.lengths is not None
    lengths, order = tokens.lengths.sort(descending=True, stable=True)
    if tokens.stride is None:
        starts, pitch = (tokens.lengths.cumsum(0) - tokens.lengths)[order], 1
    else:
        starts, pitch = (order, tokens.sentences) if x.time_major else (order * tokens.stride, 1)
    step = torch.arange(int(lengths[0]), device="cpu")[:, None]
    running = step < lengths  # [step, sentence]
    rows, order = (starts + step * pitch)[running], order[lengths > 0]
    rows, order = send(torch.cat([rows, order]), input.device).split([len(rows), len(order)])

    data = input.flatten(0, -2).index_select(0, rows)
    given = [each.index_select(1, order) for each in state]
    data, *final = _run(x.cell, data, running.sum(1), given, directions)
    output = data.new_zeros(tokens.rows, data.shape[1]).index_copy_(0, rows, data)
    final = [first.index_copy(1, order, last) for first, last in zip(state, final, strict=True)]
    return output.view(*input.shape[:-1], -1), *final


def _padded(
    cell: Cell,
    input: Tensor,
    spans: Spans,
    state: list[Tensor],
    directions: list[_Direction],
    realign: bool,
) -> Sequence[Tensor]:
    """An LSTM keeps only its c over padding, so a reverse pass from a given h has to `realign`."""
    tokens = Padded(spans, input.device, bounded=True)
    real = tokens.real()[..., None]  # [B, L, 1]
    lengths, step = real.sum(1, keepdim=True), torch.arange(tokens.width, device=input.device)
    flag = torch.nn.functional.pad((~real).to(input.dtype), (0, _EXTRA_FEATURES - 1))
    input = torch.cat([tokens.pad(input).where(real, 0), flag], -1)

    hidden = state[-1].shape[-1]
    columns = input.new_zeros(len(directions[0].weight_hh), _EXTRA_FEATURES)
    for gate, sign in zip(columns.split(hidden), cell.holding, strict=True):
        gate[:, 0].fill_(sign * _SATURATING)
    directions = [d._replace(weight_ih=torch.cat([d.weight_ih, columns], 1)) for d in directions]

    output, _, *cells = _run(cell, input, None, state, directions)
    outputs = list(output.chunk(len(directions), -1))
    if realign and cells and len(directions) == 2:
        # The reverse direction runs again, on sentences that are moved to the end of their rows.
        late = input.take_along_dim((step[:, None] + lengths) % tokens.width, 1)
        output, _, c_n = _run(cell, late, None, state, directions)
        back = (step[:, None] - lengths) % tokens.width
        outputs[1] = output.chunk(2, -1)[1].take_along_dim(back, 1)
        cells = [torch.stack([cells[0][0], c_n[1]])]

    ends = [outputs[0].take_along_dim((lengths - 1).clamp(min=0), 1), *outputs[1:]]
    h_n = torch.stack([end[:, 0] for end in ends]).where(real[:, 0], state[0])
    return tokens.unpad(torch.cat(outputs, -1).where(real, 0)), h_n, *cells


def _run(
    cell: Cell,
    input: Tensor,
    batch_sizes: Tensor | None,
    state: list[Tensor],
    directions: list[_Direction],
    time_major: bool = False,
) -> Sequence[Tensor]:
    """The input is `[B, L, I]`, `[L, B, I]`, or packed as `batch_sizes` says."""
    weights, state = _in_one_buffer(directions), [tensor.contiguous() for tensor in state]
    training = torch.is_grad_enabled() and any(t.requires_grad for t in (input, *state, *weights))
    # The state, the weights, whether there are biases, the layers, the dropout, and the mode.
    arguments = as_state(state), weights, True, 1, 0.0, training
    with _PRECISION:
        if batch_sizes is None:
            results = cell.stock_layer(input, *arguments, len(directions) == 2, not time_major)
        else:
            results = cell.stock_layer(input, batch_sizes, *arguments, len(directions) == 2)
    if node := results[0].grad_fn:  # cuDNN reads the setting again in backward
        _PRECISION.surround(node)
    return results


def _directions(x: Inputs) -> list[_Direction]:
    """Absent biases become zeros. Input that is already projected gets the identity."""
    directions, width = [], len(x.weight_hh)
    for index, suffix in enumerate(("", "_reverse")[: x.directions()]):
        ih, hh, *biases = (getattr(x, name + suffix) for name in _Direction._fields[:4])
        if ih is None:
            ih = torch.eye(x.input.shape[-1], dtype=hh.dtype, device=hh.device).split(width)[index]
        bias_ih, bias_hh = (hh.new_zeros(width) if bias is None else bias for bias in biases)
        hr = None if x.weight_hr is None else x.weight_hr[index]
        directions.append(_Direction(ih, hh, bias_ih, bias_hh, hr))
    return directions


def _in_one_buffer(directions: list[_Direction]) -> list[Tensor]:
    """Copies in cuDNN's layout, matrices before biases. PyTorch warns if it has to make them."""
    weights = [weight for direction in directions for weight in direction if weight is not None]
    order = sorted(range(len(weights)), key=lambda index: -weights[index].dim())
    buffer = torch.cat([weights[index].flatten() for index in order])
    parts = dict(zip(order, buffer.split([weights[i].numel() for i in order]), strict=True))
    return [parts[index].view(weight.shape) for index, weight in enumerate(weights)]


class _MatmulPrecision(contextlib.AbstractContextManager[None]):
    """While any thread is inside, cuDNN's recurrences use TF32 only if matrix products do.

    A switch without a value of its own reads as its parent, and writing that back would detach it
    for good. So the parents are turned off first: a switch that is still on then has its own value.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may call `__exit__` at any point
        self._inside, self._undo = 0, contextlib.ExitStack()
        self._switches: Any = torch.backends, torch.backends.cudnn, torch.backends.cudnn.rnn

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            for switch in self._switches if internals.matmul_precision() != "tf32" else ():
                if self._switches[-1].fp32_precision == "tf32" and switch.fp32_precision != "ieee":
                    self._undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                    switch.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()

    def surround(self, node: torch.autograd.graph.Node) -> None:
        """Puts the backward of `node` inside. If that raises, it leaves once the graph is freed."""
        entered = contextlib.ExitStack()

        def enter(_: object) -> None:
            entered.enter_context(self)

        node.register_prehook(enter)
        node.register_hook(lambda *_: entered.close())
        weakref.finalize(enter, entered.close)


_PRECISION = _MatmulPrecision()


class _FullAutograd(torch.autograd.Function):
    """Passes cuDNN's results on. Double and batched backward, which it lacks, use the reference."""

    @staticmethod
    def forward(ctx: Any, op: Definition[Any], x: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.op, ctx.scalars = op, x[op.tensors :]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*x[: op.tensors])
        return tuple(result.detach() for result in tensors[: op.results])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        op = ctx.op
        names = op.inputs._fields[: op.differentiable]
        batched = internals.transforming() or any(map(memory.is_opaque, grads))
        if not (torch.is_grad_enabled() or batched):
            return None, None, *grads, *[None] * len(names)
        x = op.inputs(*ctx.saved_tensors, *ctx.scalars)
        wanted = list(itertools.compress(names, ctx.needs_input_grad[2 + op.results :]))
        found = op.run_backward(op.reference_plan, x, (), grads, wanted)
        return None, None, *[None] * op.results, *map(found.get, names)
