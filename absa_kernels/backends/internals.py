"""Every private name of PyTorch that this package uses.

Each is much faster than its public counterpart, or has none. If a later PyTorch drops one, the
package still imports and takes a slower route that is just as right. Where there is no such route,
the feature that needs the name raises an error that says so.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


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
assert_in_graph: Callable[[Tensor, str], None] = _find("_assert_async")
register_namedtuple = _find("utils._pytree._register_namedtuple", lambda *_, **__: None)

# The tensors that stand in for real ones while a program is traced.
PLACEHOLDERS: tuple[Any, ...] = (
    _find("_subclasses.fake_tensor.FakeTensor", ()),
    _find("_subclasses.functional_tensor.FunctionalTensor", ()),
)

_functorch_active = _find("_C._are_functorch_transforms_active", lambda: True)
_forward_ad = vars(torch.autograd.forward_ad)


def transforming() -> bool:
    """Whether a `torch.func` transform or forward-mode differentiation is under way."""
    return _functorch_active() or _forward_ad.get("_current_level", 0) >= 0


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


def is_view(tensor: Tensor) -> bool:
    return getattr(tensor, "_base", tensor) is not None


def bare_apply(function: Any) -> Callable[..., Any]:
    """An `autograd.Function`'s `apply`, without the slow part that only `torch.func` needs."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def excluding(key: str, excluded: bool) -> Any:
    """A context in which the dispatcher skips the dispatch key of that name, or stops doing so."""
    return _find("_C._SetExcludeDispatchKeyGuard")(_find(f"_C.DispatchKey.{key}"), excluded)
