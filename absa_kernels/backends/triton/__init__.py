"""The `triton` back end. Triton is first imported when its status is asked for.

The modules in this folder hold what the kernels of all ops share, and they do import Triton. Two
rules keep the kernels free of races:

- Within a launch, no program reads or writes what another one writes.
- A program's threads share global memory only across `tl.debug_barrier()`. That holds for a store
  after a load as well: the compiler may give one element to several threads, and one of them could
  overwrite it before another has read it.
"""

import functools

import torch

from absa_kernels.backends import internals
from absa_kernels.backends.status import Broken, Status

_OLDEST = (3, 6)


@functools.cache
def status() -> Status:
    try:
        import triton
    except Exception as error:  # a broken install raises more than ImportError
        absent = isinstance(error, ModuleNotFoundError) and error.name == "triton"
        return (Status if absent else Broken)(False, False, f"Triton does not import: {error}")
    if version() < _OLDEST:
        return Status(True, False, f"it needs Triton 3.6 or later, not {triton.__version__}")
    if not interpreting() and not torch.cuda.is_available():
        return Status(True, False, "there is no GPU, and TRITON_INTERPRET=1 is not set")
    return Status(True, True)


def unsupported_reason(device: torch.device) -> str | None:
    if device.type == "cuda" or (device.type == "cpu" and interpreting()):
        return None
    return f"it runs on GPUs, and on the CPU under TRITON_INTERPRET=1, but not on {device}"


def uses_tf32(dtype: torch.dtype) -> bool:
    """Whether products are rounded to TF32, which follows PyTorch's setting for `matmul`."""
    allowed = not torch.version.hip and internals.matmul_precision() == "tf32"
    return dtype == torch.float32 and allowed


@functools.cache
def interpreting() -> bool:
    import triton

    return triton.knobs.runtime.interpret


def version() -> tuple[int, ...]:
    """Triton's major and minor version."""
    import triton

    return tuple(map(int, triton.__version__.split(".")[:2]))
