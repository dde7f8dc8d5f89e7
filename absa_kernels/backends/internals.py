"""Every private name of PyTorch that this package uses.

Each is much faster than its public counterpart, or has none. If a later PyTorch drops one, the
package still imports and takes a slower route that is just as right. Where there is no such route,
the feature that needs the name raises an error that says so.
"""

import contextlib
import copy
import functools
import importlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn


def _find(path: str, fallback: Any = None) -> Any:
    def missing(*arguments: Any, **keywords: Any) -> Any:
        raise RuntimeError(f"absa_kernels needs torch.{path}, which {torch.__version__} lacks")

    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        return missing if fallback is None else fallback


any_autocast: Callable[[], bool] = _find("_C._is_any_autocast_enabled", lambda: True)
dispatch_modes: Callable[[], int] = _find("_C._len_torch_dispatch_stack", lambda: 1)
jit_tracing: Callable[[], bool] = _find("_C._is_tracing", torch.jit.is_tracing)
is_zero_tensor: Callable[[Tensor], bool] = _find("Tensor._is_zerotensor", lambda tensor: False)
deterministic: Callable[[], bool] = _find(
    "_C._get_deterministic_algorithms", torch.are_deterministic_algorithms_enabled
)
current_gpu: Callable[[], int] = _find("_C._cuda_getDevice", torch.cuda.current_device)
raw_stream: Callable[[int], int] = _find(
    "_C._cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
)
matmul_precision: Callable[[], str] = functools.partial(
    _find("_C._get_fp32_precision_getter", lambda *_: torch.backends.cuda.matmul.fp32_precision),
    "cuda",
    "matmul",
)
# Keeps the current stream busy for that many of the GPU's cycles.
hold_stream: Callable[[int], None] = _find("_C._cuda_sleep", lambda cycles: None)
assert_in_graph: Callable[[Tensor, str], None] = _find("_assert_async")
empty_on_cpu: Callable[..., Tensor] = _find(  # of a shape, strides and a dtype, for compiled code
    "_C._dynamo.guards._empty_strided_cpu",
    lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device="cpu"),
)
tree_flatten = _find("utils._pytree.tree_flatten")
tree_leaves = _find("utils._pytree.tree_leaves")
tree_map = _find("utils._pytree.tree_map")
register_namedtuple = _find("utils._pytree._register_namedtuple", lambda *_, **__: None)

# The tensors that stand in for real ones while a program is traced.
PLACEHOLDERS: tuple[Any, ...] = (
    _find("_subclasses.fake_tensor.FakeTensor", ()),
    _find("_subclasses.functional_tensor.FunctionalTensor", ()),
)

_functorch_active = _find("_C._are_functorch_transforms_active", lambda: True)
_function_modes = _find("_C._len_torch_function_stack", lambda: 1)
function_modes: Callable[[], list[Any]] = _find(
    "overrides._get_current_function_mode_stack", lambda: [None]
)
_forward_level: Any = functools.partial(vars(torch.autograd.forward_ad).get, "_current_level", 0)

# Each reads something that the route of a call on the CPU depends on. Backward heeds the first few.
BACKWARD_MODES = torch.is_grad_enabled, _functorch_active, _forward_level, torch.get_num_threads
MODES = *BACKWARD_MODES, dispatch_modes, jit_tracing


def transforming() -> bool:
    """Whether a `torch.func` transform or forward-mode differentiation is under way."""
    return _functorch_active() or _forward_level() >= 0


backward_pass: Callable[[], int] = _find("_C._current_graph_task_id")  # -1 outside of one
# Has that pass call a function at its end, and own it until then. False if PyTorch cannot.
after_pass: Any = _find("_C._current_graph_task_id", False) and _find(
    "autograd.Variable._execution_engine.queue_callback", False
)
_forward_grad_enabled = _find("_C._is_fwd_grad_enabled", lambda: True)


_will_execute = _find("_C._will_engine_execute_node", lambda node: True)


def wrap_backward_passes(around: Callable[[Any], Any]) -> None:
    """Puts `around(run)` in place of the function that `grad` and `backward` end in."""
    wrapper = left_to_python(around(_find("autograd._engine_run_backward")), callees=False)
    vars(torch.autograd)["_engine_run_backward"] = wrapper


def left_to_python(function: Any, callees: bool = True) -> Any:
    """Has the compiler pass over a function that eager code calls. A call then costs no more."""
    frames = _find("_C._dynamo.eval_frame", False)
    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        below = actions.SKIP if callees else actions.DEFAULT
        strategy = frames._FrameExecStrategy(actions.SKIP, below)
        frames.set_code_exec_strategy(function.__code__, strategy)
    return function


def pass_reaches(ctx: Any, index: int) -> bool:
    """Whether this backward pass uses the gradient of that one of a Function's tensors."""
    if torch.compiler.is_compiling():
        return True
    try:
        return _will_execute(ctx.next_functions[index][0])
    except (RuntimeError, AttributeError):  # a leaf that `autograd.grad` returns, or no real pass
        return True


