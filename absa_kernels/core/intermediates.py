"""The gradient of an output from which the other outputs of its `autograd.Function` are computed.

Autograd takes a Function's outputs for unrelated, so such an intermediate gets only the gradient of
its direct uses. A Function of its own would mend that, at a cost to every call. So the ways to ask
for a tensor's gradient are wrapped instead: `retain_grad`, `register_hook`, and the `inputs` of
`grad` and `backward`. Only a node that was asked computes the rest.
"""

import functools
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
    indirect: Callable[[Any, Tensors], Tensor]  # the rest, from a `ctx` and the outputs' gradients


Finder = Callable[[Tensor], Intermediate | None]


class _Watch:
    """Stands in for the backward of one node."""

    def __init__(self, tensor: Tensor, found: Intermediate) -> None:
        self.tensor, self.shape = weakref.ref(tensor), tensor.shape  # a view of the output, or it
        self.node, self.position, self.indirect = weakref.ref(found.node), *found[1:]
        self.hooks: OrderedDict[int, Callable[[Tensor], Tensor | None]] = OrderedDict()
        self.captures: list[Tensor] | None = None

    def __call__(self, *grads: Any) -> Any:
        node: Any = self.node()
        ctx, given = _Unpacked(node), list(grads)
        if any(grad is not None for grad in grads):
            indirect, direct = self.indirect(ctx, grads), grads[self.position]
            direct = torch.zeros_like(indirect) if direct is None else direct
            whole = hooked = (indirect + direct).reshape(self.shape)
            for hook in list(self.hooks.values()):
                hooked = hooked if (changed := hook(hooked)) is None else changed
            if hooked is not whole or internals.version(whole):
                # The node adds the indirect part again, on its way from the other outputs.
                given[self.position] = hooked.reshape_as(indirect) - indirect
            self._keep(hooked, hooked - direct.reshape(self.shape))
        return type(node).apply(ctx, *given)

    def _keep(self, whole: Tensor, missing: Tensor) -> None:
        """Autograd has retained the direct part already."""
        if self.captures is not None:
            self.captures.append(whole)
        if (tensor := self.tensor()) is not None and tensor.retains_grad:
            tensor.grad = missing if tensor.grad is None else tensor.grad + missing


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
    def watch_of(tensor: Any) -> _Watch | None:
        if type(tensor) is not Tensor or not (found := find(tensor)):
            return None
        if "apply" not in vars(found.node):
            found.node.apply = _Watch(tensor, found)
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
                if type(each) is Tensor and not each.is_leaf and watch_of(each):
                    run, inputs = functools.partial(stock, *arguments[:4]), arguments[4]
                    return _run_for(
                        run, inputs, [*map(watch_of, inputs)], *arguments[5:], **options
                    )
            return stock(*arguments, **options)

        return run_backward

    for method in retain_grad, register_hook:
        setattr(Tensor, method.__name__, method)
    internals.wrap_backward_passes(around)


@internals.left_to_python
def _run_for(
    run: Callable[..., Any],
    inputs: tuple[Any, ...],
    watches: Sequence[_Watch | None],
    allow_unreachable: bool,
    **options: Any,
) -> Any:
    """A pass that is asked for some `inputs` only. It is made to run their nodes as well."""
    watched = {index: watch for index, watch in enumerate(watches) if watch}
    nodes: list[Any] = [watch.node() for watch in watched.values()]
    if accumulates := options["accumulate_grad"]:  # it runs its inputs' nodes, and `grad` does not
        beyond = [GradientEdge(node, 0) for node in nodes]
    else:
        beyond = [GradientEdge(*next(e for e in node.next_functions if e[0])) for node in nodes]
    for watch in watched.values():
        watch.captures = []
    try:
        found = run((*inputs, *beyond), allow_unreachable=True, **options)
        wholes = {index: w.captures[-1] for index, w in watched.items() if w.captures}
    finally:
        for watch in watched.values():
            watch.captures = None
    if accumulates:
        return found
    found = tuple(wholes.get(index, found[index]) for index in range(len(inputs)))
    for index, grad in enumerate(found):
        if grad is None and not allow_unreachable:
            raise RuntimeError(
                f"The differentiated Tensor at index {index} appears to not have been used in the "
                "graph. Set allow_unused=True if this is the desired behavior."
            )
    return found
