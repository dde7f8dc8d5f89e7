"""PyTorch's operators in terms of simpler ones, by their names in `aten`.

A rule has the operator's own derivative too: at a kink, and where a naive form would overflow.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, where

from absa_kernels.backends import internals
from absa_kernels.core.probe import isolated
from absa_kernels.ops.scan.refusal import Unfusable

Dims = list[int] | None

_MOST_WINDOWS = 1 << 14  # values in all of a sequence's windows of a convolution


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    # PyTorch has changed its mind about the slope at a bound.
    for bound, beyond, onto in (min, torch.lt, torch.le), (max, torch.gt, torch.ge):
        if isinstance(bound, Tensor):
            x = where(beyond(x, bound) | (bound != bound), bound, x)
        elif bound is not None:
            x = where((beyond if SLOPE_AT_BOUND else onto)(x, bound), bound, x)
    return x


def _slope_at_bound() -> bool:
    x = torch.zeros((), device="cpu", requires_grad=True)
    return bool(torch.autograd.grad(x.clamp(min=0), x)[0])


SLOPE_AT_BOUND = isolated(_slope_at_bound)  # since the first import may be inside a trace


def _hardtanh(x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return where(x <= low, low, where(x >= high, high, x))


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return where(x > 0, x * scale, (where(x > 0, 0, x) * input_scale).expm1() * (alpha * scale))


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    linear = (scaled := x * beta) > threshold
    return where(linear, x, where(linear, 0, scaled).exp().log1p() / beta)


def _log_sigmoid(x: Tensor) -> Tensor:
    low = where(x < 0, x, 0)
    return low - where(x < 0, x, -x).exp().log1p()


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * torch.sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))
    return x * ((x * math.sqrt(0.5)).erf() * 0.5 + 0.5)


def _power(x: Any, exponent: Any) -> Any:
    if not isinstance(x, Tensor):
        return (exponent * math.log(x)).exp() if x > 0 else NotImplemented
    if isinstance(exponent, Tensor) or exponent not in (1, 2, 3, 4, 0.5, -0.5, -1, -2):
        return NotImplemented
    if exponent < 0:
        return 1 / _power(x, -exponent)
    return x.sqrt() if exponent == 0.5 else math.prod([x] * (int(exponent) - 1), start=x.clone())


def _root(x: Tensor) -> Tensor:
    """The square root, with a slope of 0 at 0."""
    return where(x == 0, 0, where(x == 0, 1, x).sqrt())


def _count(x: Tensor, dim: Dims) -> int:
    return math.prod(x.shape[d] for d in dim) if dim else x.numel()


def _mean(x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return x.sum(dim, keepdim) / _count(x, dim)


def _variance(x: Tensor, dim: Dims = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    centred, lost = x - _mean(x, dim, True), 1 if correction is None else correction
    return (centred * centred).sum(dim, keepdim) / max(_count(x, dim) - lost, 0)


def _norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, **_: Any) -> Any:
    if ord == 2:
        return _root((x * x).sum(dim, keepdim))
    if ord == math.inf:
        return x.abs().amax(dim or (), keepdim)
    return x.abs().sum(dim, keepdim) if ord == 1 else NotImplemented


def _chosen(x: Tensor, choose: Any, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    index = choose(x, dim, True)
    values = x.gather(dim, index)
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


def _remainder(a: Tensor, b: Any) -> Tensor:
    rest = a.fmod(b)
    return where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _diagonal_matrix(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    if (offset, dim1, dim2) != (0, -2, -1):
        return NotImplemented
    return where(torch.eye(x.shape[-1], dtype=torch.bool, device=x.device), x[..., None], 0)


def _logsumexp(x: Tensor, dim: list[int], keepdim: bool = False) -> Tensor:
    shift = x.detach().amax(dim, True)
    shift = where(shift.abs() == math.inf, 0, shift)
    result = (x - shift).exp().sum(dim, True).log() + shift
    return result if keepdim else result.squeeze(tuple(dim))


def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    x = x - x.detach().amax(dim, True)
    return x - x.exp().sum(dim, True).log()


def _safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    empty = x.detach().amax(dim, True) == -math.inf
    return where(empty, 0, where(empty, 0, x).softmax(dim))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int = 0) -> Tensor:
    shape = (..., *[None] * trailing)
    x = x if weight is None else x * (weight[shape] if trailing else weight)
    return x if bias is None else x + (bias[shape] if trailing else bias)


def _layer_norm(x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    if weight is None and bias is None:
        return NotImplemented
    return _affine(torch.layer_norm(x, shape, eps=eps), weight, bias), None, None


def _group_norm(x: Tensor, weight: Any, bias: Any, batch: int, *rest: Any) -> Any:
    groups = x.reshape(batch, rest[2], -1)
    normal = torch.layer_norm(groups, groups.shape[2:], eps=rest[3]).reshape(x.shape)
    return _affine(normal, weight, bias, x.dim() - 2), None, None


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    training, _, eps = rest
    if training:
        raise Unfusable("batch normalisation mixes the sequences of a batch while it trains")
    scale, trailing = (variance + eps).rsqrt(), x.dim() - 2
    return _affine(_affine(x, scale, -mean * scale, trailing), weight, bias, trailing), None, None


def _rms_norm(x: Tensor, shape: Sequence[int], weight: Any, eps: float | None) -> Any:
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    return _affine(
        x * (_mean(x * x, [*range(-len(shape), 0)], True) + eps).rsqrt(), weight, None
    ), None


def _lstm_gates(x: Tensor, h: Tensor, c: Tensor, x_bias: Any = None, h_bias: Any = None) -> Any:
    i, f, g, o = (_affine(x, None, x_bias) + _affine(h, None, h_bias)).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c, None


def _lstm_layer(x: Tensor, *rest: Any) -> Any:
    """`nn.LSTM` on the one token that a decoder gives it."""
    x_weight, h_weight, x_bias, h_bias, h, c, *options = rest
    if len(x) != 1:
        return NotImplemented
    biases = (x_bias, h_bias) if options[5] else ()
    h, c, _ = _lstm_gates(x[0] @ x_weight.T, h @ h_weight.T, c, *biases)
    return h[None], h, c, None


def _put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Any:
    """`x[mask] = value`."""
    mask = indices[0]
    if accumulate or values.dim() or len(indices) > 1 or mask.dtype != torch.bool:
        return NotImplemented
    return where(mask[(..., *[None] * (x.dim() - mask.dim()))], values, x)


def _gru_gates(x: Tensor, h: Tensor, old: Tensor, x_bias: Any = None, h_bias: Any = None) -> Any:
    xs, hs = _affine(x, None, x_bias).chunk(3, 1), _affine(h, None, h_bias).chunk(3, 1)
    new = (xs[2] + (xs[0] + hs[0]).sigmoid() * hs[2]).tanh()
    return new + (xs[1] + hs[1]).sigmoid() * (old - new), None


def _attention(q: Tensor, k: Tensor, v: Tensor, *options: Any, **named: Any) -> Any:
    if any(options):  # dropout, or a causal mask
        return NotImplemented
    scale, mask = named.get("scale"), named.get("attn_mask")
    logits = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    return _safe_softmax(logits if mask is None else logits + mask, -1) @ v, None


def _add_product(c: Tensor, product: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return _scaled(product, alpha) + _scaled(c, beta) if beta else _scaled(product, alpha)


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _trunc(x: Tensor) -> Tensor:
    return x.sign() * x.abs().floor()


def _divide(a: Tensor, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode:
        raise Unfusable("there is no primitive for a division that rounds")
    return NotImplemented


def _pad(x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    for i, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        dim, cut = x.dim() - 1 - i, max(-before, 0)
        x = x.narrow(dim, cut, x.shape[dim] - cut - max(-after, 0))
        shapes = [(*x.shape[:dim], max(n, 0), *x.shape[dim + 1 :]) for n in (before, after)]
        x = torch.cat([x.new_full(shapes[0], value), x, x.new_full(shapes[1], value)], dim)
    return x


def _cumprod(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """By doubling, and not by logarithms, so that zeros and signs need no care."""
    x, reach = x.movedim(dim, -1).clone(), 1
    while reach < x.shape[-1]:
        x, reach = x * _pad(x, [reach, -reach], 1), 2 * reach
    return x.movedim(-1, dim)


def _product(x: Tensor, dim: int, keepdim: bool = False, dtype: Any = None) -> Tensor:
    last = _cumprod(x, dim).narrow(dim, -1, 1)
    return last if keepdim else last.squeeze(dim)


def _triangle(x: Tensor, part: Callable[..., Tensor], diagonal: int) -> Tensor:
    return where(part(torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device), diagonal), x, 0)


def _finite(x: Tensor, nan: Any = None, high: Any = None, low: Any = None) -> Tensor:
    largest = torch.finfo(x.dtype).max
    x = where(x == math.inf, largest if high is None else high, where(x != x, nan or 0, x))
    return where(x == -math.inf, -largest if low is None else low, x)


def _bilinear(a: Tensor, weight: Tensor, b: Tensor, *dims: Any) -> Any:
    if list(dims[:4]) != [[1, 3], [0], [1, 2], [2, 3]]:  # as `bilinear` calls it
        return NotImplemented
    return ((b @ weight.flatten(0, 1).T).unflatten(1, weight.shape[:2]) * a[:, None]).sum(2)


def _convolution(x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Any:
    """A product with the windows, if there are few enough for that to beat PyTorch's own."""
    strides, paddings, dilations, transposed, _, groups = options
    if transposed or groups not in (1, len(weight)):
        raise Unfusable("its convolution is transposed, or has groups of several outputs")
    if x[0].numel() * weight[0, 0].numel() > _MOST_WINDOWS:
        raise Unfusable("its convolution is so large that a loop is faster")
    dims = range(2, x.dim())
    x = _pad(x, [paddings[(d - 2) % len(paddings)] for d in reversed(dims) for _ in range(2)])
    for d in dims:
        stride, dilation = (each[(d - 2) % len(each)] for each in (strides, dilations))
        x = x.unfold(d, dilation * (weight.shape[d] - 1) + 1, stride)[..., ::dilation]
    if groups > 1:  # each output has channels of its own
        x = x.unflatten(1, (groups, -1)).movedim(2, x.dim() - len(dims)).flatten(-1 - len(dims))
        taps = weight.flatten(1)[(slice(None), *[None] * len(dims))]
        return _affine((x * taps).sum(-1), None, bias, len(dims))
    windows = x.movedim(1, dims[-1]).flatten(dims[-1])
    return torch.nn.functional.linear(windows, weight.flatten(1), bias).movedim(-1, 1)


