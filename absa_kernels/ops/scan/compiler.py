"""From a cell and one call to a plan that has been checked against the loop, or to a refusal.

All of that runs on a thread of its own, and on stand-ins for the cell's tensors. So it meets none
of the caller's modes, hooks and checkpoints, and it draws none of the caller's random numbers.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.backends.internals import tree_flatten, tree_leaves, uncached_parametrizations
from absa_kernels.core.probe import isolated
from absa_kernels.ops.scan.flat import Flat, row_shape
from absa_kernels.ops.scan.graph import Level
from absa_kernels.ops.scan.loop import Call, loop, step
from absa_kernels.ops.scan.packing import Packing
from absa_kernels.ops.scan.plan import Operands, Plan
from absa_kernels.ops.scan.refusal import Line, Unfusable, definition_of
from absa_kernels.ops.scan.stand_ins import Drawn, StandIns, unfused
from absa_kernels.ops.scan.tracing import Composites, Trace, Tracer
from absa_kernels.ops.scan.transcript import DEPENDS, Transcript, generalised
from absa_kernels.ops.scan.watching import Watch

_CHECKED_STEPS = 3
_TOLERANCES = {torch.float64: 1e-6, torch.float32: 2e-3}  # relative; rounding grows with each step
_HALF_TOLERANCE = 0.1


class Compiled:
    """What is known of a cell, for one kind of call and while the `guard` holds."""

    def __init__(self, cell: nn.Module, flat: Flat, native: bool) -> None:
        self.cell, self.native, self.differentiates = cell, native, torch.is_grad_enabled()
        self.structure, self.settings = flat.structure, flat.settings
        self.plan: Plan | None = None
        self.reason = ""  # why there is none
        self.batches: dict[int, str] = {}  # those that were checked, with any reason to refuse
        self.dtypes: dict[Hashable, list[torch.dtype] | str] = {}  # under autocast, likewise
        self.size_line: Line | None = None  # one that may read the size of the batch
        watch = Watch(cell, *flat.shared, *flat.settings)
        self.reason = self._isolated(lambda: self._compile(watch, flat))
        self.guard = watch.inventory.guard()

    def refusal(self, flat: Flat, tensors: Sequence[Tensor]) -> str:
        """Why this call must run as a loop. A cell may branch on the size of its batch."""
        if not self.reason and flat.batch not in self.batches:
            reason = f"{DEPENDS}, as a batch of {flat.batch} shows"
            self.batches[flat.batch] = self._isolated(lambda: self._rehearse(flat, tensors, reason))
        return self.reason or self.batches[flat.batch]

    def autocast_dtypes(self, flat: Flat, tensors: Sequence[Tensor]) -> list[torch.dtype] | str:
        """Those of the loop's results under the CPU's autocast, or why the plan cannot stand in."""
        dtype, steps = torch.get_autocast_dtype("cpu"), min(flat.steps, _CHECKED_STEPS)
        key = dtype, steps, flat.batch, flat.call.lengths is None, flat.kind()

        def find() -> None:
            input, state, context = flat.structure.unflatten(flat.probe(steps, flat.batch))
            lengths = None if flat.call.lengths is None else torch.full((flat.batch,), steps)
            call = Call(input, state, context, steps, flat.batch, lengths)
            with torch.autocast("cpu", dtype):
                self._rehearse(flat, tensors, "what it does depends on autocast")
                with self._aside(flat, steps):
                    results = loop(self.cell, call)
            self.dtypes[key] = [each.dtype for each in tree_leaves(results)]

        if key not in self.dtypes and (reason := self._isolated(find)):
            self.dtypes[key] = reason
        return self.dtypes[key]

    def _isolated(self, work: Callable[[], None]) -> str:
        """The reason why it failed, if it did."""
        threads = torch.get_num_threads()

        def run() -> str:
            try:
                if torch.get_num_threads() != threads:
                    torch.set_num_threads(threads)
                with torch.set_grad_enabled(self.differentiates), uncached_parametrizations():
                    work()
            except Unfusable as refusal:
                return refusal.text(self.size_line or definition_of(self.cell))
            except Exception as error:  # the loop raises it again, if it is the cell's own
                return Unfusable.because_of(error).text(definition_of(self.cell))
            return ""

        return isolated(run)

    def _compile(self, watch: Watch, flat: Flat) -> None:
        # The batch is told from other dimensions by its size, which is a prime that divides none.
        tensors = [*flat.shared, *self.cell.parameters(), *self.cell.buffers()]
        sizes = [n for each in tensors for n in each.shape]
        for x, level in flat.pairs():
            sizes += row_shape(x, level) if level != Level.SHARED else ()
        primes = (n for n in itertools.count(7) if all(n % k for k in range(2, n)))
        batches = (n for n in primes if all(size % n for size in sizes if size))
        (first, calls), (second, others) = (
            self._trace(watch, flat, n) for n in itertools.islice(batches, 2)
        )
        self.size_line = watch.line_of("len", "shape", "size", "numel", "squeeze")
        self.calls = generalised(calls, others)
        if first.structure() != second.structure():
            raise Unfusable(DEPENDS)
        self.plan = Plan(first)
        self._check(flat, [*flat.shared, *watch.inventory.tensors()], calls.batch)

    def _step(self, flat: Flat, leaves: Sequence[Any], watch: Watch, calls: Transcript) -> Any:
        x, state, context = flat.structure.unflatten(leaves)
        with calls, watch.observing():
            results = step(self.cell, x, state, *context)
        calls.note(results)
        return results

    def _rehearse(self, flat: Flat, tensors: Sequence[Tensor], otherwise: str) -> None:
        """Takes one step at the call's own size, which must make the calls that were traced."""
        leaves, watch = flat.first_step(flat.batch), Watch(self.cell, *flat.shared, *flat.settings)
        calls = Transcript(lambda: [*leaves, *tensors], flat.batch, self.calls, otherwise)
        with self._aside(flat, 1):
            self._step(flat, leaves, watch, calls)

    @contextlib.contextmanager
    def _aside(self, flat: Flat, steps: int) -> Iterator[None]:
        """For some steps whose values do not matter."""
        assert self.plan
        like, tokens = flat.states[0], steps * flat.batch
        noise = [like.new_full((tokens, node.width), 0.5) for node in self.plan.draws]
        with unfused(Drawn(noise, flat.batch) if noise else None), StandIns(fixed=False):
            yield

    def _trace(self, watch: Watch, flat: Flat, batch: int) -> tuple[Trace, Transcript]:
        stand_ins = StandIns(fixed=False)

        def locate(tensor: Tensor) -> int:
            original = stand_ins.originals.get(tensor, tensor)
            own = [*flat.shared, *watch.inventory.tensors()]
            if (number := next((i for i, t in enumerate(own) if t is original), None)) is None:
                raise Unfusable("it uses a tensor that comes from where no trace can follow")
            return number

        tracer = Tracer(batch, flat.states[0].dtype, locate)
        leaves = flat.first_step(batch)
        for number, level in enumerate(flat.levels):
            if level != Level.SHARED:
                tracer.argument(number, leaves[number], level)
        calls = Transcript(lambda: [*leaves, *flat.shared, *watch.inventory.tensors()], batch)
        with unfused(tracer), Composites(tracer), stand_ins:
            results = self._step(flat, leaves, watch, calls)
        (outputs, updates), self.results = map(tree_leaves, results), tree_flatten((*results,))[1]
        trace = tracer.finish(outputs, updates)
        if trace.results[len(outputs) :] != [(each.shape[1:], each.dtype) for each in flat.states]:
            raise Unfusable(
                "the state that it returns has other shapes or dtypes than it was given"
            )
        return trace, calls

    def _check(self, flat: Flat, tensors: Sequence[Tensor], batch: int) -> None:
        """Compares a few steps with the loop's, on the same random numbers."""
        assert self.plan
        differentiates = self.differentiates
        generator = torch.Generator(flat.states[0].device).manual_seed(0)
        stand_ins, leaves = StandIns(fixed=True), flat.probe(_CHECKED_STEPS, batch)
        own = [stand_ins.add(each, differentiates and each.requires_grad) for each in tensors]
        sources = {id(each): each for each in own}
        for each, level in zip(leaves, flat.levels, strict=True):
            if level != Level.SHARED and each.is_floating_point():
                sources[id(each)] = each.requires_grad_(differentiates)
        noise = self.plan.draw(_CHECKED_STEPS * batch, flat.states[0], False, generator)

        with unfused(Drawn(noise, batch) if noise else None), stand_ins:
            input, state, context = flat.structure.unflatten(leaves)
            call = Call(input, state, context, _CHECKED_STEPS, batch)
            expected = tree_leaves(loop(self.cell, call))
        operands = Operands(leaves, self.plan.prelude.run(own), None, noise)
        found = self.plan.run(operands, Packing(_CHECKED_STEPS, batch), self.native)
        _compare(expected, found, "results")
        if differentiates:
            wanted = [each for each in sources.values() if each.requires_grad]
            weights = [torch.rand(y.shape, generator=generator, device=y.device) for y in expected]
            d_expected, d_found = (_gradients(ys, weights, wanted) for ys in (expected, found))
            _compare(d_expected, d_found, "gradients")