def gradient_shape(node: Any, position: int) -> Sequence[int]:
    """That of one of the outputs whose gradients a node takes."""
    return node._input_metadata[position].shape


def run_last(node: Any) -> None:
    """Has a backward pass leave this node until no other is ready, if PyTorch can."""
    getattr(node, "_set_sequence_nr", bool)(0)


def inside_function() -> bool:
    """Whether this is the `forward` of an `autograd.Function`, in which nothing is recorded."""
    recording = torch.is_grad_enabled() or _forward_grad_enabled()
    return not recording and not torch.is_inference_mode_enabled()


def checkpoint_frame() -> Any:
    """Each checkpoint that is not reentrant makes one, from the function that recomputes it."""
    importlib.import_module("torch.utils.checkpoint")
    return _find("utils.checkpoint._CheckpointFrame")


def recompute_holders() -> list[tuple[Any, str, bool]]:
    """Each kind of checkpoint's class and attribute for that function, and if it is reentrant."""
    frame, node = checkpoint_frame(), _find("utils.checkpoint.CheckpointFunction._backward_cls")
    return [(frame, "recompute_fn", False), (node, "run_function", True)]


def sparse_parts(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a sparse tensor, in which an index may repeat."""
    if hasattr(tensor, "_indices") and hasattr(tensor, "_values"):
        return tensor._indices(), tensor._values()
    return (tensor := tensor.coalesce()).indices(), tensor.values()


def fused_adam(tensors: Sequence[Tensor], step: Tensor, **rates: float) -> None:
    """Updates a parameter from its gradient and two moments, which are the `tensors`."""
    lists = [[tensor] for tensor in tensors]
    _find("_fused_adam_")(
        *lists, [], [step], **rates, weight_decay=0, amsgrad=False, maximize=False
    )


# Of a tensor that nothing else holds. Autograd refuses some writes to an ordinary view.
reshaped_as_new = _find("ops.aten._unsafe_view.default", lambda x, shape: x.view(shape).clone())


def is_view(tensor: Tensor) -> bool:
    return getattr(tensor, "_base", tensor) is not None


def bare_apply(function: Any) -> Callable[..., Any]:
    """An `autograd.Function`'s `apply`, without the slow part that only `torch.func` needs.

    The engine then also calls its `backward` directly, and not through two methods that find it.
    """
    if node := getattr(function, "_backward_cls", None):
        node.apply = function.backward
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def excluding(key: str, excluded: bool) -> Any:
    """A context in which the dispatcher skips the dispatch key of that name, or stops doing so."""
    return _find("_C._SetExcludeDispatchKeyGuard")(_find(f"_C.DispatchKey.{key}"), excluded)


def recording() -> bool:
    """Whether a program is being traced. A mode that only watches, or counts, does not trace."""
    if torch.compiler.is_compiling() or jit_tracing():
        return True
    if not (dispatch_modes() or _function_modes()):
        return False
    stacks = (
        _find("utils._python_dispatch._get_current_dispatch_mode_stack", lambda: [None]),
        function_modes,
    )
    homes = [type(mode).__module__ for stack in stacks for mode in stack()]
    return any(home.startswith(("torch.fx", "torch._", "builtins")) for home in homes)


def intercepting() -> bool:
    """Whether a `TorchFunctionMode` is open, other than the one that sets the default device."""
    if not _function_modes():
        return False
    return any(type(mode).__name__ != "DeviceContext" for mode in function_modes())


_TorchDispatchMode: Any = _find("utils._python_dispatch.TorchDispatchMode", object)
without_dispatch_modes = _find("utils._python_dispatch._disable_current_modes")
outside_compiler = _find("_disable_dynamo", lambda function: function)  # a decorator
_FUNCTION_APPLY = getattr(torch.autograd.Function.apply, "__code__", None)  # in C from torch 2.16


def applies_function(called: Any) -> bool:
    """Whether a code object or a built-in function is the `apply` of an `autograd.Function`."""
    if _FUNCTION_APPLY:
        return called is _FUNCTION_APPLY
    owner = getattr(called, "__self__", None)
    is_function = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    return is_function and called.__name__ == "apply"


def needs_one_graph() -> bool:
    """Whether `torch.compile` was given `fullgraph`. The compiler runs this as it traces."""
    translator = _find("_dynamo.symbolic_convert.InstructionTranslator.current_tx", lambda: None)()
    return getattr(translator, "one_graph", False)


needs_one_graph._dynamo_marked_constant = True  # type: ignore[attr-defined]


def unpatched_modules() -> Any:
    """A context in which `torch.export` does not note the calls of modules, on any thread."""
    return _find("fx._symbolic_trace._maybe_revert_all_patches")()


@contextlib.contextmanager
def uncached_parametrizations() -> Iterator[None]:
    """Suspends `parametrize.cached()`, on every thread."""
    parametrize: Any = nn.utils.parametrize
    parametrize._cache_enabled -= (depth := parametrize._cache_enabled)
    try:
        yield
    finally:
        parametrize._cache_enabled += depth


def example_size(size: Any) -> int:
    """What a symbolic size is in the example that is traced. Asking adds no guard."""
    return size if isinstance(size, int) else size.node.hint


class DispatchMode(_TorchDispatchMode):
    """One that does not import the compiler, which takes seconds."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


@functools.cache
def composite(op: Any) -> Callable[..., Any] | None:
    """The overload's definition in C++ by other operators, if autograd would use one."""
    key = _find("_C.DispatchKey.CompositeImplicitAutograd")
    defined = _find("_C._dispatch_has_kernel_for_dispatch_key")(op.name(), key)
    return functools.partial(op._op_dk, key) if defined else None


ALL_TRUE = "_is_all_true"  # the operator by which a distribution checks its arguments
all_true: Callable[[Tensor], Tensor] = _find(ALL_TRUE)


def mutates(op: Any) -> bool:
    """Whether an overload in `torch.ops` writes to an argument."""
    return op._schema.is_mutable


def own_parameters(module: Any, weight: str, bias: str) -> tuple[Any, Any] | None:
    """Those two, quickly, unless a hook or a parametrization computes one of them."""
    own = module._parameters
    return (own[weight], own[bias]) if weight in own and bias in own else None


REWRITING = "_apply", "_load_from_state_dict"  # the methods behind `to` and `load_state_dict`
MODULE_TABLES = "_parameters", "_buffers", "_modules"
VERSION = "_version"  # a tensor's count of writes, which an inference tensor lacks
_CELL_WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


def version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def own_weights(module: Any) -> list[Any] | None:
    """A recurrent module's `stock_weights`, quickly, if each is still its own parameter."""
    own = module._parameters
    try:
        if not isinstance(module, nn.RNNBase):
            return [own["weight_ih"], own["weight_hh"], own["bias_ih"], own["bias_hh"]]
        flat, names = module._flat_weights, module._flat_weights_names
        return flat if all(map(operator.is_, flat, map(own.__getitem__, names))) else None
    except KeyError:
        return None


def weights_holders(module: Any) -> Callable[[Any], tuple[Any, ...]]:
    """A quick reader of the dict and any list that hold such a module's `own_weights`."""
    if isinstance(module, nn.RNNBase):
        return operator.attrgetter("_parameters", "_flat_weights")
    return lambda module: (module._parameters,)


def stock_weights(module: Any) -> list[Any]:
    """The weights that PyTorch's `forward` would use. Weight dropout edits this list in place."""
    if not isinstance(module, nn.RNNBase):
        return named_weights(module)
    module._update_flat_weights()
    return module._flat_weights


def named_weights(module: Any) -> list[Any]:
    names = module._flat_weights_names if isinstance(module, nn.RNNBase) else _CELL_WEIGHTS
    return [getattr(module, name) for name in names]


def has_expanded_weights(module: nn.Module) -> bool:
    """Whether PyTorch is finding per-sample gradients, which it can for its own operators only."""
    return type(module._parameters.get("weight_hh_l0")).__name__ == "ExpandedWeight"


def shallow_copy(module: Any, hooks: bool = True) -> Any:
    """A module with the same parameters, whose children can be replaced."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), _modules=copy.copy(module._modules))
    for name in () if hooks else ("_forward_hooks", "_forward_pre_hooks"):
        vars(twin)[name] = type(vars(module)[name])()
    return twin


_FORWARD_HOOKS = [
    _find(f"nn.modules.module._global_forward_{name}", True) for name in ("hooks", "pre_hooks")
]
GLOBAL_HOOKS = _FORWARD_HOOKS + [
    _find(f"nn.modules.module._global_backward_{name}", True) for name in ("hooks", "pre_hooks")
]
FAST_ATTENTION = _find("_native_multi_head_attention", False)
FAST_ENCODER = _find("_transformer_encoder_layer_fwd", False)
FEED_FORWARD = "_ff_block"  # the method of PyTorch's transformer layers


_ATTENTION_BLOCK = _find("nn.TransformerEncoderLayer._sa_block", False)


def has_stock_attention_block(layer: Any) -> bool:
    """People replace this method of an encoder layer, to get at the weights of its attention."""
    return (
        "_sa_block" not in vars(layer)
        and getattr(type(layer), "_sa_block", None) is _ATTENTION_BLOCK
    )


def convolves_as_stock(module: Any) -> bool:
    return "_conv_forward" not in vars(module)


def has_own_hook(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def does_more_than_forward(module: Any) -> bool:
    """Whether a call of it has hooks, of either pass, or is compiled."""
    backward = module._backward_hooks or module._backward_pre_hooks
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or backward or module._compiled_call_impl or any(GLOBAL_HOOKS))


def is_hooked(module: Any) -> bool:
    return has_own_hook(module) or any(_FORWARD_HOOKS)


children: Callable[[Any], dict[str, Any]] = operator.attrgetter("_modules")


class ScriptableRNN(nn.RNNBase):
    """TorchScript compiles methods, but no function that takes a module."""

    def _script_weights(self) -> list[Tensor]:
        return self._flat_weights  # type: ignore[return-value]
