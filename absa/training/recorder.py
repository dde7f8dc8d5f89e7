"""Captures CUDA graphs, and leaves PyTorch usable when a capture fails."""

import functools
import gc
from collections.abc import Callable
from contextlib import suppress

import torch

_failed: list[torch.cuda.CUDAGraph] = []  # PyTorch's allocators keep pointers to these


class Recorder:
    """Its graphs share their memory, so none may leave a result in a tensor that it made."""

    def __init__(self, device: torch.device) -> None:
        self.device, self._pool = device, torch.cuda.graph_pool_handle()

    def record(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Captures `work` without running it. If that raises, earlier graphs are unusable too."""
        # Beginning a capture resets the random offset that queued replays have yet to read.
        torch.cuda.synchronize(self.device)
        graph, random = torch.cuda.CUDAGraph(), torch.cuda.get_rng_state(self.device)
        collecting = gc.isenabled()
        gc.disable()  # freeing an older graph would spoil the capture
        # Not `torch.cuda.graph`, which also empties the allocator's cache.
        with torch.cuda.device(self.device), torch.cuda.stream(_stream(self.device)):
            try:
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    work()
                finally:
                    graph.capture_end()
            except RuntimeError:
                self._recover(graph, random)
                raise
            finally:
                if collecting:
                    gc.enable()
        torch.cuda.synchronize(self.device)
        return graph

    def _recover(self, graph: torch.cuda.CUDAGraph, random: torch.Tensor) -> None:
        """The allocator and the random generator may both still take the capture to be going on."""
        index = torch.cuda.current_device()
        _failed.append(graph)
        with suppress(RuntimeError, AttributeError):
            torch._C._cuda_endAllocateToPool(index, self._pool)
        fresh = torch.Generator(self.device)
        fresh.set_state(random)
        torch.cuda.default_generators[index].graphsafe_set_state(fresh)


@functools.cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, since memory and cuBLAS's workspace belong to a stream."""
    return torch.cuda.Stream(device)
