"""Merges a node into its only reader, which saves a pass over its values."""

from collections import Counter
from collections.abc import Sequence

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Node

# The instructions that do two elementwise ops. The first gives the second its first argument.
PAIRS = (
    *("mul_add", "add_add", "add_mul", "sub_mul", "mul_mul", "mul_sub"),
    *("mul_sigmoid_slope", "mul_tanh_slope", "add_sigmoid", "add_tanh"),
)
_PREFERRED = "product_add", *PAIRS


def fuse(roots: Sequence[Node], known: set[Node]) -> dict[Node, Node]:
    """Each node's replacement. A `sum` may then have two arguments, whose product it sums."""
    nodes = graph.computed(roots, known)
    uses = Counter([*roots, *[arg for node in nodes for arg in node.args]])
    found = {node: node for node in known}
    for node in nodes:
        op, args, detail = node.op, [found[arg] for arg in node.args], node.detail
        firsts = node.args if op in ("add", "mul") else node.args[:1]
        merged = {
            f"{found[x].op}_{op}": found[x] for x in firsts if uses[x] == 1 and x not in known
        }
        if name := next(filter(merged.__contains__, _PREFERRED), None):
            args.remove(first := merged[name])
            op, args, detail = name, [*first.args, *args], first.detail
        elif "mul_sum" in merged:
            args = [*merged["mul_sum"].args]
        found[node] = Node(op, node.width, args, detail)
    return found
