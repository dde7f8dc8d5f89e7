"""Steps that between them take every instruction, on tiles of sequences and on a shared tile."""

from collections.abc import Callable
from typing import ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.scan import graph, text
from absa_kernels.ops.scan.graph import Level, Node, Ranking, Step, apply, expand, part, total
from absa_kernels.ops.scan.op import Inputs

_SOURCE = 7  # the tokens that attention reads


def _leaf(level: Level, width: int) -> Node:
    return graph.leaf("sample", 0, width, level)


def _linear(x: Node, units: int) -> Node:
    """Its weights may be drawn with a variance of 1."""
    parameters = _leaf(Level.SHARED, units * x.width), _leaf(Level.SHARED, units)
    return Node("product", units, [x, *parameters], 1) * x.width**-0.5


def _normalised_lstm(x: Node, state: Node) -> list[Node]:
    n = state.width // 2
    gates = _linear(x, 4 * n) + _linear(part(state, 0, n), 4 * n)
    gates = Node("normalize", 4 * n, [gates], (4 * n, 1e-5)) * _leaf(Level.SHARED, 4 * n)
    i, f, o = (apply("sigmoid", part(gates, k * n, n)) for k in range(3))
    c = f * part(state, n, n) + i * apply("tanh", part(gates, 3 * n, n))
    h = o * apply("tanh", c)
    return [h, graph.join([h, c, *[part(state, 0, 1)] * (state.width % 2)])]


def _attention(x: Node, h: Node) -> list[Node]:
    n, memory = h.width, _leaf(Level.SEQUENCE, _SOURCE * h.width)
    scores = apply("tanh", memory + expand(_linear(h, n), 1, _SOURCE, n))
    weights = Node("softmax", _SOURCE, [total(scores, _SOURCE, n, 1) * n**-0.5], _SOURCE)
    read = total(memory * expand(weights, _SOURCE, n, 1), 1, _SOURCE, n)
    return [weights, apply("tanh", _linear(graph.join([x, read]), n))]


def _functions(x: Node, h: Node) -> list[Node]:
    n, y = h.width, apply("tanh", _linear(x, h.width) + h)
    terms = [apply(op, y) for op in ("abs", "sign", "floor", "round", "exp", "expm1")]
    terms += [apply(op, y + 2) for op in ("sqrt", "log", "log1p", "sin", "cos", "atan", "erf")]
    terms += [apply("pow", y + 2, h)]
    terms += [apply(op, y, h) for op in ("maximum", "minimum", "at_most", "equal")]
    terms += [apply("where", apply("less", y, h), apply("fmod", y, 0.75), h / (y + 2))]
    terms += [Node("cumsum", n, [y], (n, False)) * (1 / n)]
    terms += [Node("gather", n, [y], tuple(i * 3 % n for i in range(n)))]
    best = Node("ranks", 2, [y], Ranking(n, 2, True, False))
    terms += [Node("put", n, [Node("take", 2, [h, best], (n, 2)), best], (n, 2))]
    return [graph.join(terms), y]


# Of the input and the state, to the output and the next state; and the lengths of the batch.
_KINDS: list[tuple[Callable[[Node, Node], list[Node]], tuple[int, ...]]] = [
    (_normalised_lstm, (6, 1, 4)),
    (_attention, (5, 0, 3, 5, 1, 2, 4, 5, 5, 2, 3, 4, 1, 5, 3)),
    (_functions, (3, 2, 3, 1)),
]


def _text(kind: int, width: int, hidden: int) -> str:
    state = _leaf(Level.STEP, hidden)
    output, update = _KINDS[kind][0](_leaf(Level.TOKEN, width), state)
    nodes = graph.ordered([output, update])
    given = tuple(node for node in nodes if node.op == "leaf" and node is not state)
    return text.dumps(Step(given, (state,), (output,), (update,)))


class Samples(samples.Samples[Inputs]):
    """A variant has the widths of the input and the state, and the options kind and `reverse`."""

    named: ClassVar = {
        "Cell, LayerNorm LSTM 50 to 200": Variant("", widths=(50, 400), options=(0, False)),
        "Cell, attention, lengths": Variant("lengths", widths=(30, 70), options=(1, True)),
        "Cell, other functions": Variant("lengths", widths=(9, 37), options=(2, False)),
    }
    dtypes = (torch.float32,)

    def variant(self, x: Inputs) -> Variant:
        widths = x.input.shape[2], x.state.shape[1]
        kind = next(i for i in range(len(_KINDS)) if _text(i, *widths) == x.step)
        return Variant.of(x, widths=widths, options=(kind, x.reverse))

    def make(self, variant: Variant, random: Random) -> Inputs:
        (width, hidden), (kind, reverse) = variant.widths, variant.options
        step, lengths = _text(kind, width, hidden), _KINDS[kind][1]
        context, weights = (
            sum(node.width for node in text.loads(step).given if node.level == level)
            for level in (Level.SEQUENCE, Level.SHARED)
        )
        return Inputs(
            random.normal(max(lengths), len(lengths), width),
            random.normal(len(lengths), hidden),
            random.normal(len(lengths), context) if context else None,
            random.normal(weights),
            torch.tensor(lengths, device="cpu") if random.has("lengths") else None,
            step,
            bool(reverse),
        )
