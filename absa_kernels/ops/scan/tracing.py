"""Runs one step of a cell, and writes down what it does as a graph of primitives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from absa_kernels.backends import internals
from absa_kernels.backends.internals import tree_leaves
from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Level, Node
from absa_kernels.ops.scan.lowering import Lowering, one_hot
from absa_kernels.ops.scan.prelude import Prelude
from absa_kernels.ops.scan.refusal import READS_VALUES, Unfusable
from absa_kernels.ops.scan.rules import DRAWS, RANDOM, RULES
from absa_kernels.ops.scan.twins import Twins, is_integer

_RESHAPING = {"squeeze_", "unsqueeze_", "transpose_", "t_"}
_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": None, "fill": None, "zero": 0}
_MATMULS = torch.matmul, Tensor.matmul, Tensor.__matmul__
_READS = {"_local_scalar_dense", "is_nonzero", "equal", "allclose", "nonzero", "masked_select"}


class Trace(NamedTuple):
    prelude: Prelude
    leaves: list[Node]  # of the kinds "argument", "shared", "weight", "uniform" and "normal"
    outputs: list[Node]
    updates: list[Node]
    results: list[tuple[tuple[int, ...], torch.dtype]]  # each one's shape in a sequence, and dtype
    failures: list[Node]  # the number of the step's tests that fail, if it makes any

    def structure(self) -> list[Any]:
        return [
            graph.structure(self.outputs + self.updates + self.failures),
            self.results,
            self.prelude.text(),
        ]


class Tracer(internals.DispatchMode):
    """`batch` must divide no other size. `locate` numbers the cell's own tensors for `Prelude`."""

    def __init__(self, batch: int, dtype: torch.dtype, locate: Callable[[Tensor], int]) -> None:
        super().__init__()
        self.batch, self.dtype, self.differentiates = batch, dtype, torch.is_grad_enabled()
        self.twins = Twins(batch, dtype, locate)
        self.lower = Lowering(self.twins, self)
        self.just_made: Any = None  # the last operator's result, if it was filled or drawn
        self.failures: list[Node] = []  # each is 1 where a test of the step fails
        self.verdicts: set[Tensor] = set()  # of those tests, which Python may read
        self.refusal: Unfusable | None = None  # kept, since the cell may catch it

    def argument(self, number: int, tensor: Tensor, level: Level) -> None:
        self.twins.expect_dtype(tensor, integers=level != Level.STEP)
        self.twins.protect(tensor, "an argument")
        self.twins.add_leaf("argument", number, tensor, level)

    def finish(self, outputs: Sequence[Tensor], updates: Sequence[Tensor]) -> Trace:
        if self.refusal:
            raise self.refusal
        results = [*outputs, *updates]
        if any(not isinstance(y, Tensor) or y.shape[:1] != (self.batch,) for y in results):
            raise Unfusable("it returns something that is not a tensor with the batch first")
        twins = self.twins
        nodes = [twins.addresses.read(twins.of(each)) for each in results]
        for each, node in zip(results, nodes, strict=True):
            twins.expect_dtype(each, integers=not node.integer)
        kinds = [(tuple(each.shape[1:]), each.dtype) for each in results]
        twins.prelude.prune({n.detail[1] for n in twins.leaves if n.level == Level.SHARED})
        failures = [graph.total(each, 1, each.width, 1) for each in self.failures]
        failures = [sum(failures[1:], failures[0])] if failures else []
        given, carried = nodes[: len(outputs)], nodes[len(outputs) :]
        return Trace(twins.prelude, twins.leaves, given, carried, kinds, failures)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), named: Any = None) -> Any:
        try:
            return self._call(op, args, named or {})
        except Unfusable as refusal:
            self.refusal = self.refusal or refusal
            raise

    def _call(self, op: Any, args: Any, named: dict[str, Any]) -> Any:
        name = op.overloadpacket.__name__
        if name == internals.ALL_TRUE:
            return self._demand(op, args[0])
        if name in _READS and args[0] in self.verdicts:
            return op(*args)
        if name in _READS:
            raise Unfusable(READS_VALUES)
        if composite := internals.composite(op):  # which a rule's own calls still are
            with self:
                return composite(*args, **named)
        if op.namespace != "aten" or "out" in named or named.get("generator"):
            raise Unfusable(f"there is no primitive for {op}")
        if name == "lift_fresh":
            self.twins.slots[args[0]] = self.twins.prelude.literal(args[0].clone())
            self.twins.protect(args[0], "a literal tensor")
            return args[0]
        made, self.just_made = self.just_made, None
        if name == "detach" and args[0] is made:  # as each factory function does with its result
            self.twins[result := op(made)] = self.twins[made]
            return result
        if name == "detach" and args[0] in self.twins.numberings:  # likewise
            self.twins.numberings.add(result := op(*args))
            return result
        if name in DRAWS:
            return self._draw(DRAWS[name], args[0], named)
        if internals.mutates(op):
            return self._write(name, op, args, named)
        if name in RANDOM:
            with self:
                return RANDOM[name](*args, **named)
        if torch.Tag.nondeterministic_seeded in op.tags and name not in RULES:
            raise Unfusable(f"there is no primitive for {op}")

        result = op(*args, **named)
        self._note(name, op, args, named, result)
        return result

    def _note(self, name: str, op: Any, args: Any, named: dict[str, Any], result: Any) -> None:
        """An operator that has run, and that is neither random nor in place."""
        twins, fill = self.twins, name.removeprefix("new_").removesuffix("_like")
        value = args[-1] if _FILLS.get(fill) is None else _FILLS[fill]
        if fill in _FILLS and twins.batch_dim(result) is not None:
            twin = twins.of(value).expand(result.shape)
            twins.expect_dtype(result, integers=type(value) is int and 0 <= value < 128)
            twins.set(result, twin if value in twins else twins.in_rows(twin))
            self.just_made = None if isinstance(value, Tensor) else result
        elif fill in _FILLS and name.startswith("new_"):  # which reads only its tensor's kind
            options = {"dtype": result.dtype, "device": result.device}
            twins.share(
                torch.ops.aten.full.default, ([*result.shape], value), options, result, False
            )
        elif any(t in twins for t in tree_leaves((args, named)) if isinstance(t, Tensor)):
            self.lower(op, args, named, result, self._is_detached())
        elif name in ("expand", "repeat") and twins.batch_dim(result) is not None:
            twins.protect(result, "a weight")
            twins.set(result, twins.in_rows(op(twins.of(args[0]), *args[1:])))
        elif name == "arange" and result.tolist() == [*range(self.batch)]:
            twins.numberings.add(result)
        else:
            twins.share(op, args, named, result, self._is_detached())
            if name == "scalar_tensor" and not (is_integer(result) and abs(result) > 2**24):
                twins.protect(result, "a literal tensor")
                twins.shared[result] = twins.of(result.item())

    def _demand(self, op: Any, valid: Tensor) -> Tensor:
        """A test such as a distribution makes of its arguments. It is taken to pass."""
        if not (verdict := op(valid)):
            raise Unfusable("a test of its values fails")
        if valid not in self.twins:
            self.twins.prelude.assume(self.twins.slot(valid), valid.clone())
        elif _varies(node := self.lower.arithmetic.node(self.twins[valid])):
            self.failures.append(graph.apply("equal", node, 0))
        self.verdicts.add(verdict)
        return verdict

    def _draw(self, kind: str, shape: Any, named: dict[str, Any]) -> Tensor:
        options = {key: named[key] for key in ("dtype", "device") if named.get(key)}
        if isinstance(shape, Tensor):
            shape, options = shape.shape, {"dtype": shape.dtype, "device": shape.device} | options
        result = torch.full(shape, 0.5, **options)
        if self.twins.batch_dim(result) != 0 or result.dtype != self.dtype:
            raise Unfusable(f"it draws random numbers that are not {self.dtype}, batch first")
        self.twins.add_leaf(kind, 0, result, Level.TOKEN)
        self.just_made = result
        return result

    def _write(self, name: str, op: Any, args: Any, named: dict[str, Any]) -> Tensor:
        """An operator that works in place."""
        target = args[0]
        if not isinstance(target, Tensor) or not name.endswith("_"):
            raise Unfusable(f"there is no primitive for {op}")
        self.twins.expect_writable(target)
        if self._is_detached() and target not in self.twins:
            raise Unfusable("it writes in place under no_grad")
        if name in _RESHAPING and target in self.twins:
            op(self.twins[target], *args[1:])
            return op(*args)
        batched = any(t in self.twins for t in tree_leaves(args) if isinstance(t, Tensor))
        if not batched and torch.Tag.nondeterministic_seeded not in op.tags:
            self.twins.share(op, args, named, target, False)
            return op(*args, **named)
        pure = RANDOM.get(name) or getattr(torch.ops.aten, name[:-1], None)
        if pure is None:
            raise Unfusable(f"there is no primitive for {op}")
        with self:
            value = (args[1] if name == "copy_" else pure(*args, **named)).to(target.dtype)
        if target not in self.twins:
            raise Unfusable("it writes a sequence's values into a tensor that all share")
        if self._is_detached():  # so the gradient passes as if nothing had been written
            with self, torch.enable_grad():
                zero = target - target.clone().detach()
                value = value.clone().detach() + torch.where(zero == 0, zero, 0)
        twin = self.twins.of(value).expand(target.shape)
        self.twins[target].copy_(twin.clone() if value in self.twins else self.twins.in_rows(twin))
        return target.copy_(value.clone())

    def _is_detached(self) -> bool:
        return self.differentiates and not torch.is_grad_enabled()


