"""The derivative of a step, in the same primitives."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Level, Node, Step, apply, expand, total

Piece = tuple[int, Node]  # a term of a gradient, with the column at which it starts


class Outer(NamedTuple):
    """A product whose weight or bias needs a gradient, which is summed over many steps at once."""

    product: Node
    d_output: Node


class Derivative(NamedTuple):
    d_outputs: tuple[Node | None, ...]  # leaves, as is the first of each pair below
    carried: dict[Node, tuple[Node, Node]]  # for a state, its gradient after the step and before
    d_given: dict[Node, list[Piece]]
    outers: list[Outer]

    def roots(self) -> list[Node]:
        """All that backward computes."""
        pieces = [piece for each in self.d_given.values() for _, piece in each]
        factors = [node for product, d in self.outers for node in (product.args[0], d)]
        return [*[d for _, d in self.carried.values()], *pieces, *factors]


class _Shortcut(NamedTuple):
    """The detail of the last of several nodes, whose joint derivative is simpler than theirs."""

    x: Node
    d_x: Callable[[Node, Node], Node]  # from the gradient of the result, and the result


def _total(x: Node, n: int) -> Node:
    return total(x, x.width // n, n, 1)


def _mean(x: Node, n: int) -> Node:
    return _total(x, n) * (1 / n)


def _spread(x: Node, n: int) -> Node:
    return expand(x, x.width, n, 1)


def elementary(node: Node) -> Node:
    """The same without `softmax` and `normalize`, which are whole only for PyTorch's sake."""
    if node.op == "softmax":
        (x,), n = node.args, node.detail
        powers = apply("exp", x - _spread(Node("max", x.width // n, [x], n), n))
        scale = _spread(apply("div", 1, _total(powers, n)), n)
        shortcut = _Shortcut(x, lambda d, y: (d - _spread(_total(d * y, n), n)) * y)
        return Node("mul", x.width, [powers, scale], shortcut)
    if node.op == "normalize":
        (x,), (n, epsilon) = node.args, node.detail
        centred = x - _spread(_mean(x, n), n)
        scale = _spread(apply("div", 1, apply("sqrt", _mean(centred * centred, n) + epsilon)), n)

        def d_x(d: Node, y: Node) -> Node:
            along = y * _spread(_total(d * y, n) * (-1 / n), n)
            return (along + d - _spread(_mean(d, n), n)) * scale

        return Node("mul", x.width, [centred, scale], _Shortcut(x, d_x))
    return node


def _doubled(d: Node) -> Node:
    return expand(d.args[0] * 2, *d.detail) if d.op == "expand" else d * 2


def _sum(d: Node, outer: int, n: int, inner: int) -> Node:
    """A constant factor waits for the sum, which is narrower."""
    if d.op == "mul" and d.args[1].op == "constant":
        return total(d.args[0], outer, n, inner) * d.args[1].detail
    return total(d, outer, n, inner)


def _extreme(d: Node, winner: Node, loser: Node) -> Node:
    """Equal values share the gradient."""
    shared = apply("where", apply("equal", winner, loser), d * 0.5, d)
    return apply("where", apply("less", winner, loser), 0, shared)


def _max(d: Node, y: Node, x: Node) -> list[Node]:
    hits = apply("equal", x, _spread(y, y.detail))
    return [hits * _spread(d / total(hits, y.width, y.detail, 1), y.detail)]


def _pow(d: Node, y: Node, x: Node, exponent: Node) -> list[Node]:
    slope = apply("where", exponent, exponent * apply("pow", x, exponent - 1), 0)
    flat = apply("equal", x, 0) * apply("at_most", 0, exponent)
    return [d * slope, d * apply("where", flat, 0, y * apply("log", x))]


def _product(d: Node, y: Node, x: Node, weight: Node, *bias: Node) -> list[Node]:
    return [Node("product", x.width, [d, Node("transposed", weight.width, [weight])], y.detail)]


# From the gradient d of a node y, and y's arguments, those of its first arguments. An op that is
# not here has none.
_RULES: dict[str, Callable[..., Sequence[Node | None]]] = {
    "add": lambda d, y, a, b: [d, d],
    "sub": lambda d, y, a, b: [d, -d],
    "mul": lambda d, y, a, b: [_doubled(d) * a] if a is b else [d * b, d * a],
    "div": lambda d, y, a, b: [quotient := d / b, -(quotient * y)],
    "maximum": lambda d, y, a, b: [_extreme(d, a, b), _extreme(d, b, a)],
    "minimum": lambda d, y, a, b: [_extreme(d, b, a), _extreme(d, a, b)],
    "where": lambda d, y, c, a, b: [None, apply("where", c, d, 0), apply("where", c, 0, d)],
    "abs": lambda d, y, x: [d * apply("sign", x)],
    "sqrt": lambda d, y, x: [d / (y + y)],
    "exp": lambda d, y, x: [d * y],
    "expm1": lambda d, y, x: [d * (y + 1)],
    "log": lambda d, y, x: [d / x],
    "log1p": lambda d, y, x: [d / (x + 1)],
    "pow": _pow,
    "sin": lambda d, y, x: [d * apply("cos", x)],
    "cos": lambda d, y, x: [-d * apply("sin", x)],
    "atan": lambda d, y, x: [d / (x * x + 1)],
    "fmod": lambda d, y, a, b: [d, d * apply("round", (y - a) / b)],
    "erf": lambda d, y, x: [d * apply("exp", -(x * x)) * (2 / math.sqrt(math.pi))],
    "sigmoid": lambda d, y, x: [apply("sigmoid_slope", d, y)],
    "tanh": lambda d, y, x: [apply("tanh_slope", d, y)],
    "slice": lambda d, y, x: [d],
    "join": lambda d, y, *parts: [graph.part(d, at, x.width) for at, x in graph.placed(parts)],
    "gather": lambda d, y, x: [Node("scatter", x.width, [d], y.detail)],
    "take": lambda d, y, x, index: [Node("put", x.width, [d, index], y.detail)],
    "put": lambda d, y, x, index: [Node("take", x.width, [d, index], y.detail)],
    "expand": lambda d, y, x: [_sum(d, *y.detail)],
    "sum": lambda d, y, x: [expand(d, *y.detail)],
    "max": _max,
    "cumsum": lambda d, y, x: [Node("cumsum", x.width, [d], (y.detail[0], not y.detail[1]))],
    "product": _product,
}


def derive(step: Step, wanted: Collection[Node], reached: Sequence[bool]) -> Derivative:
    """For the `wanted` of the given nodes, and the results that a gradient has `reached`.

    A state that none reaches, at the end or through other values, is left out, as it is by
    autograd. A gradient of zero would turn its infinite slopes into NaN.
    """
    nodes, active = step.nodes(), {*wanted, *step.states}
    for node in nodes:
        if node.op in _RULES and not active.isdisjoint(node.args):
            active.add(node)

    seeds = [
        graph.leaf("gradient", 0, y.width, Level.STEP) if each else None
        for y, each in zip(step.results, reached, strict=True)
    ]
    pieces: dict[Node, list[Piece]] = defaultdict(list)
    for result, seed in zip(step.results, seeds, strict=True):
        pieces[result] += [(0, seed)] if seed else []
    outers = []
    for node in reversed(nodes):
        if node not in active or not pieces[node]:
            continue
        d = assembled(pieces[node], node.width)
        if isinstance(node.detail, _Shortcut):
            pieces[node.detail.x].append((0, node.detail.d_x(d, node)))
            continue
        if node.op == "product" and not active.isdisjoint(node.args[1:]):
            outers.append(Outer(node, d))
        for arg, found in zip(node.args, _RULES[node.op](d, node, *node.args), strict=False):
            if found and arg in active:
                pieces[arg].append((node.detail if node.op == "slice" else 0, found))

    count = len(step.outputs)
    pairs = [*zip(step.states, seeds[count:], strict=True)]
    if any(pieces[state] and not seed for state, seed in pairs):
        return derive(step, wanted, [*reached[:count], *[bool(d or pieces[s]) for s, d in pairs]])
    carried = {s: (seed, assembled(pieces[s], s.width)) for s, seed in pairs if seed}
    d_given = {node: pieces[node] for node in step.given if node in wanted}
    return Derivative(tuple(seeds[:count]), carried, d_given, outers)


def assembled(pieces: Sequence[Piece], width: int) -> Node:
    """Their sum, which is zero where there is none."""
    cuts = sorted({0, width, *[at + end for at, piece in pieces for end in (0, piece.width)]})
    parts = []
    for start, end in itertools.pairwise(cuts):
        terms = [
            graph.part(piece, start - at, end - start)
            for at, piece in pieces
            if at <= start < at + piece.width
        ]
        parts.append(sum(terms[1:], terms[0]) if terms else graph.constant(0, end - start))
    return graph.join(parts)
