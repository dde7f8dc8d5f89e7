"""This process's device and place among those that `torchrun` started. All of it works alone."""

import atexit
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import distributed, nn

from absa.errors import InputError
from absa_kernels import dot_attention, use_backend

T = TypeVar("T")


class Place(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # on this machine


def place() -> Place:
    """A process that was started in any other way is rank 0 of 1."""
    names = "RANK", "WORLD_SIZE", "LOCAL_RANK"
    if not all(name in os.environ for name in names):
        return Place()
    values = [os.environ[name] for name in names]
    if not all(value.isdecimal() for value in values) or int(values[0]) >= int(values[1]):
        given = ", ".join(map("{}={}".format, names, values))
        raise InputError(f"the environment names no process of a torchrun job: {given}")
    return Place(*map(int, values))


def join(name: str | torch.device) -> torch.device:
    """Under torchrun, join the others until exit. Returns this process's own device."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(
            f"cannot use the device {str(name)!r}: torch knows none so named"
        ) from None
    _, size, local_rank = place()
    if size == 1:
        return device
    if device.type == "cuda":
        if device.index is None and local_rank >= torch.cuda.device_count():
            raise InputError(f"there is no GPU for process {local_rank}; lower --nproc-per-node")
        device = torch.device("cuda", local_rank if device.index is None else device.index)
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        try:
            distributed.init_process_group("gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl")
        except (RuntimeError, ValueError) as error:
            raise InputError(f"cannot join torchrun's other processes: {error}") from None
        atexit.register(_leave)
    return device


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def replicated(module: nn.Module) -> nn.Module:
    """The module, with its gradients averaged over the processes."""
    if place().size == 1:
        return module
    network = nn.parallel.DistributedDataParallel(module)
    # Frozen word vectors never change. The argument for this has another name in each torch.
    network.broadcast_buffers = False
    return network


def from_all(value: T) -> list[T]:
    """Every process's `value`, by rank."""
    values = [value] * place().size
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def share_of(count: int) -> slice:
    """This process's run of `count` things."""
    rank, size, _ = place()
    return slice(count * rank // size, count * (rank + 1) // size)


def gathered(own: Iterable[T]) -> list[T]:
    """What all the processes found in their shares, in order."""
    return [each for found in from_all(list(own)) for each in found]


def from_first(work: Callable[[], T]) -> T:
    """Only rank 0 does `work`, and every process gets its result or its `InputError`."""
    rank, size, _ = place()
    if size == 1:
        return work()
    outcome: list[Any] = [None]
    if rank == 0:
        try:
            outcome = [work()]
        except InputError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]


def check_device(name: str | torch.device, backend: str | None = None) -> torch.device:
    """The device, once an op has run on it through `backend`."""
    try:
        probe = torch.zeros(1, 1, 1, device=name)
        probe.item()
    except Exception as error:  # torch raises five kinds, by device
        reason = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"cannot use the device {str(name)!r}: {reason}") from None
    try:
        with use_backend(backend):
            dot_attention(probe, probe, probe)
    except (RuntimeError, ValueError) as error:
        raise InputError(" ".join(str(error).split())) from None
    return probe.device
