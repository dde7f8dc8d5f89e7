"""Memory for what backward needs, which is kept from one call to the next.

The allocator gives large blocks back to the system, and faulting them in again took a quarter of a
training step.
"""

import collections
import ctypes
import weakref

import torch
from torch import Tensor

from absa_kernels.core.plan import empty

_LEAST, _MOST = 1 << 16, 1 << 25  # floats: in a block that is kept, and in all of them

_spare: collections.deque[Tensor] = collections.deque()  # the oldest first


def borrow(rows: int, width: int, like: Tensor) -> Tensor:
    """Uninitialised float32, whose memory comes back when its last alias has gone."""
    floats = rows * width
    if not _LEAST <= floats <= _MOST:
        return empty((rows, width), like)
    block = _taken(floats)
    lease = (ctypes.c_char * (4 * len(block))).from_address(block.data_ptr())
    weakref.finalize(lease, _give_back, block).atexit = False
    return torch.frombuffer(lease, dtype=torch.float32, count=floats).view(rows, width)


# Other threads and the garbage collector may come between any two lines, so a block changes hands
# only by the deque's own atomic methods.


def _taken(floats: int) -> Tensor:
    step = 1 << (floats.bit_length() - 3)
    size = -(-floats // step) * step  # one of four to an octave, so that other lengths fit too
    for _ in range(len(_spare)):
        if (block := _oldest()) is not None:
            if size <= len(block) < 2 * size:
                return block
            _spare.append(block)
    return torch.empty(size, dtype=torch.float32, device="cpu")


def _give_back(block: Tensor) -> None:
    _spare.append(block)
    while sum(map(len, _spare.copy())) > _MOST:
        _oldest()


def _oldest() -> Tensor | None:
    try:
        return _spare.popleft()
    except IndexError:
        return None
