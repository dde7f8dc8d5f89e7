"""Runs one step of a cell, and writes down what it does as a graph of primitives.

A tensor that follows from the weights alone is *shared*. The operators that make it are kept as
they are, to be run by PyTorch once in each call. Every other tensor has a twin of `Addresses`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import internals
from absa_kernels.backends.internals import tree_leaves, tree_map
from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.addresses import Addresses
from absa_kernels.ops.scan.graph import Level, Node
from absa_kernels.ops.scan.prelude import Prelude
from absa_kernels.ops.scan.refusal import Unfusable
from absa_kernels.ops.scan.rules import DRAWS, RANDOM, RULES

aten = torch.ops.aten


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SAME_NAME = _names(
    "add sub mul div maximum minimum where abs sign floor round sqrt exp expm1 log log1p pow "
    "sin cos erf sigmoid tanh"
)
_ELEMENTWISE = {name: name for name in _SAME_NAME} | {"eq": "equal"}
_ELEMENTWISE |= {"lt": "less", "le": "at_most", "gt": "less", "ge": "at_most"}
_VIEWS = _names(
    "view _unsafe_view _reshape_alias alias t transpose permute expand squeeze unsqueeze select "
    "slice split split_with_sizes unsafe_split unsafe_split_with_sizes unbind diagonal unfold"
)
_COPIES = _names("clone cat stack flip roll repeat")
_INDEXING = _names("index index_select gather")
_RESHAPING = _names("squeeze_ unsqueeze_ transpose_ t_")
_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": None, "fill": None, "zero": 0}
# These may give integers from truth values. Such counts are small, so floats hold them.
_COUNTING = _names("_to_copy sum cumsum where add sub rsub mul masked_fill")
_MASKS = torch.bool, torch.uint8
_READS = _names("_local_scalar_dense is_nonzero equal allclose nonzero masked_select")


class Trace(NamedTuple):
    prelude: Prelude
    leaves: list[Node]  # of the kinds "argument", "shared", "weight", "uniform" and "normal"
    outputs: list[Node]
    updates: list[Node]
    results: list[tuple[tuple[int, ...], torch.dtype]]  # each one's shape in a sequence, and dtype

    def structure(self) -> list[Any]:
        return [graph.structure(self.outputs + self.updates), self.results, self.prelude.text()]


class Tracer(internals.DispatchMode):
    """`batch` must divide no other size. `locate` numbers the cell's own tensors for `Prelude`."""

    def __init__(self, batch: int, dtype: torch.dtype, locate: Callable[[Tensor], int]) -> None:
        super().__init__()
        self.batch, self.dtype, self.locate = batch, dtype, locate
        self.differentiates = torch.is_grad_enabled()
        self.addresses, self.prelude = Addresses(batch), Prelude()
        self.leaves: list[Node] = []
        self.twins: dict[Tensor, Tensor] = {}
        self.slots: dict[Tensor, int] = {}  # of the shared tensors, in the prelude
        self.shared_twins: dict[Tensor, Tensor] = {}
        self.read_only: dict[int, str] = {}  # what each storage is, by its address
        self.just_made: Any = None  # the last operator's result, if it was filled or drawn
        self.refusal: Unfusable | None = None  # kept, since the cell may catch it

    def argument(self, number: int, tensor: Tensor, level: Level) -> None:
        self._expect_dtype(tensor, integers=level != Level.STEP)
        self._protect(tensor, "an argument")
        self.twins[tensor] = _like(tensor, self._batched("argument", number, tensor, level))

    def finish(self, outputs: Sequence[Tensor], updates: Sequence[Tensor]) -> Trace:
        if self.refusal:
            raise self.refusal
        results = [*outputs, *updates]
        if any(not isinstance(y, Tensor) or y.shape[:1] != (self.batch,) for y in results):
            raise Unfusable("it returns something that is not a tensor with the batch first")
        for each in results:
            self._expect_dtype(each)
        nodes = [self.addresses.read(self._twin(each)) for each in results]
        kinds = [(tuple(each.shape[1:]), each.dtype) for each in results]
        return Trace(self.prelude, self.leaves, nodes[: len(outputs)], nodes[len(outputs) :], kinds)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), named: Any = None) -> Any:
        try:
            return self._call(op, args, named or {})
        except Unfusable as refusal:
            self.refusal = self.refusal or refusal
            raise

    def _call(self, op: Any, args: Any, named: dict[str, Any]) -> Any:
        name = op.overloadpacket.__name__
        tensors = [t for t in tree_leaves((args, named)) if isinstance(t, Tensor)]
        if name == internals.ALL_TRUE:
            raise Unfusable("it tests values, as a distribution does without validate_args=False")
        if name in _READS:
            raise Unfusable("it reads the values of a tensor into Python")
        if composite := internals.composite(op):  # which a rule's own calls still are
            with self:
                return composite(*args, **named)
        if op.namespace != "aten" or "out" in named or named.get("generator"):
            raise Unfusable(f"there is no primitive for {op}")
        if name == "lift_fresh":
            self.slots[args[0]] = self.prelude.literal(args[0].clone())
            self._protect(args[0], "a literal tensor")
            return args[0]
        made, self.just_made = self.just_made, None
        if name == "detach" and args[0] is made:  # as each factory function does with its result
            self.twins[result := op(made)] = self.twins[made]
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
        fill = name.removeprefix("new_").removesuffix("_like")
        if fill in _FILLS and self._batch_dim(result) is not None:
            value = args[-1] if _FILLS[fill] is None else _FILLS[fill]
            twin = self._twin(value).expand(result.shape)
            self._expect_dtype(result)
            self.twins[result] = _like(result, twin if value in self.twins else self._rows(twin))
            self.just_made = None if isinstance(value, Tensor) else result
        elif any(t in self.twins for t in tensors):
            self._lower(name, op, args, named, result)
        elif name in ("expand", "repeat") and self._batch_dim(result) is not None:
            self._protect(result, "a weight")
            self.twins[result] = _like(result, self._rows(op(self._twin(args[0]), *args[1:])))
        else:
            self._share(op, args, named, result)
            if name == "scalar_tensor" and not (_is_integer(result) and abs(result) > 2**24):
                self._protect(result, "a literal tensor")
                self.shared_twins[result] = self._twin(result.item())
        return result

    # Shared tensors

    def _share(self, op: Any, args: Any, named: dict[str, Any], result: Any) -> None:
        if not all(isinstance(each, Tensor) for each in tree_leaves(result)):
            raise Unfusable(f"there is no primitive for {op}")
        if _shape_follows_values(op, args):
            raise Unfusable("it makes a tensor whose shape depends on values")
        slots = self.prelude.call(op, args, named, self._slot, result, self._is_detached())
        self.slots.update(zip(tree_leaves(result), slots, strict=True))

    def _slot(self, tensor: Tensor) -> int:
        if tensor not in self.slots:
            self.slots[tensor] = self.prelude.source(self.locate(tensor))
            self._protect(tensor, "a parameter, a buffer or an attribute")
        return self.slots[tensor]

    def _shared_leaf(self, kind: str, tensor: Tensor) -> Node:
        self._expect_dtype(tensor, integers=True, scalars=True)
        slot = self._slot(tensor)
        self._protect(tensor, "a tensor that it has already used")
        return self._leaf(kind, slot, tensor.numel(), Level.SHARED, tensor)

    # Twins

    def _leaf(self, kind: str, number: int, width: int, level: Level, like: Tensor) -> Node:
        if not width:
            raise Unfusable("it has a tensor with no values")
        self.leaves.append(graph.leaf(kind, number, width, level, like.dtype))
        return self.leaves[-1]

    def _batched(self, kind: str, number: int, tensor: Tensor, level: Level) -> Tensor:
        node = self._leaf(kind, number, tensor.numel() // self.batch, level, tensor)
        return self._rows(self.addresses.of(node).expand(self.batch, -1)).view(tensor.shape)

    def _twin(self, value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            return self.addresses.of(graph.constant(value, 1)).view(())
        if value in self.twins:
            return self.twins[value]
        if value not in self.shared_twins:
            node = self._shared_leaf("shared", value)
            self.shared_twins[value] = self.addresses.of(node).view(value.shape)
        return self.shared_twins[value]

    def _batch_dim(self, tensor: Tensor) -> int | None:
        return next((d for d, n in enumerate(tensor.shape) if n % self.batch == 0 < n), None)

    def _rows(self, twin: Tensor) -> Tensor:
        return self.addresses.in_rows(twin, self._batch_dim(twin) or 0)

    def _draw(self, kind: str, shape: Any, named: dict[str, Any]) -> Tensor:
        options = {key: named[key] for key in ("dtype", "device") if named.get(key)}
        if isinstance(shape, Tensor):
            shape, options = shape.shape, {"dtype": shape.dtype, "device": shape.device} | options
        result = torch.full(shape, 0.5, **options)
        if self._batch_dim(result) != 0 or result.dtype != self.dtype:
            raise Unfusable(f"it draws random numbers that are not {self.dtype}, batch first")
        self.twins[result] = self._batched(kind, 0, result, Level.TOKEN)
        self.just_made = result
        return result

    def _write(self, name: str, op: Any, args: Any, named: dict[str, Any]) -> Tensor:
        """An operator that works in place."""
        target = args[0]
        if not isinstance(target, Tensor) or not name.endswith("_"):
            raise Unfusable(f"there is no primitive for {op}")
        if target not in self.twins:
            self._slot(target)
        if what := self.read_only.get(_storage(target)):
            raise Unfusable(f"it writes in place to {what}")
        if self._is_detached() and target not in self.twins:
            raise Unfusable("it writes in place under no_grad")
        if name in _RESHAPING and target in self.twins:
            op(self.twins[target], *args[1:])
            return op(*args)
        batched = any(t in self.twins for t in tree_leaves(args) if isinstance(t, Tensor))
        if not batched and torch.Tag.nondeterministic_seeded not in op.tags:
            self._share(op, args, named, target)
            return op(*args, **named)
        pure = RANDOM.get(name) or getattr(aten, name[:-1], None)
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
        twin = self._twin(value).expand(target.shape)
        self.twins[target].copy_(twin.clone() if value in self.twins else self._rows(twin))
        return target.copy_(value.clone())

    # Arithmetic

    def _lower(self, name: str, op: Any, args: Any, named: dict[str, Any], result: Any) -> None:
        """Gives the results their twins."""
        results, first = tree_leaves(result), len(self.addresses.nodes)
        if name in _VIEWS and op is not aten.view.dtype:
            twins = tree_leaves(op(self.twins[args[0]], *args[1:], **named))
        else:
            twins = self._computed(name, op, args, named, results[0])
            twins = [t if t is None else _like(y, t) for y, t in zip(results, twins, strict=True)]
        for tensor, twin in zip(results, twins, strict=True):
            if twin is None:
                continue
            moved = name in _VIEWS | _COPIES | _INDEXING
            counts = name in _COUNTING and tensor.dtype in (torch.int32, torch.int64)
            counts = counts and not any(map(_is_cast, self.addresses.nodes[first:]))
            self._expect_dtype(tensor, integers=moved or counts)
            if name == "detach" or (self._is_detached() and tensor.numel()):
                twin = _like(tensor, self._elementwise("detach", [twin], tensor))
                if name == "detach" or name in _VIEWS:
                    self._protect(tensor, "a tensor that has a detached alias")
            self.twins[tensor] = twin

    def _computed(self, name: str, op: Any, args: Any, named: Any, result: Tensor) -> list[Any]:
        if name in RULES:
            with self:
                found = RULES[name](*args, **named)
            if found is not NotImplemented:
                return [y if y is None else self._twin(y) for y in tree_leaves(found)]
        x = args[0]
        if name in _COPIES:
            if len({_is_integer(t) for t in tree_leaves(x)}) > 1:  # whose result is promoted
                raise Unfusable("it joins integers and floats")
            parts = [self._twin(t) for t in x if t.numel()] if name in ("cat", "stack") else None
            return [op(parts or self.twins[x], *args[1:], **named)]
        if name in _INDEXING:
            return [op(self._twin(x), *tree_map(self._fixed_index, args[1:]), **named)]
        if name == "detach":
            return [self.twins[x]]
        if name == "_to_copy" and result.device == x.device:
            if _is_integer(result) and x.is_floating_point():
                raise Unfusable("it rounds floats to integers")
            if result.dtype == torch.bool != x.dtype:
                with self:
                    return [self._twin(x != 0)]
            return [self._elementwise("cast", [x], result) if _is_integer(x) else self.twins[x]]
        if name in _ELEMENTWISE and not named.get("decimals"):
            primitive = "maximum" if name == "add" and result.dtype == torch.bool else name
            operands = args[::-1] if name in ("gt", "ge") else args
            twins = [self._twin(each) for each in operands]
            return [self._elementwise(_ELEMENTWISE[primitive], twins, result)]
        if name in ("sum", "amax", "cumsum", "_softmax", "native_layer_norm"):
            twin = self._along(name, self.twins[x], *args[1:]).view(result.shape)
            return [twin, None, None] if name == "native_layer_norm" else [twin]
        if name in ("mm", "addmm", "bmm") and not _is_integer(result):
            return [self._product(args[-2], args[-1], args[0] if name == "addmm" else None)]
        if name == "embedding" and x not in self.twins and not any(args[3:]):
            return [self._lookup(x, self.twins[args[1]], args[2:3])]
        raise Unfusable(f"there is no primitive for {op}")

    def _elementwise(self, op: str, operands: Sequence[Tensor], result: Tensor) -> Tensor:
        twins = [self.twins.get(each, each).expand(result.shape) for each in operands]
        order = self.addresses.by_sequence(*twins)
        nodes = [self.addresses.read(twin.take(order)) for twin in twins]
        if op not in graph.COMPARISONS or not all(n.integer or n.op == "constant" for n in nodes):
            nodes = [_floats(node) for node in nodes]
        node = nodes[0] if op == "cast" else graph.apply(op, *nodes)
        return self.addresses.write(node, order, result.shape)

    def _runs(self, twin: Tensor) -> tuple[Tensor, Tensor]:
        """The order of the runs along the last dimension, and their entries `[batch, runs, n]`."""
        order = self.addresses.by_sequence(twin[..., 0])
        return order, twin.reshape(-1, twin.shape[-1])[order]

    def _write_runs(self, node: Node, order: Tensor, leading: Sequence[int]) -> Tensor:
        n = node.width // order.shape[1]
        return self.addresses.write(node, order[..., None] * n + torch.arange(n), (*leading, n))

    def _along(self, name: str, twin: Tensor, dim: Any = None, *rest: Any) -> Tensor:
        """A reduction or a normalisation over some dimensions."""
        if name == "native_layer_norm":
            dim = range(-len(dim), 0)
        dims = sorted(d % twin.dim() for d in ([dim] if isinstance(dim, int) else dim or ()))
        dims = dims or list(range(twin.dim()))
        last = list(range(-len(dims), 0))
        moved = twin.movedim(dims, last)
        order, entries = self._runs(moved.flatten(-len(dims)))
        runs, n = entries.shape[1:]
        if name == "sum":  # which need not move its dimension
            inner = math.gcd(runs, math.prod(twin.shape[dims[-1] + 1 :]))
            x = self.addresses.read(entries.unflatten(1, (-1, inner)).mT)
            node = graph.total(_floats(x), runs // inner, n, inner)
            return self.addresses.write(node, order, (-1,))
        x = _floats(self.addresses.read(entries))
        if name == "amax":
            return self.addresses.write(Node("max", runs, [x], n), order, (-1,))
        if name == "native_layer_norm":
            node = Node("normalize", x.width, [x], (n, rest[-1]))
        else:
            node = Node(name.strip("_"), x.width, [x], (n, False) if name == "cumsum" else n)
        found = self._write_runs(node, order, (-1,)).view(moved.shape)
        return found.movedim(last, dims).contiguous()

    def _product(self, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        plain = a.dim() == 2 and a in self.twins and b not in self.twins and b.shape[1] > 1
        if plain and bias not in self.twins:
            return self._linear(self.twins[a], b, bias)
        with self:
            if bias is not None:
                found = a @ b + bias
            elif b in self.twins and a not in self.twins:
                found = (b.mT @ a.mT).mT
            elif b in self.twins or b.shape[-1] == 1:
                found = (a[..., None] * b[..., None, :, :]).sum(-2)
            else:  # a weight in blocks
                found = torch.stack([x @ block for x, block in zip(a, b.unbind(), strict=True)])
        return self.twins[found]

    def _linear(self, twin: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        """A product on a join is split, so that the part without the state can leave the loop."""
        order, entries = self._runs(twin)
        x, groups = self.addresses.read(entries), entries.shape[1]
        parts = [[x]]
        if x.op == "join" and groups == 1:
            parts = [[x.args[0]]]
            for before, each in zip(x.args, x.args[1:], strict=False):
                parts[-1].append(each) if each.level == before.level else parts.append([each])
        inputs = [graph.join(each) for each in parts]
        with self:
            weight = matrix.t()
            weights = weight.split([x.width for x in inputs], 1) if len(inputs) > 1 else [weight]
        terms, rest = [], [] if bias is None else [self._shared_leaf("shared", bias)]
        for x, columns in sorted(zip(inputs, weights, strict=True), key=lambda pair: pair[0].level):
            args = x, self._shared_leaf("weight", columns), *rest
            terms.append(Node("product", groups * len(weight), args, groups))
            rest = []
        return self._write_runs(sum(terms[1:], terms[0]), order, twin.shape[:-1])

    def _lookup(self, table: Tensor, ids: Tensor, options: tuple[Any, ...]) -> Tensor:
        order, entries = self._runs(ids[..., None])
        args = self.addresses.read(entries), self._shared_leaf("weight", table)
        if not args[0].integer:
            raise Unfusable("it looks up ids that it has computed")
        node = Node("lookup", args[0].width * table.shape[1], args, tuple(options))
        return self._write_runs(node, order, ids.shape)

    def _fixed_index(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value in self.twins or value.dtype in _MASKS:
            raise Unfusable("it indexes by the values of a tensor")
        self._protect(value, "a tensor that it has already used")
        self.prelude.assume(self._slot(value), value.clone())
        return value.cpu()

    # Limits

    def _is_detached(self) -> bool:
        return self.differentiates and not torch.is_grad_enabled()

    def _protect(self, tensor: Tensor, what: str) -> None:
        self.read_only.setdefault(_storage(tensor), what)

    def _expect_dtype(self, tensor: Tensor, integers: bool = False, scalars: bool = False) -> None:
        if tensor.dtype in (self.dtype, torch.bool) or (integers and _is_integer(tensor)):
            return
        if not (scalars and tensor.dim() == 0 and tensor.is_floating_point()):
            raise Unfusable(f"it computes in {tensor.dtype} as well as in {self.dtype}")


def _like(tensor: Tensor, twin: Tensor) -> Tensor:
    """A copy of the twin that allows the same views as the tensor."""
    if any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride())):  # noqa: B905
        return twin.contiguous()
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=torch.int64).copy_(twin)


def _floats(node: Node) -> Node:
    return Node("cast", node.width, [node]) if node.integer else node


def _shape_follows_values(op: Any, args: Any) -> bool:
    if op is aten.index.Tensor:
        return any(each is not None and each.dtype in _MASKS for each in args[1])
    return torch.Tag.dynamic_output_shape in op.tags


def _is_cast(node: Node) -> bool:
    """Whether it is, or directly takes, a float that was made of an integer argument."""
    return node.op == "cast" or any(arg.op == "cast" for arg in node.args)


def _is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
