"""Turns nodes into the instructions of csrc/cpu/scan.h, and gives each value a place.

Slices and broadcasts become strides. The parts of a join are computed in place, and so is a next
state once the last one has been read.
"""

import enum
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends.native import isa
from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.fusion import PAIRS, fuse
from absa_kernels.ops.scan.graph import Node

OPCODES = (
    *("copy", "add", "sub", "mul", "div", "maximum", "minimum"),
    *("less", "at_most", "equal", "where", "abs", "sign", "floor", "round"),
    *("sqrt", "exp", "expm1", "log", "log1p", "pow", "sin", "cos", "atan", "erf", "fmod"),
    *("sigmoid", "tanh", "sigmoid_slope", "tanh_slope"),
    *PAIRS,
    *("sum_lanes", "sum_groups", "max", "cumsum", "gather", "scatter"),
    *("ranks", "take", "put", "product"),
)
_VIEWS = frozenset({"constant", "slice", "detach", "expand", "transposed"})
_PRODUCTS = frozenset({"product", "product_add"})
_ELEMENTWISE = frozenset(OPCODES[: OPCODES.index("sum_lanes")])
_BLOCK_VECTORS = 256  # of a stretch's widest value, so that a few such stay in L1
_LINE = 16  # floats


class Space(enum.IntEnum):
    """What a buffer has one row for. The first three are the levels of the same names."""

    SHARED = 0
    SEQUENCE = 1
    TOKEN = 2
    SAVED = 3
    CHUNK = 4
    PARTIAL = 5
    TILE = 6
    BLOCK = 7


class Operand(NamedTuple):
    space: int = Space.SHARED
    buffer: int = 0  # which holds the constants
    offset: int = 0
    pitch: int = 0
    group_stride: int = 0
    lane_stride: int = 0

    def at(self, start: int, group_stride: int = 0) -> "Operand":
        offset, stride = self.offset + start * self.lane_stride, group_stride * self.lane_stride
        return Operand(self.space, self.buffer, offset, self.pitch, stride, self.lane_stride)


class Instruction(NamedTuple):
    op: str
    groups: int
    width: int
    detail: int
    operands: Sequence[Operand]  # the result first


class Shape(NamedTuple):
    """How a node's columns are walked: by `repeats` instructions on `[groups, width]` each."""

    repeats: int
    groups: int
    width: int

    @classmethod
    def of(cls, outer: int, n: int, inner: int) -> "Shape":
        return cls(1, outer, n) if inner == 1 else cls(outer, n, inner)


class Code(NamedTuple):
    instructions: Tensor
    instruction_count: int
    indices: Tensor
    scratch_pitch: int


class Program(NamedTuple):
    code: Code
    constants: Tensor
    buffers: list[Hashable]  # the name of each after the constants
    weights: list[tuple[int, bool]]  # each one's buffer, and whether it is transposed
    work: int  # roughly, in multiply-adds for each token