# A rule that returns NotImplemented leaves the operator to the tracer. A result of None is one that
# only PyTorch's backward needs, such as a norm's mean.
RULES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a + b * alpha,
    "sub": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a - b * alpha,
    "rsub": lambda a, b, alpha=1: a * -alpha + b,
    "div": _divide,
    "neg": lambda x: x * -1,
    "reciprocal": lambda x: torch.ones_like(x) / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "pow": _power,
    "addcmul": lambda x, a, b, value=1: x + _scaled(a * b, value),
    "addcdiv": lambda x, a, b, value=1: x + _scaled(a / b, value),
    "mse_loss": lambda a, b, reduction=1: NotImplemented if reduction else (a - b) ** 2,
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "remainder": _remainder,
    "ceil": lambda x: -(-x).floor(),
    "trunc": _trunc,
    "frac": lambda x: x - _trunc(x),
    "sgn": lambda x: x.sign(),
    "exp2": lambda x: (x * math.log(2)).exp(),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "tan": lambda x: x.sin() / x.cos(),
    "sinh": lambda x: (x.expm1() - (-x).expm1()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "logaddexp": lambda a, b: _logsumexp(torch.stack(torch.broadcast_tensors(a, b), -1), [-1]),
    "nan_to_num": _finite,
    "atanh": lambda x: (x.log1p() - (-x).log1p()) / 2,
    "logit": lambda x, eps=None: x.log() - (-x).log1p() if eps is None else NotImplemented,
    # Truth values
    "ne": lambda a, b: ~(a == b),
    "isnan": lambda x: x != x,
    "isinf": lambda x: x.abs() == math.inf,
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: a.bool() * b.bool(),
    "logical_or": lambda a, b: torch.maximum(a.bool(), b.bool()),
    "logical_xor": lambda a, b: a.bool() != b.bool(),
    "bitwise_not": lambda x: x == 0,
    "bitwise_and": torch.logical_and,
    "bitwise_or": torch.logical_or,
    "bitwise_xor": torch.logical_xor,
    "any": lambda x, dim=(), keepdim=False: x.bool().amax(dim, keepdim),
    "all": lambda x, dim=(), keepdim=False: ~(x == 0).amax(dim, keepdim),
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "index_put": _put,
    # Activations
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "relu": lambda x: where(x <= 0, 0, x),
    "threshold": lambda x, threshold, value: where(x <= threshold, value, x),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "_prelu_kernel": lambda x, slope: where(x > 0, x, x * slope),
    "hardtanh": _hardtanh,
    "hardsigmoid": lambda x: _hardtanh(x, -3, 3) / 6 + 0.5,
    "hardswish": lambda x: x * (_hardtanh(x, -3, 3) / 6 + 0.5),
    "softshrink": lambda x, gap=0.5: where(x.abs() <= gap, 0, x - x.sign() * gap),
    "hardshrink": lambda x, gap=0.5: where(x.abs() <= gap, 0, x),
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "softplus": _softplus,
    "log_sigmoid_forward": lambda x: (_log_sigmoid(x), None),
    "silu": lambda x: x * x.sigmoid(),
    "mish": lambda x: x * _softplus(x).tanh(),
    "gelu": _gelu,
    "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
    # Along a row
    "mean": _mean,
    "var": _variance,
    "std": lambda *given, **named: _root(_variance(*given, **named)),
    "var_mean": lambda x, dim=None, correction=None, keepdim=False: (
        _variance(x, dim, correction, keepdim),
        _mean(x, dim, keepdim),
    ),
    "std_mean": lambda x, dim=None, correction=None, keepdim=False: (
        _root(_variance(x, dim, correction, keepdim)),
        _mean(x, dim, keepdim),
    ),
    "linalg_vector_norm": _norm,
    "amin": lambda x, dim=(), keepdim=False: -(-x).amax(dim, keepdim),
    "max": lambda x, *rest: _chosen(x, torch.argmax, *rest) if rest else x.amax(),
    "min": lambda x, *rest: _chosen(x, torch.argmin, *rest) if rest else x.amin(),
    "argmin": lambda x, *rest: (-x).argmax(*rest),
    "diag_embed": _diagonal_matrix,
    "cumprod": _cumprod,
    "prod": _product,
    "tril": lambda x, diagonal=0: _triangle(x, torch.tril, diagonal),
    "triu": lambda x, diagonal=0: _triangle(x, torch.triu, diagonal),
    "logsumexp": _logsumexp,
    "_log_softmax": _log_softmax,
    "_safe_softmax": _safe_softmax,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "_fused_rms_norm": _rms_norm,
    "constant_pad_nd": _pad,
    # Products
    "mv": lambda a, b: (a * b).sum(-1),
    "dot": lambda a, b: (a * b).sum(),
    "addmv": lambda c, a, b, **factors: _add_product(c, a @ b, **factors),
    "addmm": lambda c, a, b, **factors: (
        _add_product(c, a @ b, **factors) if factors or c.shape != b.shape[1:] else NotImplemented
    ),
    "_trilinear": _bilinear,
    "convolution": _convolution,
    "baddbmm": lambda c, a, b, **factors: _add_product(c, a @ b, **factors),
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "mkldnn_rnn_layer": _lstm_layer,
    "_thnn_fused_lstm_cell": _lstm_gates,
    "_thnn_fused_gru_cell": _gru_gates,
}


