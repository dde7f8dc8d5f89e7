"""The range of a count or an index, which shows that a float holds it, and that it is in bounds."""

import math

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Node

Range = tuple[float, float]  # the least and the greatest

_ANY = -math.inf, math.inf
_CHOICES = graph.MOVES | {"detach", "maximum", "minimum", "max"}


class Ranges(dict[Node, Range]):
    def __missing__(self, root: Node) -> Range:
        for node in graph.computed([root], self):
            self[node] = self._of(node, [self[arg] for arg in node.args])
        return self[root]

    def _of(self, node: Node, args: list[Range]) -> Range:
        if node.truth:
            return 0, 1
        match node.op:
            case "constant":
                return _ANY if math.isnan(node.detail) else (node.detail, node.detail)
            case "ranks":
                return 0, node.detail.n - 1
            case "take":
                return args[0]
            case "where":
                return _hull(*args[1], *args[2])
        if not args or not all(math.isfinite(end) for each in args for end in each):
            return _ANY
        (low, high), others = args[0], args[-1]
        match node.op:
            case "add":
                return low + others[0], high + others[1]
            case "sub":
                return low - others[1], high - others[0]
            case "mul":
                return _hull(*[a * b for a in (low, high) for b in others])
            case "abs":
                return 0, max(-low, high)
            case "fmod" if others[0] > 0:
                return min(low, 0), min(max(high, 0), others[1])
            case "sum" | "cumsum" | "put":
                n = node.detail[node.op != "cumsum"]
                return _hull(0, low * n, high * n)
        return _hull(*[end for each in args for end in each]) if node.op in _CHOICES else _ANY


def _hull(*ends: float) -> Range:
    return min(ends), max(ends)
