"""From the call of a module to ops: checks, layouts, and one layer after another."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Proxy
from torch.nn.utils.rnn import PackedSequence

from absa_kernels import backends
from absa_kernels.backends.internals import any_autocast, transforming
from absa_kernels.core import memory
from absa_kernels.core.precision import autocast, widen
from absa_kernels.core.tracing import is_observed
from absa_kernels.layout.checks import Lengths, as_size, expect, expect_floats, sentence_lengths
from absa_kernels.layout.errors import ArgumentValueError
from absa_kernels.layout.spans import Spans, locate, place_lengths
from absa_kernels.ops.recurrent import base
from absa_kernels.ops.recurrent.functional import check_state
from absa_kernels.ops.recurrent.inputs import Inputs
from absa_kernels.ops.recurrent.op import gru_op, lstm_op

Optional = Tensor | None

_NATIVE = None, "", "auto", "native"  # the choices of back end that let packed weights run


def call_layers(
    module: Any,
    input: Any,
    hx: Any,
    lengths: Lengths | None,
    max_length: int | None,
    resets: Optional,
) -> tuple[Any, Any]:
    """`LSTM.forward` and `GRU.forward`."""
    plain = lengths is None and resets is None and max_length is None
    if is_observed():
        if plain and base.wants_stock():
            return module._stock.forward(module, input, hx)
    elif plain and (results := _repeat(module, input, hx)):
        return results
    if isinstance(input, Proxy):
        keywords = {"lengths": lengths, "max_length": max_length, "resets": resets}
        return base.call_in_fx(module, (input, hx), keywords)
    if isinstance(input, PackedSequence):
        if lengths is not None:
            raise ArgumentValueError(
                "lengths cannot be given with a PackedSequence, which has its own"
            )
        return _call_packed(module, input, hx, resets)

    batched = "[B, L, I]" if module.batch_first else "[L, B, I]"
    _check_input(module, "input", input, {3: batched, 2: "[N, I]"})
    return _call_tensor(module, input, hx, lengths, as_size("max_length", max_length), resets)


def call_cell(module: Any, input: Any, hx: Any) -> Any:
    """`LSTMCell.forward` and `GRUCell.forward`."""
    if is_observed():
        if base.wants_stock():
            return module._stock.forward(module, input, hx)
    elif results := _repeat(module, input, hx):
        return results[1]
    if isinstance(input, Proxy):
        return base.call_in_fx(module, (input, hx), {})

    _check_input(module, "input", input, {2: "[B, I]", 1: "[I]"})
    shape = *input.shape[:-1], module.hidden_size
    if module._frozen:
        tokens = Spans.of((input.shape[0] if input.dim() == 2 else 1, 1), None)
        if results := _call_frozen(module, input, hx, (shape, shape), tokens, False, None):
            return results[1]
    input = autocast(input)
    h0, c0 = _check_state(module, hx, shape, shape, input)
    ih, hh, bias_ih, bias_hh, _ = directions_of(module)[0]
    if unbatched := input.dim() == 1:
        input, h0, c0 = (t if t is None else t[None] for t in (input, h0, c0))
    x = Inputs(input, hh, None, ih, bias_ih, bias_hh, None, None, None, None, h0, c0)
    state = _run(module, x)[1:]
    return _as_state([each[0] for each in state] if unbatched else state)


def directions_of(module: Any) -> list[list[Any]]:
    """`weight_ih`, `weight_hh`, `bias_ih`, `bias_hh` and `weight_hr` of each layer and direction.

    They are read anew in every call, so that replacing one takes effect. An absent one is None.
    """
    own = module._parameters
    if isinstance(module, nn.RNNCellBase):
        names, bias, each = ("weight_ih", "weight_hh", "bias_ih", "bias_hh"), True, 4
    else:
        names, bias, each = module._flat_weights_names, module.bias, len(module._all_weights[0])
    if module._subclass and isinstance(module, nn.RNNBase):  # it may have edited this list
        module._update_flat_weights()
        flat = module._flat_weights
    else:  # Module.__getattr__ is slow, and needed only for a weight that is computed
        flat = [own[name] if name in own else getattr(module, name) for name in names]
    directions = [flat[first : first + each] for first in range(0, len(flat), each)]
    for weights in directions:
        if not bias:
            weights[2:2] = None, None
        if len(weights) == 4:
            weights.append(None)
    return directions


def pack(module: Any) -> Any:
    """A frozen module's packed weights, or None if the CPU kernels cannot run it."""
    from absa_kernels.backends import native
    from absa_kernels.ops.recurrent import frozen

    if module._packed is not None and module._packed.isa == native.isa():
        return module._packed
    weights = directions_of(module)
    first = weights[0][0]
    if not (first.is_cpu and native.isa()) or first.dtype == torch.float64:
        return None
    if any(memory.is_opaque(w) for own in weights for w in own if w is not None):
        return None
    layers, hidden = getattr(module, "num_layers", 1), module.hidden_size
    gates, projection = 4 if _is_lstm(module) else 3, getattr(module, "proj_size", 0)
    directions, out = len(weights) // layers, projection or hidden
    for index, own in enumerate(weights):
        width = module.input_size if index < directions else directions * out
        rows = gates * hidden
        shapes = (rows, width), (rows, out), (rows,), (rows,), (out, hidden)
        for name, weight, shape in zip(frozen.Weights._fields, own, shapes, strict=True):
            expect(name, weight, shape, first)
        own[:] = map(memory.materialised, frozen.Weights._fields, own)
    sizes = gates, directions, hidden, projection, module.input_size, layers
    packed = frozen.Packed(frozen.Stack(*sizes, frozen.PRECISIONS.index(module._frozen)), weights)
    vars(module)["_packed"] = packed
    return packed


