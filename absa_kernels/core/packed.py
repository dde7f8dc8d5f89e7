"""A weight matrix packed once for csrc/cpu/packed.cpp, which every frozen layer runs on.

Importing this loads the CPU kernels.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.core.plan import empty

_DEEPEST_INT8 = 2**31 // (255 * 127)  # a wider input could overflow the sums
_COARSEST_INT8 = 0.0125  # the rounding error of weights; normally distributed ones have 0.007
_COARSEST_LINEAR = 0.0085  # a transformer passes the error through dozens of products
# In int16, a row past some size is slowly multiplied in float32, for the sake of the gates. Only
# relative errors matter to a linear layer, so its rows are made this much smaller.
_LINEAR_HEADROOM = 4096

_SPREAD = 0.6180339887498949  # multiples of the golden ratio fall into step with no shape
_CANDIDATES, _ORDINARY = 1024, 8  # the values that a `Sample` may have, and begins with


class Sample(NamedTuple):
    """A few of a tensor's values, by which a kernel notices writes that PyTorch does not count."""

    memory: Tensor | None = None
    entries: Tensor | None = None
    count: int = 0  # type: ignore[assignment]
    fewest: int = 0  # of the entries, for the shortest call

    @classmethod
    def of(cls, tensor: Tensor | None, diagonal: bool = False) -> "Sample":
        """Clamping changes only the extreme values, and pruning those that are nearest to zero.

        With `diagonal`, it also has a value of every row and of every column. Without, it goes on
        with all the candidates, for calls that can afford them.
        """
        if tensor is None:
            return cls()
        matrix = torch.atleast_2d(tensor)
        at = (_fractions() * matrix.numel()).long()
        row, column = at // matrix.shape[1], at % matrix.shape[1]
        values = matrix[row, column]
        nearest = values.abs().where(values != 0, torch.inf).argmin()
        first = torch.arange(_ORDINARY, device="cpu")
        picked = torch.cat([first, torch.stack([values.argmin(), values.argmax(), nearest])])
        along = torch.arange(max(matrix.shape) if diagonal else 0, device="cpu")
        rest = slice(_ORDINARY, _ORDINARY if diagonal else matrix.numel())
        row = torch.cat([row[picked], along % matrix.shape[0], row[rest]])
        column = torch.cat([column[picked], along % matrix.shape[1], column[rest]])
        bits = matrix[row, column][:, None].view(torch.int16).long() & 0xFFFF  # [values, halves]
        offsets = (row * matrix.stride(0) + column * matrix.stride(1))[:, None]
        halves = offsets * bits.shape[1] + first[: bits.shape[1]]
        fewest = (len(picked) + len(along)) * bits.shape[1]
        return cls(tensor, halves << 16 | bits, bits.numel(), fewest)