def _gradients(results: Any, weights: Any, wanted: Sequence[Tensor]) -> Sequence[Tensor]:
    loss: Any = sum((y * (w - 0.5)).sum() for y, w in zip(results, weights, strict=True))
    if not loss.requires_grad:
        return [torch.zeros_like(each) for each in wanted]
    return torch.autograd.grad(loss, wanted, materialize_grads=True)


def _compare(expected: Sequence[Tensor], found: Sequence[Tensor], what: str) -> None:
    """Where the loop gives no finite number, there is nothing to agree with."""
    if [(y.shape, y.dtype) for y in expected] != [(y.shape, y.dtype) for y in found]:
        raise Unfusable(f"its {what} have other shapes than its trace gave")
    errors, sizes, tolerance = [], [], 0.0
    for a, b in zip(expected, found, strict=True):
        if a.is_floating_point():
            tolerance = max(tolerance, _TOLERANCES.get(a.dtype, _HALF_TOLERANCE))
        a, b = a.detach().float(), b.detach().float()
        errors.append(float((a - b).where(a.isfinite(), 0).norm().nan_to_num(math.inf)))
        sizes.append(float(a.where(a.isfinite(), 0).norm()))
    least = 1e-2 * max(sizes) + 1e-5  # since a small result may be one that cancels
    if any(error > tolerance * max(size, least) for error, size in zip(errors, sizes, strict=True)):
        raise Unfusable(f"its fused {what} differ from those of its loop")
