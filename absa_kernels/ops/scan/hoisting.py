"""Moves work that does not depend on the state out of the loop."""

import enum

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Level, Node, Step

_FREE = frozenset({"constant", "slice", "expand"})  # which would only take more memory outside


class Tokens(enum.Enum):
    """How much leaves of the work on the input. That on the weights and the context always does.

    Each value that leaves is written to memory and read again, which on a CPU costs more than
    elementwise work does. It pays for a product only if the loop has few rows or large weights.
    """

    NOTHING = enum.auto()
    PRODUCTS = enum.auto()
    ALL = enum.auto()


def hoist(step: Step, tokens: Tokens) -> Step:
    """The step, given the nodes that are computed before the loop."""

    def leaves(node: Node) -> bool:
        if node.op in ("leaf", "integer") or any(arg.integer for arg in node.args):
            return True
        if node.level == Level.TOKEN and tokens != Tokens.ALL:
            return tokens == Tokens.PRODUCTS and node.op == "product"
        return node.op not in _FREE

    outside = {n for n in graph.ordered(step.results) if n.level < Level.STEP and leaves(n)}
    return step._replace(
        given=tuple(n for n in graph.ordered(step.results, outside) if n in outside)
    )


def with_resets(step: Step, resets: Node) -> Step:
    """The step, on states that are zero wherever `resets` is true."""
    zeroed = {
        state: graph.apply("where", graph.expand(resets, 1, state.width, 1), 0, state)
        for state in step.states
    }
    return step._replace(given=(*step.given, resets)).rewritten(lambda node: node, zeroed)