class Packed(NamedTuple):
    """A weight `[gates · units, depth]` and its bias, in the layout of the instruction set in use.

    A copy or a pickle of this is None, so that its owner packs again wherever it then runs.
    """

    precision: int = 0
    gates: int = 0
    units: int = 0
    depth: int = 0
    panels: Tensor | None = None
    scales: Tensor | None = None
    weight: Tensor | None = None  # in float32, for int16 alone
    bias: Tensor | None = None
    weight_sample: Sample = Sample()
    bias_sample: Sample = Sample()
    stamp: Any = None
    columns: Tensor | None = None  # a linear layer's in int8: `[depth, units]`, for outlying inputs
    skips_zeros: bool = False  # whether a linear layer may: in float32, with finite weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def is_of(self, weight: Tensor | None, bias: Tensor | None) -> bool:
        """Whether it was packed from these tensors, and PyTorch has counted no write since."""
        return self.stamp == _stamp(weight, bias)

    def moved_to(self, weight: Tensor, bias: Tensor | None) -> "Packed | None":
        """The same panels for tensors with the same values, such as a hook makes in every call."""
        old = self.weight_sample.memory, self.bias_sample.memory
        if not (self.is_of(*old) and all(map(_are_alike, old, (weight, bias)))):
            return None
        samples = [
            sample._replace(memory=_detached(tensor))
            for sample, tensor in ((self.weight_sample, weight), (self.bias_sample, bias))
        ]
        return self._watching(samples[0], samples[1], _stamp(weight, bias))

    def _watching(self, weight: Sample, bias: Sample, stamp: Any) -> "Packed":
        exact = native.PRECISIONS[self.precision] == torch.int16
        return self._replace(
            weight=_floats(weight.memory) if exact else None,
            bias=_floats(bias.memory) if exact else None,
            weight_sample=weight,
            bias_sample=bias,
            stamp=stamp,
        )

    def linear(self, input: Tensor, watch: bool = False, activation: int = 0) -> Tensor:
        """With `watch`, it raises `native.Stale` if a sample of the weights has changed.

        `activation` is one of the `Nonlinearity` of csrc/cpu/nonlinearity.h.
        """
        output = empty((*input.shape[:-1], self.units), input)
        absa_packed_linear(self, input.numel() // self.depth, watch, activation, input, output)
        return output


@native.kernel("PackedSize", unused="threads stamp columns skips_zeros")
def absa_packed_size(packed: Packed, floats: Tensor) -> None: ...


@native.kernel("PackedFill", unused="threads stamp columns skips_zeros")
def absa_packed_fill(packed: Packed, equalised: Tensor, offsets: Tensor | None) -> None: ...


@native.kernel("PackedLinear", unused="stamp")
def absa_packed_linear(
    packed: Packed, rows: int, watch: bool, activation: int, input: Tensor, output: Tensor
) -> None: ...


def pack(
    weight: Tensor, bias: Tensor | None, gates: int, dtype: torch.dtype, linear: bool = False
) -> Packed:
    """Packs checked, plain tensors in `dtype`, or in a wider type if that would not do."""
    weight, bias = weight.detach(), _detached(bias)
    # These come before the values are read, so that a write which is under way shows later.
    stamp, samples = _stamp(weight, bias), [Sample.of(each, linear) for each in (weight, bias)]
    values, scales, depth = _floats(weight), None, weight.shape[1]
    if not dtype.is_floating_point:
        # Each column's root mean square, scaled so that a typical row is left with a norm of 1.
        norms = torch.linalg.vector_norm(values, dim=0, dtype=torch.float64)
        scales = (norms * (depth / len(values)) ** 0.5).clamp(min=1e-30).float()
        scales = scales / _LINEAR_HEADROOM if linear else scales
        equalised, coarsest = values / scales, _COARSEST_LINEAR if linear else _COARSEST_INT8
        if dtype == torch.int8 and not _fits_int8(equalised, coarsest):
            dtype = torch.int16
        if dtype == torch.int16 and native.isa() == "neon":  # which multiplies floats faster
            dtype = torch.float32
        else:
            values = equalised
    packed = Packed(native.PRECISIONS.index(dtype), gates, len(weight) // gates, depth)
    absa_packed_size(packed, size := values.new_zeros(1, dtype=torch.int64))
    packed = packed._replace(panels=empty((int(size),), values), scales=scales)
    absa_packed_fill(packed, values, _floats(bias))
    return packed._watching(samples[0], samples[1], stamp)


def pack_linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Packed:
    """`pack` for `Packed.linear`, which multiplies an input's outliers apart from its bytes.

    People write through `.data` to one token's row or one head's columns, so all are watched.
    """
    packed = pack(weight, bias, 1, dtype, linear=True)
    if native.PRECISIONS[packed.precision] == torch.float32:
        return packed._replace(skips_zeros=bool(weight.detach().sum().isfinite()))
    if native.PRECISIONS[packed.precision] != torch.int8:
        return packed
    return packed._replace(columns=weight.detach().bfloat16().T.contiguous())


def table(matrices: Sequence[Packed]) -> Tensor:
    """The matrices as a C++ array, which is valid for as long as they are kept."""
    describe = native.packer("Packed", unused="stamp columns skips_zeros", packed=Packed)
    return native.array(map(describe, matrices))


def _fits_int8(weight: Tensor, coarsest: float) -> bool:
    """False if outliers leave the other weights of their rows too few steps."""
    steps = weight.abs().amax(1) / 127
    error = steps.norm() * (weight.shape[1] / 12) ** 0.5
    return weight.shape[1] <= _DEEPEST_INT8 and bool(error <= coarsest * weight.norm())


def _stamp(*tensors: Tensor | None) -> list[Any]:
    return [native.isa()] + [
        t if t is None else (t.data_ptr(), internals.version(t), t.shape, t.stride(), t.dtype)
        for t in tensors
    ]


def _are_alike(old: Tensor | None, new: Tensor | None) -> bool:
    if old is None or new is None:
        return old is new
    return old.dtype == new.dtype and old.stride() == new.stride() and torch.equal(old, new)


def _detached(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.detach()


def _floats(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.float().contiguous()


@functools.cache
def _fractions() -> Tensor:
    return (torch.arange(_CANDIDATES, dtype=torch.float64, device="cpu") * _SPREAD).frac()
