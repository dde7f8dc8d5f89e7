"""Chooses the values of a step that forward saves for backward.

States, products and reductions cannot be computed again cheaply, and all else can. So the saved
values must cut every path from those to what backward reads, and the narrowest cut takes the fewest
trips to memory. For an LSTM it is the gates after their activations, and the states.
"""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Node, Step

Network = dict[Hashable, dict[Hashable, float]]  # what each edge can still carry

_COSTLY = frozenset({"product", "sum", "max", "ranks"})
# For each number. A view has to be copied, and an activation then need not be computed again.
_PRICE = 8
_PRICES = dict.fromkeys(["slice", "detach"], 9) | dict.fromkeys(["sigmoid", "tanh", "exp"], 7)


def saved_for(step: Step, roots: Iterable[Node]) -> list[Node]:
    """What backward needs of the step to compute the `roots`, apart from the given nodes."""
    forward = [*step.states, *step.nodes()]
    network: Network = defaultdict(lambda: defaultdict(float))
    for node in forward:
        network["in", node][node] = node.width * _PRICES.get(node.op, _PRICE)
        for origin in ["source"] if node.op in _COSTLY or node in step.states else node.args:
            network[origin]["in", node] = math.inf
    own = set(forward)
    for node in own.intersection(graph.ordered(roots, own)):
        network[node]["sink"] = math.inf
    late = _sink_side(network)
    return [node for node in forward if node in late and ("in", node) not in late]


def _sink_side(network: Network) -> set[Hashable]:
    """The smallest one of any minimum cut, by shortest augmenting paths."""
    origins: dict[Hashable, list[Hashable]] = defaultdict(list)
    for start, ends in [*network.items()]:
        for end in ends:
            origins[end].append(start)
            origins[start].append(end)
    while True:
        following: dict[Hashable, Hashable] = {"sink": None}
        queue = deque(following)
        while queue and "source" not in following:
            for start in origins[end := queue.popleft()]:
                if start not in following and network[start][end]:
                    following[start] = end
                    queue.append(start)
        if "source" not in following:
            return set(following)
        path: list[tuple[Hashable, Hashable]] = [("source", following["source"])]
        while (last := path[-1][1]) != "sink":
            path.append((last, following[last]))
        flow = min(network[start][end] for start, end in path)
        for start, end in path:
            network[start][end] -= flow
            network[end][start] += flow
