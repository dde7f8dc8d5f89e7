"""The primitives that a step is made of.

A node stands for `width` numbers of one sequence, so no graph knows the size of the batch. A truth
value is 0 or 1. Besides the elementwise ops, whose arguments all have one width, there are:

    op           arguments        detail
    leaf                          its kind and number
    constant                      its value
    slice        x                the start
    join         parts
    gather       x                the columns; `scatter` is its transpose
    expand       x                (outer, n, inner): [outer, inner] to [outer, n, inner]
    sum          x                the same, the other way
    max          x                n: [groups, n] to [groups]
    cumsum       x                n, and whether from the end
    softmax      x                n
    normalize    x                n and epsilon: to a mean of 0 and a variance of 1
    product      x, weight, bias  the groups: [groups, depth] to [groups, units]. Bias is optional
    lookup       ids, table       the options of `embedding`
    ranks        x                a `Ranking`: [groups, n] to the indices [groups, k]
    take         x, indices       (n, k): [groups, n] to [groups, k]; `put` is its transpose
    integer      any              an `IntegerCall`
    cast         integers
    detach       x
"""

import enum
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import torch

MOVES = frozenset({"slice", "join", "gather", "expand"})
COMPARISONS = frozenset({"less", "at_most", "equal"})


class Level(enum.IntEnum):
    """How often a value changes."""

    SHARED = 0  # it follows from the weights
    SEQUENCE = 1  # or also from the context
    TOKEN = 2  # or also from the input and random numbers
    STEP = 3  # or also from the state


class Ranking(NamedTuple):
    n: int
    k: int
    descending: bool
    stable: bool = True  # as `sort` and `argmax` are. Otherwise it breaks ties as `topk` does
    sorted: bool = True


class IntegerCall(NamedTuple):
    """An elementwise function that gives integers. Each `...` stands for an argument's tensor."""

    function: Callable[..., torch.Tensor]
    args: tuple[Any, ...]
    named: dict[str, Any]


class Node:
    __slots__ = ("args", "detail", "integer", "level", "op", "truth", "width")

    def __init__(
        self, op: str, width: int, args: Iterable["Node"] = (), detail: Any = None
    ) -> None:
        self.op, self.width, self.args, self.detail = op, width, tuple(args), detail
        self.level: Level = max((arg.level for arg in self.args), default=Level.SHARED)
        # Whether no float can hold it. Counts and indices are small, and are kept in floats.
        self.integer: bool = op == "integer" or (op in MOVES and self.args[0].integer)
        self.truth: bool = op in COMPARISONS or (op in MOVES and all(x.truth for x in self.args))

    def __add__(self, other: "Node | float") -> "Node":
        return apply("add", self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return apply("sub", self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return apply("mul", self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return apply("div", self, other)

    def __neg__(self) -> "Node":
        return self * -1


class Step(NamedTuple):
    """What a loop computes. A `given` node comes from outside, with a row for each of its level."""

    given: tuple[Node, ...]
    states: tuple[Node, ...]
    outputs: tuple[Node, ...]
    updates: tuple[Node, ...]  # the next states

    @property
    def sources(self) -> tuple[Node, ...]:
        return self.given + self.states

    @property
    def results(self) -> tuple[Node, ...]:
        return self.outputs + self.updates

    def nodes(self) -> list[Node]:
        """Those that are computed."""
        return computed(self.results, set(self.sources))

    def rewritten(self, change: Callable[[Node], Node], new: Mapping[Node, Node] = {}) -> "Step":
        """With the `new` nodes in place of some sources, and `change` applied to all the rest."""
        found = dict(new)
        for node in self.nodes():
            args = [found.get(arg, arg) for arg in node.args]
            found[node] = change(Node(node.op, node.width, args, node.detail))
        outputs, updates = (tuple(found.get(n, n) for n in each) for each in self[2:])
        return self._replace(outputs=outputs, updates=updates)


def leaf(
    kind: str, number: int, width: int, level: Level, dtype: torch.dtype = torch.float32
) -> Node:
    node = Node("leaf", width, (), (kind, number))
    node.level, node.truth = level, dtype == torch.bool
    node.integer = not (node.truth or dtype.is_floating_point)
    return node


def constant(value: float, width: int) -> Node:
    return Node("constant", width, (), value)


def apply(op: str, *args: Node | float) -> Node:
    """An elementwise op."""
    width = next(arg.width for arg in args if isinstance(arg, Node))
    return Node(op, width, [a if isinstance(a, Node) else constant(a, width) for a in args])


def part(x: Node, start: int, width: int) -> Node:
    if width == x.width:
        return x
    if x.op == "constant":
        return constant(x.detail, width)
    if x.op == "slice":
        return part(x.args[0], x.detail + start, width)
    if x.op == "join":
        for at, piece in placed(x.args):
            if at <= start and start + width <= at + piece.width:
                return part(piece, start - at, width)
    return Node("slice", width, [x], start)


def join(parts: Collection[Node]) -> Node:
    if len(parts) == 1:
        return next(iter(parts))
    return Node("join", sum(each.width for each in parts), parts)


def expand(x: Node, outer: int, n: int, inner: int) -> Node:
    if x.op == "constant":
        return constant(x.detail, x.width * n)
    return x if n == 1 else Node("expand", x.width * n, [x], (outer, n, inner))


def total(x: Node, outer: int, n: int, inner: int) -> Node:
    return x if n == 1 else Node("sum", outer * inner, [x], (outer, n, inner))


def placed(parts: Iterable[Node]) -> Iterable[tuple[int, Node]]:
    """Each with its start in their join."""
    start = 0
    for each in parts:
        yield start, each
        start += each.width


def ordered(roots: Iterable[Node], known: Collection[Node] = ()) -> list[Node]:
    """The roots and all that they need, arguments first. It does not look behind a `known` node."""
    found: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready or node in known:
            found[node] = None
        elif node not in found:
            stack += [(node, True), *[(arg, False) for arg in reversed(node.args)]]
    return list(found)


def computed(roots: Iterable[Node], known: Collection[Node]) -> list[Node]:
    return [node for node in ordered(roots, known) if node not in known]


def structure(roots: Collection[Node]) -> list[Any]:
    """Equal for graphs that compute the same."""
    numbers = {node: i for i, node in enumerate(ordered(roots))}
    nodes = [(n.op, n.width, repr(n.detail), [numbers[a] for a in n.args]) for n in numbers]
    return [nodes, [numbers[root] for root in roots]]
