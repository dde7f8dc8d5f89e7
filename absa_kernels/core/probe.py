"""Has each GPU kernel prove itself, on the device at hand, before `auto` hands it real work."""

import threading
from typing import TYPE_CHECKING, Any

import torch

from absa_kernels.backends.triton import uses_tf32
from absa_kernels.core.parity import LIMITS, worst_error
from absa_kernels.core.samples import Form, form_of

if TYPE_CHECKING:
    from absa_kernels.core.op import Op

_SLACK = 4  # the probe looks for wrong results, and leaves imprecise ones to `check`
_CAPTURING = "its parity probe cannot run during graph capture: make such a call before capturing"

_verdicts: dict[tuple[str, torch.device, Form, bool], str | None] = {}
_lock = threading.Lock()


def objection(op: "Op[Any]", backend: str, x: Any, binding: bool) -> str | None:
    """Why `backend` is not to be trusted with calls of this form on this device.

    Even a refusal that is only due to graph capture stands for good if it is `binding`.
    """
    device, form = x[0].device, form_of(op.name, x)
    tf32 = uses_tf32(form.dtype)  # which has kernels of its own
    key = backend, device, form, tf32
    try:
        return _verdicts[key]
    except KeyError:
        pass
    if capturing(device):
        return _verdicts.setdefault(key, _CAPTURING) if binding else _CAPTURING

    def decide() -> None:
        with _lock:
            if key not in _verdicts:
                _verdicts[key] = _probe(op, backend, form, device, tf32)

    # A new thread has none of the caller's state: no autocast, inference mode, dispatch keys or
    # modes, and no hooks on saved tensors, through which checkpointing would count the probe's.
    # It is not an executor's, since those refuse work once the main thread has ended.
    thread = threading.Thread(target=decide)
    thread.start()
    thread.join()
    return _verdicts[key]


def _probe(op: "Op[Any]", backend: str, form: Form, device: torch.device, tf32: bool) -> str | None:
    try:
        worst = worst_error(op, backend, form, device)
    except Exception as error:  # a compiler, a driver or a launch: whatever it is, fall back
        return f"its parity probe raised {type(error).__name__}: {error}"
    if worst.error <= _SLACK * LIMITS[torch.float16 if tf32 else form.dtype]:
        return None
    return f"it failed its parity probe, with a relative error of {worst.error:.2g} in {worst.name}"


def capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()
