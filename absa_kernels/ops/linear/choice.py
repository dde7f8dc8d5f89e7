"""Which float32 products of a converted layer are faster on the kernels than on PyTorch's BLAS.

These are rules and not timings, so that the same call gives the same bits in every run.
`benchmarks/test_dense.py` measures them.
"""

import functools

import torch

from absa_kernels.backends import native

LEAST_WORK = 1 << 21  # multiply-adds; below this the call costs more than the product can gain


def is_faster(rows: int, width: int, columns: int, training: bool) -> bool:
    if not blas_is_untuned() or rows < 4 or min(width, columns) < 32:
        return False
    return rows * width * columns >= LEAST_WORK << (2 if training else 0)


def packed_is_faster(rows: int, weights: int) -> bool:
    """BLAS packs the weights in every call, which only many rows make up for."""
    return rows * weights >= LEAST_WORK // 8 and (blas_is_untuned() or 2 <= rows <= 64)


def blas_is_untuned() -> bool:
    """Whether it is Intel's MKL on an AMD processor, where it keeps to its generic kernels."""
    return _is_mkl_on_amd() and native.isa() in ("avx2", "avx512")


@functools.cache
def _is_mkl_on_amd() -> bool:
    features = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.backends.mkl.is_available() and bool(features.get("sse4a"))  # which only AMD has
