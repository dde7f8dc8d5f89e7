"""A step and its derivative on the CPU, through csrc/cpu/scan.cpp."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.core import memory
from absa_kernels.core.autograd import wants_gradient
from absa_kernels.core.definition import gradients
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.ops.scan import reference
from absa_kernels.ops.scan.derivative import Derivative, assembled, derive, elementary
from absa_kernels.ops.scan.graph import Level, Node, Step
from absa_kernels.ops.scan.packing import tiled
from absa_kernels.ops.scan.pool import borrow
from absa_kernels.ops.scan.program import Assembler, Code, Program, Space, integers

_TILE_ROWS = 48  # at most
_CHUNK_TOKENS, _CHUNK_FLOATS = 384, 1 << 16  # the least of each between two weight gradients
_MOST_COPIED = 1 << 20  # floats, if each tile is to sum the weights' gradients by itself
_LARGE = 1 << 19  # weights that come from L3 even when they are split
_PARTIAL_FLOATS = 1 << 16  # for each task, over which it spreads its sums
_LEAST_WORK = 2e5  # multiply-adds for each thread, as in csrc/cpu/threads.h
_LEAST_SHARE = 1 << 16  # the weights of a thread that meets the others at every step

Flags = tuple[bool, ...]
Sizes = tuple[int, ...]
Buffers = dict[Hashable, Tensor]


class Tiling(NamedTuple):
    steps: int
    tiles: int
    members: int  # the threads that share the one tile, or 1
    offsets: Tensor
    bounds: Tensor

    @classmethod
    def of(cls, sizes: Sizes, program: Program, weights: int) -> "Tiling":
        batch = sizes[0]
        threads = min(torch.get_num_threads(), 1 + int(program.work * sum(sizes) / _LEAST_WORK))
        members = min(threads, weights // _LEAST_SHARE)
        # A product on few rows waits for its weights, so it is better to split those.
        few = 4 if weights <= _LARGE else 12
        if members > 1 and batch < few * members and batch <= _TILE_ROWS:
            return cls(len(sizes), 1, members, *tiled(sizes, 1))
        offsets, bounds = tiled(sizes, min(threads * -(-batch // (threads * _TILE_ROWS)), batch))
        return cls(len(sizes), len(bounds) - 1, 1, offsets, bounds)


class Counts(NamedTuple):
    weight_count: int
    gradient_count: int
    chunk_steps: int
    copies: int
    partials: int
    backwards: bool


@native.kernel("Scan")
def absa_scan(
    code: Code,
    weights: Tensor,
    frozen: Tensor | None,
    gradients: Tensor | None,
    buffers: Tensor,
    tiling: Tiling,
    counts: Counts,
) -> None: ...


def addresses(tensors: Sequence[Tensor]) -> Tensor:
    return integers([each.data_ptr() for each in tensors])


class Backward(NamedTuple):
    program: Program
    gradients: Tensor  # the `WeightGradient`s of scan.cpp
    chunks: dict[Hashable, int]  # the width of each buffer that has a row for a chunk's tokens
    partial: set[Node]  # the shared nodes whose gradient each task sums apart
    unreached: set[Node]  # the given nodes that only feed outputs without a gradient


class Kernel:
    """Runs one step over many. Its programs are made as they are first needed.

    A buffer of a source is named by its node, and any other by a word and a node or a number.
    """

    def __init__(self, step: Step) -> None:
        self.definition, self.step = step, step.rewritten(elementary)
        products = [node for node in self.step.nodes() if node.op == "product"]
        self.weights = {node.args[1] for node in products}
        self.weight_floats = sum(weight.width for weight in self.weights)
        self.products: dict[Hashable, Node] = {node.args[1]: node for node in products}
        self._forwards: dict[Flags | None, tuple[Program, list[Node]]] = {}
        self._backwards: dict[tuple[Flags, Flags], Backward] = {}

    def __call__(self, sizes: Sizes, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """As `reference.Loop`."""
        tensors = [*map(self._readable, self.step.sources, tensors)]
        if wants_gradient(tensors):
            return _apply(self, sizes, *tensors)
        return self.forward(sizes, tensors, None)

    def products_in_order(self) -> list[Node]:
        """That in which `frozen` takes their weights."""
        program = self._forward(None)[0]
        return [self.products[program.buffers[buffer - 1]] for buffer, _ in program.weights]

    def frozen(self, sizes: Sizes, tensors: Tensors, table: Tensor | None) -> Sequence[Tensor]:
        """Without gradients, on a `table` of packed weights."""
        pairs = zip(self.step.sources, tensors, strict=True)
        tensors = [x if node in self.weights else self._readable(node, x) for node, x in pairs]
        return self.forward(sizes, tensors, None, table)

    def _readable(self, node: Node, x: Tensor) -> Tensor:
        if node in self.weights and 1 in x.stride():
            return x
        return x.float().contiguous()

    def forward(
        self, sizes: Sizes, tensors: Tensors, wanted: Flags | None, frozen: Tensor | None = None
    ) -> list[Tensor]:
        """The results, and then what backward needs for the `wanted` of the given nodes."""
        step, like, tokens = self.step, tensors[-1], sum(sizes)
        program, saved = self._forward(wanted)
        buffers: Buffers = dict(zip(step.given, tensors, strict=False))
        made: Buffers = {
            ("output", i): empty((tokens, node.width), like) for i, node in enumerate(step.outputs)
        }
        for node, initial in zip(step.states, tensors[len(step.given) :], strict=True):
            made[node] = empty(initial.shape, like).copy_(initial)
        made |= {("saved", node): borrow(tokens, node.width, like) for node in saved}
        tiling = Tiling.of(sizes, program, self.weight_floats)
        _launch(program, buffers | made, tiling, len(sizes), frozen=frozen)
        return [*made.values()]

    def backward(self, sizes: Sizes, tensors: Tensors, grads: Tensors, wanted: Flags) -> Tensors:
        """`tensors` are the sources and then what was saved."""
        step, like = self.step, tensors[len(self.step.given)]
        d_outputs, d_last = grads[: len(step.outputs)], grads[len(step.outputs) :]
        plan = self._backward(wanted, tuple(each is not None for each in d_outputs))
        tiling = Tiling.of(sizes, plan.program, self.weight_floats)

        buffers: Buffers = dict(zip(step.given, tensors, strict=False))
        saved = zip(self._forward(wanted)[1], tensors[len(step.sources) :], strict=True)
        buffers |= {("saved", node): each for node, each in saved}
        buffers |= {("output", i): d.contiguous() for i, d in enumerate(d_outputs) if d is not None}
        for node, d in zip(step.states, d_last, strict=True):
            carried = buffers["gradient", node] = empty((len(like), node.width), like)
            carried.zero_() if d is None else carried.copy_(d)
        copies = tiling.tiles if tiling.tiles * self.weight_floats <= _MOST_COPIED else 1
        summed = 1 + sum(node.width for node in plan.partial)
        partials = min(len(sizes), 1 + _PARTIAL_FLOATS // summed)
        for node in itertools.compress(step.given, wanted):
            shape = buffers[node].shape
            if node.level == Level.SHARED:
                parts = tiling.tiles * tiling.members * partials if node in plan.partial else copies
                sums = (
                    borrow(parts, node.width, like) if parts > 1 else empty((1, node.width), like)
                )
                buffers["gradient", node] = sums.zero_()
            elif node.level == Level.SEQUENCE:
                buffers["gradient", node] = empty(shape, like).zero_()
            elif node.op == "leaf":  # whose gradient the user may keep
                buffers["gradient", node] = empty(shape, like)
            else:
                buffers["gradient", node] = borrow(sum(sizes), node.width, like)
        rows = max(_CHUNK_TOKENS, _CHUNK_FLOATS // max(sum(plan.chunks.values()), 1))
        chunks = -(-len(sizes) * sizes[0] // (rows * copies)) if len(plan.gradients) else 1
        steps = -(-len(sizes) // chunks)
        buffers |= {name: borrow(steps * sizes[0], n, like) for name, n in plan.chunks.items()}

        _launch(
            plan.program,
            buffers,
            tiling,
            steps,
            gradients=plan.gradients,
            copies=copies,
            partials=partials,
        )
        for node in itertools.compress(step.given, wanted):
            if node.level == Level.SHARED:
                sums = buffers["gradient", node]
                total = sums.sum(0) if len(sums) > 1 else sums
                buffers["gradient", node] = total.view(buffers[node].shape)
        return [None if n in plan.unreached else buffers.get(("gradient", n)) for n in step.sources]

    def _derive(self, wanted: Flags, reached: Flags) -> Derivative:
        return derive(self.step, set(itertools.compress(self.step.given, wanted)), reached)

    def _assembler(self) -> Assembler:
        assembler = Assembler()
        for node in self.step.given:
            assembler.load(node, node, node.level)
        return assembler

    def _forward(self, wanted: Flags | None) -> tuple[Program, list[Node]]:
        if wanted not in self._forwards:
            step, code = self.step, self._assembler()
            saved = (
                [] if wanted is None else self._derive(wanted, (True,) * len(step.outputs)).saved
            )
            for state, update in zip(step.states, step.updates, strict=True):
                code.carry(update, code.load(state, state, Space.SEQUENCE))
            for node in saved:
                code.store(node, code.buffer(("saved", node), Space.TOKEN, node.width))
            for i, node in enumerate(step.outputs):
                code.store(node, code.buffer(("output", i), Space.TOKEN, node.width))
            self._forwards[wanted] = code.assemble(), saved
        return self._forwards[wanted]

    def _backward(self, wanted: Flags, reached: Flags) -> Backward:
        if (wanted, reached) not in self._backwards:
            self._backwards[wanted, reached] = self._assemble(self._derive(wanted, reached))
        return self._backwards[wanted, reached]

    def _assemble(self, derivative: Derivative) -> Backward:
        code, places = self._assembler(), {}
        for node in derivative.saved:
            code.load(node, ("saved", node), Space.TOKEN)
        for i, seed in enumerate(derivative.d_outputs):
            if seed:
                code.load(seed, ("output", i), Space.TOKEN)
        carried = zip(self.step.states, derivative.d_updates, derivative.d_states, strict=True)
        for state, seed, d_state in carried:
            code.carry(d_state, code.load(seed, ("gradient", state), Space.SEQUENCE))

        partial = {n for n, d in derivative.d_given.items() if d and n.level == Level.SHARED}
        for node, pieces in derivative.d_given.items():
            space = Space.PARTIAL if node in partial else node.level
            place = places[node] = code.buffer(("gradient", node), space, node.width)
            if node.level == Level.TOKEN:
                code.store(assembled(pieces, node.width), place)
            for start, piece in pieces if node.level != Level.TOKEN else ():
                code.accumulate(piece, place.at(start))

        chunks: dict[Hashable, int] = {}
        lasting = {node: home for node, home in code.homes.items() if home.space == Space.TOKEN}
        lasting |= {node: place for node, place in code.stores if place.space == Space.TOKEN}
        table = []
        for product, d_output in derivative.outers:
            (x, *parameters), groups = product.args, product.detail
            targets = [places[each].buffer if each in places else -1 for each in parameters]
            row = [groups, d_output.width // groups, x.width // groups, *[*targets, -1][:2]]
            for node in x, d_output:
                if node not in lasting:
                    chunks["chunk", node] = node.width
                    lasting[node] = code.buffer(("chunk", node), Space.CHUNK, node.width)
                    code.store(node, lasting[node])
                row += lasting[node].at(0, node.width // groups)
            table.append(row)
        unreached = {node for node, pieces in derivative.d_given.items() if not pieces}
        unreached -= {each for product, _ in derivative.outers for each in product.args[1:]}
        return Backward(code.assemble(), integers(table), chunks, partial, unreached)


def _launch(
    program: Program,
    buffers: Mapping[Hashable, Tensor],
    tiling: Tiling,
    chunk_steps: int,
    frozen: Tensor | None = None,
    gradients: Tensor | None = None,
    copies: int = 1,
    partials: int = 1,
) -> None:
    tensors = [program.constants, *[buffers[name] for name in program.buffers]]
    weights = []
    for buffer, transposed in program.weights:
        order = slice(None, None, -1 if transposed else 1)
        weights.append([buffer, *tensors[buffer].shape[order], *tensors[buffer].stride()[order]])
    outers = 0 if gradients is None else len(gradients)
    counts = Counts(len(weights), outers, chunk_steps, copies, partials, gradients is not None)
    absa_scan(
        program.code, integers(weights), frozen, gradients, addresses(tensors), tiling, counts
    )


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, sizes: Sizes, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.kernel, ctx.sizes, ctx.described = kernel, sizes, memory.describe(tensors)
        ctx.wanted = ctx.needs_input_grad[2 : 2 + len(kernel.step.given)]
        found, results = kernel.forward(sizes, tensors, ctx.wanted), len(kernel.step.results)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, *found[results:])
        return tuple(found[:results])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        kernel, saved = ctx.kernel, ctx.saved_tensors
        sources = saved[: len(kernel.step.sources)]
        if memory.describe(sources) != ctx.described:
            raise RuntimeError("a tensor changed its shape, dtype or device before backward")
        stock = torch.is_grad_enabled() or internals.transforming()  # twice over, or under vmap
        if not stock and memory.all_plain((*saved, *grads)):
            # Hooks on saved tensors may give them back with other strides.
            tensors = [*map(kernel._readable, kernel.step.sources, sources)]
            tensors += [each.contiguous() for each in saved[len(sources) :]]
            return None, None, *kernel.backward(ctx.sizes, tensors, grads, ctx.wanted)
        given = dict(enumerate(memory.materialised("a saved tensor", each) for each in sources))
        wanted = dict(itertools.compress(given.items(), ctx.needs_input_grad[2:]))

        def again(leaves: dict[int, Tensor]) -> Tensors:
            return reference.Loop(kernel.definition)(ctx.sizes, [*(given | leaves).values()])

        return None, None, *map(gradients(again, wanted, grads).get, given)


_apply = internals.bare_apply(_Scan)