def _varies(node: Node) -> bool:
    return any(each.op == "leaf" for each in graph.ordered([node]))


class Composites(TorchFunctionMode):
    """Stands in for the functions that PyTorch would break into operators which fuse badly."""

    def __init__(self, tracer: Tracer) -> None:
        self.twins = tracer.twins

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        if function in _MATMULS and len(arguments) == 2 and not named:
            return self._matmul(*arguments)
        if function is F.linear and arguments and arguments[0].dim() > 2:
            arguments = arguments[0].contiguous(), *arguments[1:]  # as in `_matmul`
        return (self._one_hot if function is F.one_hot else function)(*arguments, **named or {})

    def _matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """PyTorch would repeat the weight for each sequence, unless the rows are contiguous."""
        if a.dim() == 2 < b.dim() and a not in self.twins:
            return F.linear(b.mT.contiguous(), a).mT.contiguous()
        if b.dim() == 2 < a.dim() and b not in self.twins:
            return a.contiguous() @ b
        return a @ b

    def _one_hot(self, input: Tensor, num_classes: int = -1) -> Tensor:
        if num_classes < 1 or input not in self.twins or input.dtype != torch.int64:
            return F.one_hot(input, num_classes)
        return one_hot(input, num_classes, self.twins.dtype).bool().long()