def _demand(valid: Tensor) -> None:
    """What PyTorch's operator would raise an error without."""
    if not internals.all_true(valid):
        raise Unfusable("a test of its values fails")


def _bernoulli(x: Tensor, p: Any = None) -> Tensor:
    p = x if p is None else p
    if isinstance(p, Tensor):
        _demand((p >= 0) & (p <= 1))
    return (torch.rand_like(x) < p).to(x.dtype)


def _normal(mean: Any, std: Any = 1, size: Any = None, **options: Any) -> Tensor:
    if size is not None:
        return torch.randn(size, **options) * std + mean
    return (torch.randn_like(mean + std) * std + mean).detach()


def _exponential(x: Tensor, rate: float = 1) -> Tensor:
    return (-torch.rand_like(x)).log1p().clamp(max=-1e-30) / -rate


def _multinomial(weights: Tensor, count: int, replacement: bool = False) -> Tensor:
    """The first of some exponential clocks to ring."""
    if count != 1:
        raise Unfusable("it draws several samples from one distribution")
    weights = weights.detach()
    _demand((weights >= 0) & (weights < math.inf) & (weights.sum(-1, True) > 0))
    return (weights / _exponential(weights)).argmax(-1, True)


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    kept = torch.rand_like(x) >= (0 if train is False else p)
    return x * kept * (1 if train is False or p == 1 else 1 / (1 - p)), kept


# Each draws once, by `rand_like` or `randn_like`. Those that end in `_` return what is written.
RANDOM: dict[str, Callable[..., Any]] = {
    "bernoulli": _bernoulli,
    "bernoulli_": lambda x, p=0.5: _bernoulli(x, p),
    "uniform_": lambda x, low=0, high=1: torch.rand_like(x) * (high - low) + low,
    "normal_": lambda x, mean=0, std=1: torch.randn_like(x) * std + mean,
    "exponential_": _exponential,
    "multinomial": _multinomial,
    "normal": _normal,
    "native_dropout": _dropout,
}
DRAWS = {"rand": "uniform", "rand_like": "uniform", "randn": "normal", "randn_like": "normal"}
