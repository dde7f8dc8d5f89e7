"""Records what a function does for one kind of call, and replays that from compiled code.

A small call on the CPU takes longer to describe in Python than to compute. But all that it does
follows from its `kind`: it allocates some tensors, and launches kernels on them. So once a kind has
come often enough, the function runs dry, with no kernel called, and leaves a list of those steps.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from absa_kernels import backends
from absa_kernels.backends import calls, internals, native

PATIENCE = 8  # calls of one kind before it is recorded, which then pays within about as many more
_MOST_KINDS = 2048  # for each function

# All that a function may do with a tensor. Anything else might depend on values, or be random.
_READS = {"shape", "dtype", "device", "is_cpu", "is_cuda", "is_meta", "ndim", "dim", "size"}
_READS |= {"numel", "__len__", "stride", "is_contiguous", "is_neg", "element_size"}
_ALLOCATIONS = {"new_empty", "empty_like", "new_empty_strided"}
_STEPS = {"contiguous", "float", "to", "sum", "view", "expand", "transpose", "new_zeros"}
_WRITES = {"copy_", "zero_"}

_HANDLES = 1 << 63  # a tensor's address in a dry run is this plus its operand, which no memory has

Recording = Callable[[tuple[Any, ...]], tuple[Any, ...]]
Operand = int | tuple[Any]  # as `calls.Functions.play` takes them


def kind(*values: Any) -> bytes | None:
    """All that a call on these may depend on, bar what its tensors hold. None if it is too odd."""
    if is_dynamo_compiling() or not (compiled := calls.functions()):
        return None
    return compiled.describe(backends.modes, *values)


class Replays(dict[bytes | None, Any]):
    """What stands in for one function, by the `kind` of call."""

    def __init__(self, at_once: bool = False, most: int | None = None) -> None:
        self.at_once, self.most = at_once, most
        self.counts: dict[bytes, int] = {}

    def count(self, kind: bytes, make: Callable[..., Any], *arguments: Any) -> None:
        """Counts a call that had nothing here. In time, `make(*arguments)` gives that, or None."""
        if len(self.counts) >= (self.most or _MOST_KINDS):
            self.clear()
        self.counts[kind] = count = self.counts.get(kind, 0) + 1
        if count == (1 if self.at_once else PATIENCE):
            self[kind] = make(*arguments)

    def clear(self) -> None:
        super().clear()
        self.counts.clear()


def record(function: Callable[[Any], Sequence[Any]], inputs: tuple[Any, ...]) -> Recording | None:
    """Stands in for `function` on inputs of this `kind`, or is None if it does more than can be.

    The inputs are flat, and the results are tensors or None. The function may have no other effect.
    """
    # Each tensor gets an object of its own, so that one which is given twice need not be so again.
    apart = [each.detach() if isinstance(each, Tensor) else each for each in inputs]
    recorder = _Recorder(apart)
    try:
        with recorder, native.diverted(recorder.launch):
            results = function(tuple.__new__(type(inputs), apart))
        return functools.partial(recorder.play, (*recorder.steps,), recorder.operands(results))
    except _Unrecordable:
        return None


class _Unrecordable(Exception):
    pass


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: Sequence[Any]) -> None:
        compiled = calls.functions()
        assert compiled, "no call has a kind without them"
        self.play, self._launch = compiled.play, compiled.launch
        self.steps: list[tuple[Callable[..., Any], tuple[Operand, ...]]] = []
        # By id, each with the tensor itself, which keeps that id taken.
        self._known = {id(t): (i, t) for i, t in enumerate(inputs) if isinstance(t, Tensor)}

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__
        keywords = keywords or {}
        if name == "data_ptr":
            return _HANDLES + self._operand(arguments[0])
        if name in _READS:
            return function(*arguments, **keywords)
        if name not in _ALLOCATIONS | _STEPS | _WRITES or _has_tensor([*keywords.values()]):
            raise _Unrecordable
        operands, result = self.operands(arguments), function(*arguments, **keywords)
        if name in _ALLOCATIONS:
            layout = (*result.shape,), result.stride(), result.dtype
            self._add(internals.empty_on_cpu, self.operands(layout), result)
        elif name in _WRITES or result is not arguments[0]:
            self._add(functools.partial(function, **keywords), operands, result)
        return result

    def launch(self, kernel: str, struct: bytes, pointers: dict[int, int]) -> None:
        """`pointers` are the struct's, by their offsets."""
        operands = self.operands([*native.entry(kernel), struct])
        handles = {_HANDLES + operand: operand for operand, _ in self._known.values()}
        for offset, address in pointers.items():
            if address not in handles:
                raise _Unrecordable
            operands += (offset,), handles[address]
        self.steps.append((self._launch, operands))

    def operands(self, values: Sequence[Any]) -> tuple[Operand, ...]:
        if _has_tensor([each for each in values if not isinstance(each, Tensor)]):
            raise _Unrecordable
        return (*[self._operand(v) if isinstance(v, Tensor) else (v,) for v in values],)

    def _operand(self, tensor: Tensor) -> int:
        if id(tensor) not in self._known:
            raise _Unrecordable
        return self._known[id(tensor)][0]

    def _add(self, function: Any, operands: tuple[Operand, ...], result: Tensor) -> None:
        self._known[id(result)] = ~len(self.steps), result
        self.steps.append((function, operands))


def _has_tensor(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_has_tensor, value))
    return isinstance(value, Tensor)