class Assembler:
    def __init__(self) -> None:
        self.buffers: list[Hashable] = []
        self.homes: dict[Node, Operand] = {}
        self.stores: list[tuple[Node, Operand]] = []
        self.last_stores: list[tuple[Node, Operand]] = []
        self.code: list[Instruction] = []
        self.registers: list[int] = []  # their widths
        self.constants: list[float] = [0.0]
        self.indices: list[int] = []
        self.weights: list[tuple[int, bool]] = []

    def buffer(self, name: Hashable, space: int, width: int) -> Operand:
        self.buffers.append(name)
        return Operand(space, len(self.buffers), 0, width, 0, 1)._replace(
            pitch=0 if space == Space.SHARED else width
        )

    def load(self, node: Node, name: Hashable, space: int) -> Operand:
        self.homes[node] = self.buffer(name, space, node.width)
        return self.homes[node]

    def store(self, node: Node, place: Operand) -> None:
        self.stores.append((node, place))

    def accumulate(self, node: Node, place: Operand) -> None:
        before = graph.leaf("sum", 0, node.width, node.level)
        self.homes[before] = place
        self.store(node + before, place)

    def carry(self, node: Node, place: Operand) -> None:
        """Stores it when all else is done, since the place holds a value that others read."""
        self.last_stores.append((node, place))

    def assemble(self) -> Program:
        roots = [node for node, _ in self.stores + self.last_stores]
        fused = fuse(roots, set(self.homes))
        nodes = graph.computed([fused[root] for root in roots], set(self.homes))
        copies: dict[Node, list[Operand]] = defaultdict(list)
        for node, place in self.stores:
            if not self._settle(fused[node], place):
                copies[fused[node]].append(place)
        for node in reversed(nodes):
            for start, part in graph.placed(node.args if node.op == "join" else ()):
                self._settle(part, self._result(node).at(start))

        # What is only copied waits for any first products, so as not to need a stretch of its own.
        first = next((n for n in nodes if n.op not in _VIEWS | _PRODUCTS), None)
        uncomputed = [node for node in copies if node not in nodes]
        for node in nodes:
            self._copy_out(copies, uncomputed if node is first else ())
            if node.op not in _VIEWS:
                self._compute(node)
            self._copy_out(copies, [node])
        self._copy_out(copies, uncomputed)
        self._carry([(fused[node], place) for node, place in self.last_stores])
        return self._encode()

    # Places

    def _settle(self, node: Node, place: Operand) -> bool:
        """Has the node computed in that place, if it is still free to be."""
        free = node not in self.homes and node.op not in _VIEWS
        if free:
            self.homes[node] = place
        return free

    def _register(self, width: int) -> Operand:
        self.registers.append(width)
        return Operand(Space.TILE, len(self.registers) - 1, 0, width, 0, 1)

    def _result(self, node: Node) -> Operand:
        if node not in self.homes:
            self.homes[node] = self._register(node.width)
        return self.homes[node]

    def _home(self, node: Node) -> Operand:
        if node in self.homes:
            return self.homes[node]
        if node.op == "constant":
            self.constants.append(float(node.detail))
            return Operand(offset=len(self.constants) - 1)
        if node.op == "expand":
            self.homes[node] = self._copied(node)
            return self.homes[node]
        return self._home(node.args[0]).at(node.detail or 0)

    def _copied(self, node: Node) -> Operand:
        self._map("copy", place := self._register(node.width), [node])
        return place

    def _dense(self, node: Node) -> Operand:
        return home if (home := self._home(node)).lane_stride else self._copied(node)

    def _walk(self, node: Node, shape: Shape) -> list[Operand]:
        """The node in each of the shape's repeats. An `expand` that fits it is never made."""
        if node.op == "expand" and node not in self.homes:
            if node.args[0].width == 1:
                return [self._home(node.args[0])._replace(lane_stride=0)] * shape.repeats
            if Shape.of(*node.detail) == shape:
                return _reduced(self._home(node.args[0]), *node.detail)
        return _whole(self._home(node), shape)

    # Instructions

    def _emit(self, op: str, shape: Shape, *walks: Sequence[Operand], detail: int = 0) -> None:
        for operands in zip(*walks, strict=True):
            self.code.append(Instruction(op, shape.groups, shape.width, detail, operands))

    def _map(self, op: str, place: Operand, args: Sequence[Node]) -> None:
        spread = [x for x in args if x.op == "expand" and x not in self.homes]
        shapes = [Shape.of(*x.detail) for x in spread if x.args[0].width > 1]
        shape = min(shapes, default=Shape(1, 1, args[0].width))
        self._emit(op, shape, _whole(place, shape), *[self._walk(x, shape) for x in args])

    def _copy_out(self, copies: dict[Node, list[Operand]], nodes: Sequence[Node]) -> None:
        for node in nodes:
            for place in copies.pop(node, ()):
                self._map("copy", place, [node])

    def _compute(self, node: Node) -> None:
        op, x, place = node.op, node.args[0], self._result(node)
        if op == "join":
            for start, part in graph.placed(node.args):
                if self.homes.get(part) != place.at(start):
                    self._map("copy", place.at(start), [part])
        elif op == "sum":
            shape, factors = Shape.of(*node.detail), [*node.args, graph.constant(1, x.width)][:2]
            walks = _reduced(place, *node.detail), *[self._walk(each, shape) for each in factors]
            self._emit("sum_lanes" if node.detail[2] == 1 else "sum_groups", shape, *walks)
        elif op == "max":
            shape = Shape(1, node.width, node.detail)
            self._emit(op, shape, [place.at(0, 1)], self._walk(x, shape))
        elif op == "cumsum":
            shape = Shape(1, node.width // node.detail[0], node.detail[0])
            self._emit(op, shape, _whole(place, shape), self._walk(x, shape), detail=node.detail[1])
        elif op in ("gather", "scatter"):
            shape = Shape(1, node.width if op == "scatter" else 1, len(node.detail))
            self._emit(op, shape, [place], [self._home(x)], detail=len(self.indices))
            self.indices += node.detail
        elif op in ("ranks", "take", "put"):
            self._by_indices(node, place)
        elif op in _PRODUCTS:
            self._product(node, place)
        else:
            self._map(op, place, node.args)

    def _by_indices(self, node: Node, place: Operand) -> None:
        n, k = node.detail[:2]
        groups = node.width // (n if node.op == "put" else k)
        walks = [self._walk(x, Shape(1, groups, x.width // groups)) for x in node.args]
        result = [place.at(0, node.width // groups)]
        self._emit(node.op, Shape(1, groups, n), result, *walks, detail=len(self.indices))
        self.indices += node.detail[1:]

    def _product(self, node: Node, place: Operand) -> None:
        (x, weight, *rest), groups = node.args, node.detail
        units, transposed = node.width // groups, weight.op == "transposed"
        addend = self._dense(rest.pop()).at(0, units) if node.op == "product_add" else Operand()
        bias = self._dense(rest[0]) if rest else Operand()
        operands = place.at(0, units), self._dense(x).at(0, x.width // groups), bias, addend
        self.code.append(Instruction("product", groups, weight.width, len(self.weights), operands))
        self.weights.append((self._home(weight).buffer, transposed))

    def _carry(self, stores: Sequence[tuple[Node, Operand]]) -> None:
        overwritten = {place[:2] for _, place in stores}
        sources = [
            self._copied(node) if (home := self._home(node))[:2] in overwritten else home
            for node, _ in stores
        ]
        shared = Counter(source[:2] for source in sources)
        for source, (node, place) in zip(sources, stores, strict=True):
            whole = source.space == Space.TILE and source[2:] == place[2:]
            if not (whole and shared[source[:2]] == 1 and self._move(source, place)):
                self._emit("copy", Shape(1, 1, node.width), [place], [source])

    def _move(self, register: Operand, place: Operand) -> bool:
        """Puts the place for the register throughout, unless that overwrites what is yet read."""
        first = next(i for i, each in enumerate(self.code) if each.operands[0][:2] == register[:2])
        for i, (op, *_, operands) in enumerate(self.code[first:]):
            for x in operands:
                in_step = i == 0 and op in _ELEMENTWISE and x[2:] == operands[0][2:]
                if x[:2] == place[:2] and not in_step:
                    return False
        for i, each in enumerate(self.code[first:], first):
            moved = [
                Operand(*place[:2], *x[2:]) if x[:2] == register[:2] else x for x in each.operands
            ]
            self.code[i] = each._replace(operands=moved)
        return True

    def _encode(self) -> Program:
        stretches = _stretches(self.code)
        widest: dict[int, int] = defaultdict(int)
        for stretch, each in zip(stretches, self.code, strict=True):
            widest[stretch] = max(widest[stretch], each.groups * each.width)
        places, pitch = _allocate(self.code, stretches, self.registers)
        rows, block = [], _BLOCK_VECTORS * (16 if isa() == "avx512" else 8)
        for stretch, (op, groups, width, detail, operands) in zip(
            stretches, self.code, strict=True
        ):
            row = [OPCODES.index(op), groups, width, detail, max(block // widest[stretch], 1)]
            for x in [*operands, *[Operand()] * 3][:4]:
                row += [*places[x.buffer], *x[2:]] if x.space == Space.TILE else x
            rows.append(row)
        work = sum(i.groups * i.width * (1 if i.op == "product" else 8) for i in self.code)
        constants = torch.tensor(self.constants, dtype=torch.float32, device="cpu")
        code = Code(integers(rows), len(rows), integers(self.indices), pitch)
        return Program(code, constants, self.buffers, self.weights, work)


def integers(values: Sequence[Any]) -> Tensor:
    return torch.tensor(values, dtype=torch.int64, device="cpu")


def _whole(home: Operand, shape: Shape) -> list[Operand]:
    return [home.at(i * shape.groups * shape.width, shape.width) for i in range(shape.repeats)]


def _reduced(home: Operand, outer: int, n: int, inner: int) -> list[Operand]:
    """A walk of `[outer, inner]` that keeps step with one of `[outer, n, inner]`."""
    if inner == 1:
        return [home.at(0, 1)._replace(lane_stride=0)]
    return [home.at(i * inner) for i in range(outer)]


def _stretches(code: Sequence[Instruction]) -> list[int]:
    """A number for each instruction: a product has its own, and those between two share one."""
    numbers, products = [], 0
    for each in code:
        products += each.op == "product"
        numbers.append(2 * products - (each.op == "product"))
    return numbers


def _allocate(
    code: Sequence[Instruction], stretches: Sequence[int], widths: Sequence[int]
) -> tuple[dict[int, tuple[Space, int]], int]:
    """Each register's space and place in scratch memory, and the floats that they take in all.

    A place is reused only at the same width and space, so that no block writes another's rows.
    """
    uses = defaultdict(list)
    for position, instruction in enumerate(code):
        for operand in instruction.operands:
            if operand.space == Space.TILE:
                uses[operand.buffer].append(position)
    places, size = {}, 0
    busy: dict[tuple[Space, int], dict[int, int]] = defaultdict(dict)  # until when, by start
    for register, (first, *_, last) in ((r, [each[0], *each]) for r, each in uses.items()):
        brief = stretches[first] == stretches[last] and code[first].op != "product"
        space = Space.BLOCK if brief else Space.TILE
        pool = busy[space, widths[register]]
        start = next((start for start, until in pool.items() if until < first), size)
        if start == size:
            size += -(-widths[register] // _LINE) * _LINE
        pool[start], places[register] = last, (space, start)
    return places, size
