"""Makes Triton's interpreter report what it would otherwise hide: races and stray accesses.

The interpreter runs one program at a time, with all its threads in step. Here every access is
stamped with an epoch, which advances at each barrier and each new program. Two accesses to an
element race if one is a store, and they are in the same epoch or in different programs.
"""

import contextlib
from unittest import mock

import numpy as np
import torch
from triton.runtime import interpreter

from tests.kernels.memory import extent
from tests.kernels.triton.shortcuts import shortcuts

NEVER = np.iinfo(np.int32).max


class KernelFault(AssertionError):
    pass


class Shadow:
    """The epochs at which each element of one argument was accessed."""

    def __init__(self, name, tensor):
        self.name, self.start, self.itemsize = name, tensor.data_ptr(), tensor.element_size()
        self.end = self.start + extent(tensor) * self.itemsize
        self.first_load, self.last_load, self.last_store = np.full(
            (3, extent(tensor)), NEVER, np.int32
        )


def _tensors(name, argument):
    """Those in an argument, which may be tuples within tuples, each with its name."""
    if isinstance(argument, torch.Tensor):
        yield name, argument
    elif isinstance(argument, tuple):
        fields = getattr(argument, "_fields", range(len(argument)))
        for field, item in zip(fields, argument, strict=True):
            yield from _tensors(f"{name}.{field}", item)


class Launch:
    def __init__(self, arguments):
        given = [found for name, x in arguments for found in _tensors(name, x)]
        tensors = {x.data_ptr(): (name, x) for name, x in sorted(given, key=lambda a: extent(a[1]))}
        self.shadows = [Shadow(*item) for item in tensors.values()]
        self.epoch = self.program_began = 0

    def begin_program(self):
        self.epoch = self.program_began = self.epoch + 1

    def barrier(self):
        self.epoch += 1

    def access(self, pointers, mask, storing):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if not addresses.size:
            return
        low, high = int(addresses.min()), int(addresses.max())
        shadow = next((s for s in self.shadows if s.start <= low and high < s.end), None)
        if shadow is None:
            raise KernelFault(f"a {'store' if storing else 'load'} is out of bounds")
        index = ((addresses - np.uint64(shadow.start)) // np.uint64(shadow.itemsize)).astype(int)

        self._order(shadow, shadow.last_store[index], shadow.last_store[index])
        if storing:
            self._order(shadow, shadow.first_load[index], shadow.last_load[index])
            shadow.last_store[index] = self.epoch
        else:
            shadow.first_load[index] = np.minimum(shadow.first_load[index], self.epoch)
            shadow.last_load[index] = self.epoch

    def _order(self, shadow, first, last):
        if first.min() < self.program_began:
            raise KernelFault(f"two programs race on {shadow.name}")
        if (last == self.epoch).any():
            raise KernelFault(f"a barrier is missing between accesses to {shadow.name}")


@contextlib.contextmanager
def sanitized():
    """Checks every interpreted launch. It raises `InterpreterError`, naming the fault."""
    with mock.patch.object(interpreter.GridExecutor, "__call__", _execute):
        yield


_run = interpreter.GridExecutor.__call__


def _execute(executor, *arguments, **options):
    launch = Launch(zip(executor.arg_names, arguments, strict=False))
    builder = interpreter.InterpreterBuilder
    load, store, set_index = (
        builder.create_masked_load,
        builder.create_masked_store,
        builder.set_grid_idx,
    )

    def checked_load(self, pointers, mask, other, *rest):
        # For a single element, the interpreter itself drops an `other` that is zero.
        if other is None and mask.data.size > 1 and not mask.data.all():
            raise KernelFault("a masked load has no `other`, so on a GPU it gives anything")
        launch.access(pointers, mask, storing=False)
        return load(self, pointers, mask, other, *rest)

    def checked_store(self, pointers, value, mask, *rest):
        launch.access(pointers, mask, storing=True)
        return store(self, pointers, value, mask, *rest)

    def begin_program(self, *index):
        launch.begin_program()
        set_index(self, *index)

    with (
        mock.patch.multiple(
            builder,
            create_masked_load=checked_load,
            create_masked_store=checked_store,
            create_barrier=lambda self: launch.barrier(),
            set_grid_idx=begin_program,
        ),
        shortcuts(),
        np.errstate(all="ignore"),  # kernels rely on IEEE overflow and NaN
    ):
        _run(executor, *arguments, **options)
