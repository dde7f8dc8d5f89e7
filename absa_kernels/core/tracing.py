"""An op as `torch.library` knows it, for `torch.compile`, export, dispatch modes and subclasses."""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_type_hints

import torch
from torch import Tensor

from absa_kernels.core.plan import Tensors
from absa_kernels.core.precision import autocast

if TYPE_CHECKING:
    from absa_kernels.core.op import Op

_LIBRARY = torch.library.Library("absa_kernels", "DEF")
_SCHEMA_TYPES = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    int: "int",
    int | None: "SymInt?",
    float: "float",
    bool: "bool",
}
_AUTOCASTS = torch._C.DispatchKey.AutocastCPU, torch._C.DispatchKey.AutocastCUDA
_AUTOCAST_KEYS = torch._C.DispatchKeySet(_AUTOCASTS[0]).add(_AUTOCASTS[1])
PLAIN = Tensor, torch.nn.Parameter


def is_observed(first: Any) -> bool:
    """Whether a tracer, a dispatch mode or a tensor subclass has to see the call as one op."""
    if torch.compiler.is_compiling() or type(first) not in PLAIN or first.is_meta:
        return True
    return torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()


def register(op: "Op[Any]") -> Callable[..., Any]:
    """Defines `op` and its backward, and returns the first: `(*inputs, forced back end, keep)`."""
    fields = op.inputs._fields

    def allocate(*arguments: Any) -> Any:
        x, keep = op.inputs._make(arguments[:-2]), arguments[-1]
        return _as_returns(_complete(op.allocate(x, keep), op, x[0]))

    def forward(*arguments: Any) -> Any:
        forced, keep = arguments[-2:]
        x, plan = op.prepare(op.inputs._make(arguments[:-2]), forced, binding=keep)
        outputs, promised = (
            _complete(each, op, x[0]) for each in (op.run(plan, x, keep), op.allocate(x, keep))
        )
        return _as_returns(list(map(_conform, outputs, promised)))

    def cast(*arguments: Any) -> Any:
        """For an exported program, whose graph has no casts of its own."""
        floats = list(map(autocast, arguments[: op.differentiable]))
        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS):
            return forward_op(*floats, *arguments[op.differentiable :])

    def allocate_gradients(*arguments: Any) -> list[Tensor]:
        return [x.new_empty(x.shape) for x in itertools.compress(arguments, arguments[-1])]

    def backward(*arguments: Any) -> list[Tensor]:
        forced, saved, grads, needs = arguments[-4:]
        x, plan = op.prepare(op.inputs._make(arguments[:-4]), forced)
        wanted = list(itertools.compress(fields, needs))
        # The dispatcher turns autograd off inside an op, and the `torch` back end needs it.
        autograd = torch._C.DispatchKey.AutogradFunctionality
        with torch._C._SetExcludeDispatchKeyGuard(autograd, False):
            found = op.run_backward(plan, x, saved, grads, wanted)
        return _apart([found[name] for name in wanted], grads)

    def call_backward(
        forced: str | None, x: Any, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        found = backward_op(*x, forced, saved, grads, [name in wanted for name in fields])
        return dict(zip(wanted, found, strict=True))

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        forced, keep = inputs[-2:]
        # A graph traced under no_grad and differentiated after all has kept no workspace.
        ctx.forced = forced if keep else "torch"
        op.save(ctx, tuple(inputs[:-2]), as_tuple(output))

    def differentiate(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        found = op.differentiate(ctx, grads, call_backward, ctx.forced)
        return *found, *[None] * (len(fields) + 2 - len(found))

    hints = get_type_hints(op.inputs)
    head = ", ".join(f"{_SCHEMA_TYPES[hints[name]]} {name}" for name in fields)
    returns = ", ".join(["Tensor"] * (op.results + op.workspace))
    forward_op = _define(
        op.name, f"({head}, str? backend, bool keep) -> ({returns})", forward, allocate
    )
    backward_op = _define(
        f"{op.name}_backward",
        f"({head}, str? backend, Tensor[] saved, Tensor?[] grads, bool[] needs) -> Tensor[]",
        backward,
        allocate_gradients,
    )
    torch.library.register_autograd(
        forward_op, differentiate, setup_context=setup_context, lib=_LIBRARY
    )
    for key in _AUTOCASTS if op.autocasts else ():
        _LIBRARY.impl(op.name, cast, key.name)
    return forward_op


def as_tuple(returns: Any) -> Sequence[Tensor]:
    """The dispatcher takes and gives a lone output bare."""
    return (returns,) if isinstance(returns, Tensor) else returns


def _as_returns(outputs: Sequence[Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"absa_kernels::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.absa_kernels, name).default


def _complete(outputs: Tensors, op: "Op[Any]", like: Tensor) -> list[Tensor]:
    """A schema has no optional outputs, so those that are None or left off become empty."""
    outputs = [*outputs, *[None] * (op.results + op.workspace - len(outputs))]
    return [like.new_empty(0) if output is None else output for output in outputs]


def _conform(output: Tensor, promised: Tensor) -> Tensor:
    """`output` with exactly the shape and strides that a trace was promised."""
    if output.shape == promised.shape and output.stride() == promised.stride():
        fresh = output._base is None and output.dtype == promised.dtype and output.numel()
        if fresh:
            return output
    flat = promised.view(-1)
    flat[: output.numel()] = output.reshape(-1)
    flat[output.numel() :] = 0
    return promised


def _apart(outputs: Sequence[Tensor], given: Tensors) -> list[Tensor]:
    """Contiguous, and each at the start of memory that it shares with none of the others."""
    taken = {tensor.untyped_storage().data_ptr() for tensor in given if tensor is not None}
    found = []
    for output in outputs:
        if output.data_ptr() in taken or output.storage_offset() or not output.is_contiguous():
            output = output.clone(memory_format=torch.contiguous_format)
        taken.add(output.data_ptr())
        found.append(output)
    return found
