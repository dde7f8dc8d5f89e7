"""Gives an operator's results their twins: by a rule, by moving twins, or as a primitive."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends.internals import tree_leaves, tree_map
from absa_kernels.ops.scan.arithmetic import Arithmetic
from absa_kernels.ops.scan.graph import IntegerCall, Node, Ranking
from absa_kernels.ops.scan.refusal import Unfusable
from absa_kernels.ops.scan.rules import RULES
from absa_kernels.ops.scan.twins import MASKS, Twins, is_integer, like


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SAME_NAME = _names(
    "add sub mul div maximum minimum where abs sign floor round sqrt exp expm1 log log1p pow "
    "sin cos atan erf fmod sigmoid tanh"
)
_ELEMENTWISE = {name: name for name in _SAME_NAME} | {"eq": "equal"}
_ELEMENTWISE |= {"lt": "less", "le": "at_most", "gt": "less", "ge": "at_most"}
_VIEWS = _names(
    "view _unsafe_view _reshape_alias alias t transpose permute expand squeeze unsqueeze select "
    "slice split split_with_sizes unsafe_split unsafe_split_with_sizes unbind diagonal unfold"
)
_COPIES = _names("clone cat stack flip roll repeat reflection_pad1d replication_pad1d")
_INDEXING = _names("index index_select gather")
_RANKINGS = _names("argmax topk sort")
# These may take integer arguments to integers, and then run before the loop as they are.
_ON_INTEGERS = _names(
    "_to_copy add sub rsub mul neg abs div floor_divide fmod remainder clamp clamp_min clamp_max"
)

# A product without a weight is a sum of elementwise ones, which pays only if it is small or thin.
_MOST_MULTIPLIED, _NARROW = 1 << 14, 8


class Lowering:
    """Operators that run inside the `tracer` come back here."""

    def __init__(self, twins: Twins, tracer: Any) -> None:
        self.twins, self.tracer = twins, tracer
        self.arithmetic = Arithmetic(twins.addresses, twins.dtype)

    def __call__(self, op: Any, args: Any, named: Any, result: Any, detached: bool) -> None:
        name, results = op.overloadpacket.__name__, tree_leaves(result)
        if name in _VIEWS and op is not torch.ops.aten.view.dtype:
            twins = tree_leaves(op(self.twins[args[0]], *args[1:], **named))
        else:
            twins = self._computed(name, op, args, named, results[0])
            twins = [t if t is None else like(y, t) for y, t in zip(results, twins, strict=True)]
        for tensor, twin in zip(results, twins, strict=True):
            if twin is None:
                continue
            self.twins.expect_dtype(tensor, integers=True)
            computed = is_integer(tensor) and tensor.numel() and name not in _VIEWS
            if computed and not self.arithmetic.is_exact(twin, tensor.dtype):
                raise Unfusable("it computes integers that may be too large for a float")
            if (name == "detach" or detached) and tensor.numel() and not is_integer(tensor):
                twin = like(tensor, self.arithmetic.elementwise("detach", [twin], tensor.shape))
            if name == "detach" or (detached and name in _VIEWS):
                self.twins.protect(tensor, "a tensor that has a detached alias")
            self.twins[tensor] = twin

    def _computed(self, name: str, op: Any, args: Any, named: Any, result: Tensor) -> list[Any]:
        x, twins = args[0], self.twins
        if name.startswith("bitwise") and result.dtype != torch.bool:
            raise Unfusable(f"there is no primitive for {op} on integers")
        if (
            name in _ON_INTEGERS
            and (twin := self._on_integers(op, args, named, result)) is not None
        ):
            return [twin]
        wraps = name == "remainder" and type(args[1]) is int  # as `take_along_dim` does its indices
        if wraps and self.arithmetic.is_within(twins[x], 0, args[1] - 1):
            return [twins[x]]
        if name in RULES:
            with self.tracer:
                found = RULES[name](*args, **named)
            if found is not NotImplemented:
                return [y if y is None else twins.of(y) for y in tree_leaves(found)]
        if name in _COPIES:
            if len({is_integer(t) for t in tree_leaves(x)}) > 1:  # whose result is promoted
                raise Unfusable("it joins integers and floats")
            parts = [twins.of(t) for t in x if t.numel()] if name in ("cat", "stack") else None
            return [op(parts or twins[x], *args[1:], **named)]
        if name in _INDEXING:
            return [self._indexed(name, op, args, named)]
        if name == "index_put" and x in twins and not any(args[3:]):
            return [op(twins[x], tree_map(twins.fixed_index, args[1]), twins.of(args[2]))]
        if name in ("scatter", "scatter_add") and not named and args[2] in twins:
            return [self._scattered(name == "scatter_add", *args)]
        if name in _RANKINGS:
            return getattr(self, f"_{name}")(*args, **named)
        if name == "detach":
            return [twins[x]]
        if name == "_to_copy" and result.device == x.device:
            return [self._converted(x, result)]
        if name in _ELEMENTWISE and not named.get("decimals"):
            primitive = "maximum" if name == "add" and result.dtype == torch.bool else name
            operands = [*map(twins.of, args[::-1] if name in ("gt", "ge") else args)]
            return [self.arithmetic.elementwise(_ELEMENTWISE[primitive], operands, result.shape)]
        if name in ("sum", "amax", "cumsum", "_softmax", "native_layer_norm"):
            twin = self.arithmetic.along(name, twins[x], *args[1:]).view(result.shape)
            return [twin, None, None] if name == "native_layer_norm" else [twin]
        if name in ("mm", "addmm", "bmm") and not is_integer(result):
            return [self._product(args[-2], args[-1], args[0] if name == "addmm" else None)]
        if name == "embedding" and any(args[3:]):
            raise Unfusable("its embedding has sparse or scale_grad_by_freq")
        if name == "embedding" and x not in twins:
            return [self._lookup(x, args[1], args[2:3])]
        raise Unfusable(f"there is no primitive for {op}")

    def _converted(self, x: Tensor, result: Tensor) -> Tensor:
        if is_integer(result) and x.is_floating_point():
            raise Unfusable("it rounds floats to integers")
        if result.dtype == torch.bool != x.dtype:
            with self.tracer:
                truth = x != 0
            return self.twins[truth]
        twin = self.twins[x]
        return self.arithmetic.elementwise("cast", [twin], result.shape) if is_integer(x) else twin

    def _on_integers(self, op: Any, args: Any, named: Any, result: Tensor) -> Tensor | None:
        tensors = [each for each in args if isinstance(each, Tensor)]
        if not is_integer(result) or any(each.dtype != tensors[0].dtype for each in tensors):
            return None
        call = IntegerCall(op, tuple(... if isinstance(x, Tensor) else x for x in args), named)
        twins, floats = [*map(self.twins.of, tensors)], tensors[0].is_floating_point()
        return self.arithmetic.on_integers(call, twins, result.shape, floats)

    # Products

    def _product(self, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        twins = self.twins
        if a.dim() == 2 and a in twins and b not in twins and b.shape[1] > 1 and bias not in twins:
            return self._linear(a, b, bias)
        sides = *a.shape[-2:], b.shape[-1]
        work = a.numel() * b.shape[-1] // twins.batch
        if a in twins and b in twins and min(sides) >= _NARROW and work > _MOST_MULTIPLIED:
            raise Unfusable(
                "it multiplies large matrices of each sequence, which a loop does faster"
            )
        with self.tracer:
            if bias is not None:
                found = a @ b + bias
            elif b in twins and a not in twins:
                found = (b.mT @ a.mT).mT
            elif b in twins or b.shape[-1] == 1:
                found = (a[..., None] * b[..., None, :, :]).sum(-2)
            else:  # a weight in blocks
                found = torch.stack([x @ block for x, block in zip(a, b.unbind(), strict=True)])
        return twins[found]

    def _linear(self, x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        def split(depths: list[int]) -> list[Node]:
            with self.tracer:
                weights = matrix.t().split(depths, 1) if len(depths) > 1 else [matrix.t()]
            return [self.twins.shared_leaf("weight", each) for each in weights]

        biases = [] if bias is None else [self.twins.shared_leaf("shared", bias)]
        return self.arithmetic.linear(self.twins[x], split, biases)

    # Indices

    def _argmax(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> list[Tensor]:
        twin, dim = (self.twins[x].flatten(), 0) if dim is None else (self.twins[x], dim)
        index = self.arithmetic.ranks(twin, dim, Ranking(twin.shape[dim], 1, True))
        return [index if keepdim else index.squeeze(dim)]

    def _sort(self, x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> list[Tensor]:
        return self._ranked(x, dim, Ranking(x.shape[dim], x.shape[dim], descending))

    def _topk(
        self, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> list[Tensor]:
        return self._ranked(x, dim, Ranking(x.shape[dim], k, largest, False, sorted))

    def _ranked(self, x: Tensor, dim: int, ranking: Ranking) -> list[Tensor]:
        index = self.arithmetic.ranks(self.twins[x], dim, ranking)
        return [self.arithmetic.indexed("take", self.twins[x], dim, index, ranking.n), index]

    def _indexed(self, name: str, op: Any, args: Any, named: Any) -> Tensor:
        twins, (x, *rest) = self.twins, args
        indices: Any = rest[0] if name == "index" else [None] * (rest[0] % x.dim()) + [rest[1]]
        *before, index = indices
        if index in twins and index.dtype not in MASKS:
            if name == "gather":
                dim = len(before)
                return self.arithmetic.indexed("take", twins.of(x), dim, twins[index], x.shape[dim])
            if not before and x not in twins:
                with self.tracer:
                    table = x.reshape(len(x), -1)
                rows = self._lookup(table, index, (), wraps=name == "index")
                return rows.view(*index.shape, *x.shape[1:])
            if len(before) == 1 == index.dim() and before[0] in twins.numberings:
                own = twins[index].view(-1, *[1] * (x.dim() - 1)).expand(-1, 1, *x.shape[2:])
                return self.arithmetic.indexed("take", twins.of(x), 1, own, x.shape[1], wraps=True)[
                    :, 0
                ]
        return op(twins.of(x), *tree_map(twins.fixed_index, rest), **named)

    def _scattered(self, adds: bool, x: Tensor, dim: int, index: Tensor, values: Any) -> Tensor:
        twins, arithmetic = self.twins, self.arithmetic

        def put(twin: Tensor, apart: bool = False) -> Tensor:
            found = arithmetic.indexed("put", twin, dim, twins[index], x.shape[dim], apart=apart)
            if found.shape != x.shape:
                raise Unfusable("it scatters into only a part of a tensor")
            return found

        if adds:
            return arithmetic.elementwise("add", [twins.of(x), put(twins.of(values))], x.shape)
        new = put(twins[values], apart=True) if values in twins else twins.of(values)
        if values not in twins and new.dim():
            raise Unfusable("it scatters values that all sequences share")
        hits = put(twins.of(1).expand(index.shape))
        return arithmetic.elementwise("where", [hits, new, twins.of(x)], x.shape)

    def _lookup(
        self, table: Tensor, ids: Tensor, padding: Sequence[int], wraps: bool = False
    ) -> Tensor:
        if self.arithmetic.node(self.twins[ids]).integer:
            node = self.twins.shared_leaf("weight", table)
            return self.arithmetic.lookup(self.twins[ids], node, table.shape[1], padding, wraps)
        with self.tracer:  # inside the loop, only a product reads a weight
            if padding and padding[0] >= 0:
                is_padding = torch.arange(len(table), device=table.device) == padding[0]
                table = table.detach().where(is_padding[:, None], table)
            rows = one_hot(ids, len(table), table.dtype) @ table
        return self.twins[rows]


def one_hot(ids: Tensor, n: int, dtype: torch.dtype) -> Tensor:
    return ids.new_zeros((*ids.shape, n), dtype=dtype).scatter(-1, ids[..., None], 1)
