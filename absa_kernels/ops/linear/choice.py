"""Which float32 products of a converted layer are faster on the kernels than on PyTorch's BLAS.

These are rules and not timings, so that the same call gives the same bits in every run.
`benchmarks/test_dense.py` checks them. Those for AVX2 were measured on Zen 3, and those for AVX-512
on Zen 5. For other processors they rest on MKL's Intel kernels, run on Zen 3.
"""

import functools

import torch

from absa_kernels.backends import native

# In multiply-adds, the work that repays a call: at all, where PyTorch's BLAS leaves AVX-512 unused,
# and where it has all the instructions that the kernels have.
LEAST_WORK, _WITH_AVX512, _WITH_AVX2 = 1 << 19, 1 << 22, 1 << 26
_LARGE = 1 << 18  # weights. BLAS packs them in every call, which only many rows make up for


def is_small(work: int, weights: int) -> bool:
    """Whether no rule below takes it on any processor. One row is as fast on BLAS at any size."""
    return work <= weights or (work < 4 * LEAST_WORK and weights < _LARGE)


def is_faster(rows: int, width: int, columns: int, training: bool) -> bool:
    """On the weights as they lie."""
    if not blas_is_untuned() or min(width, columns) < 32:
        return False
    few = width * columns >= 2 * _LARGE and 2 <= rows <= 16
    if few and (not training or native.isa() == "avx512"):
        return True
    return rows >= 8 and repays(rows * width * columns)


def repays(work: int) -> bool:
    """Whether the kernels gain more on so many multiply-adds than their call costs."""
    return blas_is_untuned() and work >= (_WITH_AVX512 if native.isa() == "avx512" else _WITH_AVX2)


def packed_is_faster(rows: int, weights: int) -> bool:
    """On weights that were packed once."""
    if weights >= _LARGE and 2 <= rows <= 32:
        return True
    return rows >= 2 and rows * weights >= _WITH_AVX512 // 2 and blas_is_untuned()


def blas_is_untuned() -> bool:
    """Whether it is Intel's MKL on an AMD processor, where it keeps to its generic kernels."""
    return _is_mkl_on_amd() and native.isa() in ("avx2", "avx512")


@functools.cache
def _is_mkl_on_amd() -> bool:
    features: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.backends.mkl.is_available() and bool(features.get("sse4a"))  # which only AMD has