def _repeat(module: Any, input: Any, hx: Any) -> Any:
    """A frozen module's shortest route: its results if it has seen such a call, or else None."""
    packed = module._packed
    if (
        packed is None
        or module.training
        or (backends.forced() or backends.default()) not in _NATIVE
    ):
        return None
    return packed.repeat(input, hx)


def _call_packed(module: Any, packed: PackedSequence, hx: Any, resets: Optional) -> tuple[Any, Any]:
    data, batch_sizes, order, inverse = packed
    _check_input(module, "input.data", data, {2: "[N, I]"})
    expect("resets", resets, data.shape[:1], data, torch.bool)
    sentences = int(batch_sizes[0])
    if hx is not None and order is not None:
        state = _check_state(module, hx, *_state_shapes(module, (sentences,)), autocast(data))
        hx = _as_state([each.index_select(1, order) for each in state if each is not None])

    # Packed rows run step after step, and ragged rows sentence after sentence.
    lengths = (torch.arange(sentences, device="cpu")[:, None] < batch_sizes).sum(1)
    sentence, step = locate(lengths, data.shape[0])
    source = ((batch_sizes.cumsum(0) - batch_sizes)[step] + sentence).to(data.device)
    resets = None if resets is None else resets.index_select(0, source)
    output, state = _call_tensor(module, data.index_select(0, source), hx, lengths, None, resets)
    output = torch.empty_like(output).index_copy_(0, source, output)

    if inverse is not None:
        states = state if _is_lstm(module) else (state,)
        state = _as_state([each.index_select(1, inverse) for each in states])
    return PackedSequence(output, batch_sizes, order, inverse), state


def _call_tensor(
    module: Any, input: Tensor, hx: Any, lengths: Any, max_length: int | None, resets: Optional
) -> tuple[Tensor, Any]:
    unbatched = input.dim() == 2 and lengths is None
    time_major = input.dim() == 3 and not module.batch_first
    tokens: Any = input.shape[:-1]
    expect("resets", resets, tokens, input, torch.bool)
    tokens = (1, tokens[0]) if unbatched else (tokens[1], tokens[0]) if time_major else tokens
    lengths = sentence_lengths("input", tokens, lengths)
    batch = () if unbatched else (tokens[0] if lengths is None else lengths.shape[0],)
    shapes = _state_shapes(module, batch)
    if module._frozen:
        spans = Spans.of(tokens, lengths, max_length)
        if results := _call_frozen(
            module, input, hx, shapes, spans, time_major, resets, max_length
        ):
            return results

    input = autocast(input)
    h0, c0 = _check_state(module, hx, *shapes, input)
    if unbatched:
        h0, c0 = (state if state is None else state[:, None] for state in (h0, c0))
        resets = None if resets is None else resets[None]
        output, *state = _stack(module, input[None], h0, c0, None, resets, False, max_length)
        return output[0], _as_state([each[:, 0] for each in state])
    if time_major and not input.is_cpu:  # transposed once for all layers
        resets = None if resets is None else resets.T
        turned = input.transpose(0, 1)
        output, *state = _stack(module, turned, h0, c0, lengths, resets, False, max_length)
        return output.transpose(0, 1).contiguous(), _as_state(state)
    output, *state = _stack(module, input, h0, c0, lengths, resets, time_major, max_length)
    return output, _as_state(state)


