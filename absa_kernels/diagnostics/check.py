"""`python -m absa_kernels check`: every back end's parity on one device, and then timings."""

import math
import platform
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from absa_kernels import backends
from absa_kernels.core.parity import LIMITS, Refused, worst_error
from absa_kernels.core.samples import Form
from absa_kernels.diagnostics.timings import attention, lstm
from absa_kernels.diagnostics.timings.workload import OURS, Workload, without_tf32
from absa_kernels.ops.attention.op import attention_op
from absa_kernels.ops.penalty.kinds import NONE, ORTHOGONAL, SPARSE, SUPERVISED
from absa_kernels.ops.penalty.op import penalty_op
from absa_kernels.ops.recurrent.op import lstm_op

Row = dict[str, Any]

_OPS: dict[str, Any] = {op.name: op for op in (attention_op, penalty_op, lstm_op)}
_ROUNDS = 5


def _form(op: str, given: str, ragged: bool, *rest: Any) -> Form:
    return Form(op, torch.float32, tuple(given.split()), ragged, *rest)


# The papers' widths, and between them every layout, penalty and kernel.
FORMS = {
    "Additive + Orthogonal, ragged": _form(
        "attention", "value score lengths pooled overlapping", True, (300, 300), ORTHOGONAL, True
    ),
    "Dot + Supervised, padded": _form(
        "attention", "value bias mask query_mask target where", False, (300, 300), SUPERVISED
    ),
    "Dot, ragged queries": _form("attention", "lengths query_lengths", True, (100, 100), NONE),
    "Sparse alone, padded": _form("penalty", "lengths query_mask pooled", False, (), SPARSE),
    "LSTM 2×50, padded": _form("lstm", "h0 c0 lengths", False, (2, 50)),
    "LSTM 300, ragged": _form("lstm", "weight_ih bias_ih bias_hh lengths", True, (1, 300)),
}

# Forward and backward. `torch.compile` is left to benchmarks/, for the minutes that it takes.
WORKLOADS: list[Callable[..., Workload]] = [
    partial(attention.additive_orthogonal, 25, 5, 300, True, compiled=False),
    partial(attention.dot, 64, 300, True, False, True, compiled=False),
    partial(attention.dot, 64, 100, False, True, True, compiled=False),
    partial(attention.orthogonal, 25, 5, True, compiled=False),
    partial(lstm.lstm, 64, 300, 50, 2, True),
    partial(lstm.lstm, 25, 300, 300, 1, True),
]


def check(device: torch.device, show: Callable[[str], None]) -> dict[str, Any]:
    """The report. `show` is given each line of its tables as soon as that is known."""
    report = backends.info()
    report.update(device=_describe(device), parity=[], timings=[])
    versions = ", ".join(f"{name} {v}" for name, v in report["versions"].items() if v)
    show(f"{report['device']}\n{versions}\n")

    with without_tf32():
        show(f"{'back end':10}{'call':32}{'dtype':10}{'error':>9}{'limit':>9}")
        for name in report["backends"]:
            if reason := backends.unavailable(name, device):
                show(f"{name:10}not checked: {reason}")
                continue
            for row in _parity(name, device):
                report["parity"].append(row)
                show(_parity_line(row))

        show(f"\n{'forward + backward':55}{'back end':10}{'µs':>8}{'speed-up':>10}  over")
        for make in WORKLOADS:
            report["timings"].append(_timing(make(device=device)))
            show(_timing_line(report["timings"][-1]))

    failures = sum(row["outcome"] == "failed" for row in report["parity"] + report["timings"])
    checked = dict.fromkeys(row["backend"] for row in report["parity"] if row["outcome"] == "ok")
    show(f"\n{failures} FAILED" if failures else f"\npassed: {', '.join(checked)}")
    return report | {"passed": not failures}


def _describe(device: torch.device) -> str:
    if device.type != "cuda":
        return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    major, minor = torch.cuda.get_device_capability(device)
    return f"{torch.cuda.get_device_name(device)}, compute capability {major}.{minor}"


def _parity(backend: str, device: torch.device) -> Iterator[Row]:
    for call, form in FORMS.items():
        op = _OPS[form.op]
        if backend != "torch" and backend not in op.backends:
            continue
        for dtype, limit in LIMITS.items():
            row = {"backend": backend, "call": call, "dtype": str(dtype).removeprefix("torch.")}
            try:
                worst = worst_error(op, backend, form._replace(dtype=dtype), device)
            except Refused as reason:
                yield row | {"outcome": "skipped", "reason": str(reason)}
            except Exception as error:  # one broken kernel must not hide the others' results
                yield row | _failure(error)
            else:
                if math.isfinite(worst.error):
                    outcome = "ok" if worst.error <= limit else "failed"
                    yield row | {"outcome": outcome, "limit": limit} | worst._asdict()
                else:  # which JSON cannot hold
                    yield row | {"outcome": "failed", "reason": f"{worst.name} is not finite"}


def _timing(workload: Workload) -> Row:
    row = {"workload": workload.name}
    try:
        with backends.use_backend("auto") as ran:
            workload.race(_ROUNDS)
    except Exception as error:
        return row | _failure(error)
    peer, batches = workload.fastest_peer(), len(workload.batches)
    return row | {
        "outcome": "ok",
        "backends": sorted(ran),
        "microseconds": {name: 1e6 * workload.median(name) / batches for name in workload.seconds},
        "fastest_peer": peer,
        "speedup": statistics.median(workload.ratios(peer)),
    }


def _failure(error: Exception) -> Row:
    return {"outcome": "failed", "reason": f"{type(error).__name__}: {error}"}


def _parity_line(row: Row) -> str:
    line = f"{row['backend']:10}{row['call']:32}{row['dtype']:10}"
    if "reason" in row:
        return f"{line}{row['outcome']}: {row['reason']}"
    verdict = "ok" if row["outcome"] == "ok" else f"failed in {row['name']}"
    return f"{line}{row['error']:9.1e}{row['limit']:9.1e}  {verdict}"


def _timing_line(row: Row) -> str:
    if "reason" in row:
        return f"{row['workload']:55}failed: {row['reason']}"
    figures = f"{row['microseconds'][OURS]:8.0f}{row['speedup']:9.2f}×"
    return f"{row['workload']:55}{', '.join(row['backends']):10}{figures}  {row['fastest_peer']}"
