"""Records what a function does for one kind of call, and replays that from compiled code.

A small call on the CPU takes longer to describe in Python than to compute. But all that it does
follows from its `kind`: it allocates some tensors, and launches kernels on them. So once a kind has
come often enough, the function runs dry, with no kernel called, and leaves a list of those steps.
"""

import functools
from abc import abstractmethod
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
_READS |= {"is_floating_point"}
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

    at_once = False

    def __init__(self, most: int | None = None) -> None:
        self.most = most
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


class Backwards(Replays):
    """Those of a replayed call's backward, which keeps the choices that forward made."""

    at_once = True

    def __init__(self) -> None:
        super().__init__()
        self.kind = functools.partial(_compiled().describe, internals.BACKWARD_MODES)


def record(function: Callable[[Any], Sequence[Any]], inputs: tuple[Any, ...]) -> Recording | None:
    """Stands in for `function` on inputs of this `kind`, or is None if it does more than can be.

    The inputs are flat, and the results are tensors or None. The function may have no other effect.
    """
    recorder = _DryRun(inputs)
    with native.diverted(recorder.launch):
        return recorder.record(function)


class Unrecordable(Exception):
    pass


class Recorder(TorchFunctionMode):
    """Lists what is done with some inputs. A subclass says which operators are steps."""

    def __init__(self, inputs: tuple[Any, ...]) -> None:
        # Each tensor gets an object of its own, so that one given twice need not be so again.
        apart = [each.detach() if isinstance(each, Tensor) else each for each in inputs]
        self.inputs = tuple.__new__(type(inputs), apart)
        self.steps: list[tuple[Callable[..., Any], tuple[Operand, ...]]] = []
        # By id, each with the tensor itself, which keeps that id taken.
        self.known = {id(t): (i, t) for i, t in enumerate(apart) if isinstance(t, Tensor)}

    def record(self, function: Callable[[Any], Sequence[Any]]) -> Recording | None:
        try:
            with self:
                results = function(self.inputs)
            return functools.partial(_compiled().play, (*self.steps,), self.operands(results))
        except Unrecordable:
            return None

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__
        keywords = keywords or {}
        if name in _READS:
            return function(*arguments, **keywords)
        if has_tensor([*keywords.values()]):
            raise Unrecordable
        return self.call(
            name, functools.partial(function, **keywords) if keywords else function, arguments
        )

    @abstractmethod
    def call(self, name: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Adds any steps for an operator, and returns its result. It may be `Unrecordable`."""

    def operands(self, values: Sequence[Any]) -> tuple[Operand, ...]:
        if has_tensor([each for each in values if not isinstance(each, Tensor)]):
            raise Unrecordable
        return (*[self.operand(v) if isinstance(v, Tensor) else (v,) for v in values],)

    def operand(self, tensor: Tensor) -> int:
        if id(tensor) not in self.known:
            raise Unrecordable
        return self.known[id(tensor)][0]

    def add(self, function: Any, operands: tuple[Operand, ...], result: object = None) -> int:
        """Returns the operand that stands for the step's result."""
        operand = ~len(self.steps)
        self.steps.append((function, operands))
        if isinstance(result, Tensor):
            self.known[id(result)] = operand, result
        return operand


class _DryRun(Recorder):
    def call(self, name: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if name == "data_ptr":
            return _HANDLES + self.operand(arguments[0])
        if name not in _ALLOCATIONS | _STEPS | _WRITES:
            raise Unrecordable
        operands, result = self.operands(arguments), function(*arguments)
        if name in _ALLOCATIONS:
            layout = (*result.shape,), result.stride(), result.dtype
            self.add(internals.empty_on_cpu, self.operands(layout), result)
        elif name in _WRITES or result is not arguments[0]:
            self.add(function, operands, result)
        return result

    def launch(self, kernel: str, struct: bytes, pointers: dict[int, int]) -> None:
        """`pointers` are the struct's, by their offsets."""
        operands = self.operands([*native.entry(kernel), struct])
        handles = {_HANDLES + operand: operand for operand, _ in self.known.values()}
        for offset, address in pointers.items():
            if address not in handles:
                raise Unrecordable
            operands += (offset,), handles[address]
        self.add(_compiled().launch, operands)


def has_tensor(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(has_tensor, value))
    return isinstance(value, Tensor)


def _compiled() -> calls.Functions:
    compiled = calls.functions()
    assert compiled, "no call has a kind without them"
    return compiled