def _stack(module: Any, input: Tensor, h0: Optional, c0: Optional, *layout: Any) -> Any:
    """The output and the final states. `layout` is the rest of `Inputs`."""
    weights, layers, finals = directions_of(module), module.num_layers, []
    directions = len(weights) // layers
    for layer in range(layers):
        ih, hh, bias_ih, bias_hh, hr = weights[layer * directions]
        if directions == 1:
            hr, reverse = hr if hr is None else hr[None], (None, None, None, None)
        else:
            ih_reverse, hh_reverse, *biases, hr_reverse = weights[2 * layer + 1]
            hr = hr if hr is None else torch.stack([hr, hr_reverse])
            reverse = ih_reverse, *biases, hh_reverse
        if layers == 1:
            return _run(
                module, Inputs(input, hh, hr, ih, bias_ih, bias_hh, *reverse, h0, c0, *layout)
            )
        if layer and module.dropout:
            input = nn.functional.dropout(input, module.dropout, module.training)
        own = slice(layer * directions, (layer + 1) * directions)
        h, c = None if h0 is None else h0[own], None if c0 is None else c0[own]
        input, *final = _run(
            module, Inputs(input, hh, hr, ih, bias_ih, bias_hh, *reverse, h, c, *layout)
        )
        finals.append(final)
    return input, *[torch.cat(states) for states in zip(*finals, strict=True)]


def _run(module: Any, x: Any) -> Any:
    op = lstm_op if _is_lstm(module) else gru_op
    if any_autocast():
        x = x._make([*map(autocast, x[: op.differentiable]), *x[op.differentiable :]])
    if not module._frozen:
        return op(x)
    with torch.no_grad():
        return op(x)


def _call_frozen(
    module: Any,
    input: Tensor,
    hx: Any,
    shapes: tuple[tuple[int, ...], tuple[int, ...]],
    tokens: Spans,
    time_major: bool,
    resets: Optional,
    max_length: int | None = None,
) -> Any:
    """The results from the packed weights, or None if the call has to use the module's own."""
    if module.training and (torch.is_grad_enabled() or getattr(module, "dropout", 0)):
        raise RuntimeError(
            f"this {module._stock.__name__} is frozen, and cannot be trained: call eval() to run "
            "it, or absa_kernels.revert(model) to thaw it"
        )
    if is_observed() or transforming() or (backends.forced() or backends.default()) not in _NATIVE:
        return None
    if not input.is_cpu or (packed := pack(module)) is None:
        return None
    from absa_kernels.ops.recurrent import frozen

    weight = directions_of(module)[0][0]
    expect("input", autocast(input), input.shape, input, autocast(weight[:0]).dtype)
    h0, c0 = _check_state(module, hx, *shapes, autocast(input), cast=False)
    given = {"input": input, "h0": h0, "c0": c0, "lengths": tokens.lengths, "resets": resets}
    tensors = [memory.materialised(name, tensor) for name, tensor in given.items()]
    if any(map(memory.is_opaque, tensors)):
        return None
    floats, (lengths, resets) = list(map(widen, tensors[:3])), tensors[3:]
    extent = (tokens.rows,) if tokens.stride is None else (tokens.sentences, tokens.stride)
    lengths, _ = place_lengths("lengths", lengths, extent, input, max_length)
    lengths, resets = (t if t is None else t.contiguous() for t in (lengths, resets))

    output = *input.shape[:-1], packed.stack.directions * shapes[0][-1]
    layout = frozen.Layout(tokens.extents(), time_major)
    call = frozen.Call(layout, output, shapes[0], shapes[1] if _is_lstm(module) else None)
    with torch.no_grad():
        output, state = packed.run(call, *floats, lengths, resets)
    if input.dtype != torch.float32:
        states = state if _is_lstm(module) else (state,)
        return output.to(input.dtype), _as_state([each.to(input.dtype) for each in states])
    if lengths is None and weight.dtype == torch.float32:
        packed.remember(call, *floats)
    return output, state


def _is_lstm(module: Any) -> bool:
    return module._stock is nn.LSTM or module._stock is nn.LSTMCell


def _as_state(states: Any) -> Any:
    """`(h, c)`, or a GRU's lone h."""
    return tuple(states) if len(states) == 2 else states[0]


def _state_shapes(module: Any, batch: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    rows = module.num_layers * (1 + module.bidirectional), *batch
    return (*rows, module.proj_size or module.hidden_size), (*rows, module.hidden_size)


def _check_input(module: Any, name: str, input: Tensor, ranks: dict[int, str]) -> None:
    expect_floats(name, input, ranks)
    if input.shape[-1] != module.input_size:
        raise ArgumentValueError(
            f"input has {input.shape[-1]} features, but input_size is {module.input_size}"
        )


def _check_state(
    module: Any,
    hx: Any,
    h_shape: tuple[int, ...],
    c_shape: tuple[int, ...],
    like: Tensor,
    cast: bool = True,
) -> tuple[Optional, Optional]:
    """h0 and c0, as autocast would hand them on unless `cast` is False."""
    if hx is None:
        return None, None
    if _is_lstm(module):
        state = check_state(hx, h_shape, c_shape, like)
        return state if cast else tuple(hx)
    h0 = autocast(hx)
    expect("hx", h0, h_shape, like)
    return h0 if cast else hx, None
