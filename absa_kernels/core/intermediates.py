"""The gradient of an output from which the other outputs of its `autograd.Function` are computed.

Autograd takes a Function's outputs for unrelated, so such an intermediate gets only the gradient of
its direct uses. A Function of its own would mend that, at a cost to every call. So the ways to ask
for a tensor's gradient are wrapped instead: `retain_grad`, `register_hook`, and the `inputs` of
`grad` and `backward`. Only a node that was asked computes the rest.
"""

import functools
import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge
from torch.utils.hooks import RemovableHandle

from absa_kernels.backends import internals
from absa_kernels.core.plan import Tensors


class Intermediate(NamedTuple):
    node: Any  # the Function's `ctx`
    position: int  # among its outputs
    results: int  # the outputs that can have a gradient, which come first
    indirect: Callable[[Any, Tensors], Tensor]  # the rest, from a `ctx` and the outputs' gradients


Finder = Callable[[Any, int], Intermediate | None]  # from a tensor's `grad_fn` and `output_nr`


class _Watch:
    """Stands in for the backward of one node."""

    def __init__(self, found: Intermediate, shape: Sequence[int]) -> None:
        self.node: Callable[[], Any] = weakref.ref(found.node)
        self.position, self.results, self.indirect = found[1:]
        self.shape = shape  # that the caller sees, who may have a view of the output
        self.tensor: Callable[[], Tensor | None] = lambda: None
        self.hooks: OrderedDict[int, Callable[[Tensor], Tensor | None]] = OrderedDict()
        self.captures: list[Tensor] | None = None

    def __call__(self, *grads: Any) -> Any:
        ctx = _Unpacked(node := self.node())
        return type(node).apply(ctx, *self.visit(ctx, grads))

    def visit(self, ctx: Any, grads: Sequence[Any]) -> Sequence[Any]:
        """Hands out the whole gradient, and returns `grads` as the hooks have left them."""
        if all(grad is None for grad in grads):
            return grads
        indirect, direct = self.indirect(ctx, grads), grads[self.position]
        direct = torch.zeros_like(indirect) if direct is None else direct
        whole = hooked = (indirect + direct).reshape(self.shape)
        for hook in list(self.hooks.values()):
            hooked = hooked if (changed := hook(hooked)) is None else changed
        if self.captures is not None:
            self.captures.append(hooked)
        if (tensor := self.tensor()) is not None and tensor.retains_grad:
            missing = hooked - direct.reshape(self.shape)  # autograd has kept the direct part
            tensor.grad = missing if tensor.grad is None else tensor.grad + missing
        if hooked is whole and not internals.version(whole):
            return grads
        # The node adds the indirect part again, on its way from the other outputs.
        own = hooked.reshape_as(indirect) - indirect
        return *grads[: self.position], own, *grads[self.position + 1 :]


class _Unpacked:
    """A `ctx` whose saved tensors can be read twice, which a checkpoint does not allow."""

    def __init__(self, ctx: Any) -> None:
        self._ctx, self.saved_tensors = ctx, ctx.saved_tensors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)


@functools.cache
def follow(find: Finder) -> None:
    """From now on, the tensors that `find` knows get their whole gradient."""

    @internals.left_to_python
    def watch_of(asked: Any) -> _Watch | None:
        edge = (asked.grad_fn, asked.output_nr) if type(asked) is Tensor else asked
        if not (isinstance(edge, tuple) and (found := find(*edge[:2]))):
            return None
        if "apply" not in vars(found.node):
            found.node.apply = _Watch(found, internals.gradient_shape(*edge[:2]))
        if asked is not edge:
            found.node.apply.tensor = weakref.ref(asked)
        return found.node.apply

    stock_retain, stock_register = Tensor.retain_grad, Tensor.register_hook

    @functools.wraps(stock_retain)
    def retain_grad(self: Tensor) -> None:
        watch_of(self)
        stock_retain(self)

    @functools.wraps(stock_register)
    def register_hook(self: Tensor, hook: Any) -> RemovableHandle:
        if not (watch := watch_of(self)):
            return stock_register(self, hook)
        handle = RemovableHandle(watch.hooks)
        watch.hooks[handle.id] = hook
        return handle

    def around(stock: Callable[..., Any]) -> Callable[..., Any]:
        def run_backward(*arguments: Any, **options: Any) -> Any:
            for each in arguments[4] if len(arguments) > 4 else ():  # the inputs
                if not getattr(each, "is_leaf", False) and watch_of(each):
                    watches = list(map(watch_of, arguments[4]))
                    return _run_for(watches, stock, *arguments, **options)
            return stock(*arguments, **options)

        return run_backward

    for method in retain_grad, register_hook:
        setattr(Tensor, method.__name__, method)
    internals.wrap_backward_passes(around)


@internals.left_to_python
def _run_for(
    watches: Sequence[_Watch | None],
    stock: Callable[..., Any],
    outputs: Any,
    grads: Any,
    keeps_graph: bool,
    creates_graph: bool,
    inputs: tuple[Any, ...],
    allow_unreachable: bool,
    **options: Any,
) -> Any:
    """A pass that is asked for some `inputs` only. It is asked for their nodes' results as well."""
    edges = {w: [GradientEdge(w.node(), i) for i in range(w.results)] for w in watches if w}
    asked = *inputs, *itertools.chain(*edges.values())
    captures: dict[Any, list[Tensor]] = {watch: [] for watch in edges}
    try:
        for watch in edges:
            watch.captures = captures[watch]
        found = stock(outputs, grads, keeps_graph, creates_graph, asked, True, **options)
        if options["accumulate_grad"]:  # such a pass runs its inputs' nodes
            return found
        more = iter(found[len(inputs) :])
        for watch in edges:
            incoming = list(itertools.islice(more, watch.results))
            if not watch.captures:  # no input lies beyond its node
                with torch.set_grad_enabled(creates_graph):
                    watch.visit(watch.node(), incoming)
    finally:
        for watch in edges:
            watch.captures = None
    found = [(captures.get(w) or [grad])[-1] for w, grad in zip(watches, found, strict=False)]
    for index, grad in enumerate(found):
        if grad is None and not allow_unreachable:
            raise RuntimeError(
                f"The differentiated Tensor at index {index} appears to not have been used in the "
                "graph. Set allow_unused=True if this is the desired behavior."
            )
    return tuple(found)
