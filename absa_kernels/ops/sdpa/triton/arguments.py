"""A call as the kernels take it: tuples, which Triton flattens into a kernel's parameters.

Fields in capitals are compiled in, and so is whether a field is None.
"""

import functools
import math
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from absa_kernels.backends.triton.launch import precision
from absa_kernels.ops.dropout.functional import LEVELS
from absa_kernels.ops.sdpa.buffers import Outputs, strides
from absa_kernels.ops.sdpa.inputs import Inputs

_LOG2_E = math.log2(math.e)
_constant = functools.lru_cache(typed=True)(tl.constexpr)  # which is slow to make

Varying = Any  # an integer from `varying`, which a kernel reads with `value_of`


def varying(n: int) -> Varying:
    """`n` as an odd, negative number, so that all its values share one binary.

    Triton compiles anew for an integer that is 1 or a multiple of 16, and within a tuple it does so
    despite `do_not_specialize`. With this, the probe's small call runs the binary of a large one.
    """
    return -2 * n - 1


@triton.jit
def value_of(n: tl.tensor) -> tl.tensor:
    return -n >> 1


class Operand(NamedTuple):
    """`[B, heads, rows, WIDTH]`."""

    data: Any
    batch_stride: Varying  # these three are in units of `UNIT` elements
    head_stride: Varying
    row_stride: Varying
    column_stride: Any
    width: Varying  # `WIDTH` again, for a loop that must not be unrolled
    UNIT: tl.constexpr  # to which every row is aligned, so that it can be loaded in vectors
    WIDTH: tl.constexpr


class Cells(NamedTuple):
    """`[B|1, heads|1, K|1, L|1]`."""

    data: Any
    batch_stride: Varying
    head_stride: Varying
    query_stride: Varying
    key_stride: Any


class Scaling(NamedTuple):
    """How a product becomes a logit, in two steps.

    A positive scale keeps the order of the products, so they serve as logits, and the scale joins
    the factor that their exponents need anyway. Any other, or one before a bias, has to come first.
    """

    early: Any  # multiplies a product
    late: Any  # multiplies a difference of logits, and gives a power of 2


class Call(NamedTuple):
    """The names are those of `Inputs` and `Outputs`."""

    query: Operand
    key: Operand
    value: Operand
    bias: Cells
    mask: Cells
    teacher_query: Operand
    teacher_key: Operand
    query_positions: Any
    key_positions: Any
    seed: Any
    lengths: Any
    query_lengths: Any
    penalties: Any
    statistics: Any

    heads: Varying
    queries: Varying
    keys: Varying
    planes: Varying  # the statistics of each query
    share: Varying  # the consecutive heads that have the same keys and values
    teacher_share: Varying
    threshold: Varying  # the least hash that dropout keeps
    scale: Any
    scaling: Scaling
    teacher_scaling: Scaling
    keep_scale: Any
    KIND: tl.constexpr
    CAUSAL: tl.constexpr
    PRECISION: tl.constexpr

    # For backward. Any of the three gradients may be None.
    d_output: Any = None  # an Operand, which is zero for a query that attends to nothing
    d_penalties: Any = None
    d_weights: Any = None  # Cells
    factors: Any = None  # [B, heads, 3, K]: see `backward`

    # The kernel's `Tiling`. Triton 3.6 loses the constants of inner tuples unless others follow.
    QUERIES: tl.constexpr = None
    KEYS: tl.constexpr = None
    COLUMNS: tl.constexpr = None
    DEPTH: tl.constexpr = None
    TRANSPOSED: tl.constexpr = None
    STAGES: tl.constexpr = None


def describe(x: Inputs, outputs: Outputs) -> Call:
    _, heads, queries, keys = x.weights_shape()
    return Call(
        query=operand(x.query),
        key=operand(x.key),
        value=operand(x.value),
        bias=cells(x.bias, keys),
        mask=cells(x.mask, keys),
        teacher_query=operand(x.teacher_query),
        teacher_key=operand(x.teacher_key),
        query_positions=x.query_positions,
        key_positions=x.key_positions,
        seed=x.seed,
        lengths=x.lengths,
        query_lengths=x.query_lengths,
        penalties=outputs.penalties,
        statistics=outputs.statistics,
        heads=varying(heads),
        queries=varying(queries),
        keys=varying(keys),
        planes=varying(x.statistics_shape()[2]),
        share=_share(x.key, heads),
        teacher_share=_share(x.teacher_key, heads),
        threshold=varying(round(x.dropout * LEVELS)),
        scale=float(x.scale),
        scaling=_scaling(x, float(x.scale)),
        teacher_scaling=_scaling(x, float(x.teacher_scale)),
        keep_scale=x.keep_scale(),
        KIND=_constant(x.kind),
        CAUSAL=_constant(x.causal),
        PRECISION=_constant(precision(x.query)),
    )


def operand(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    return Operand(tensor, *_geometry(tensor.shape, tensor.stride()))


@functools.lru_cache(256)
def _geometry(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Any, ...]:
    *outer, column = (0 if n == 1 else stride for n, stride in zip(shape, strides, strict=True))
    unit = math.gcd(16, width := shape[3], *outer)
    in_units = (varying(stride // unit) for stride in outer)
    return *in_units, column, varying(width), tl.constexpr(unit), tl.constexpr(width)


def cells(tensor: Tensor | None, keys: int) -> Any:
    if tensor is None:
        return None
    batch, head, query, key = strides(tensor)
    return Cells(tensor, varying(batch), varying(head), varying(query), key if keys > 1 else 1)


def _scaling(x: Inputs, scale: float) -> Scaling:
    if x.bias is None and 1e-30 < scale < 1e30:  # well within float32
        return Scaling(1.0, scale * _LOG2_E)
    return Scaling(scale, _LOG2_E)


def _share(key: Tensor | None, heads: int) -> Varying:
    return None if key is None else varying(heads // max(key.shape[1], 1))
