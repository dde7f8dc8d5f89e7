"""`python -m absa_kernels check`: every back end's parity on one device, and then timings."""

import itertools
import math
import platform
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from absa_kernels import backends
from absa_kernels.backends.status import Broken
from absa_kernels.core.op import OPS, Op
from absa_kernels.core.parity import LIMITS, Refused, worst_error
from absa_kernels.core.samples import Variant
from absa_kernels.diagnostics.timings import attention, lstm
from absa_kernels.diagnostics.timings.workload import OURS, Workload, without_tf32

Row = dict[str, Any]

_ROUNDS = 5

# Forward and backward. `torch.compile` is left to benchmarks/, for the minutes that it takes.
WORKLOADS: list[Callable[..., Workload]] = [
    partial(attention.additive_orthogonal, 25, 5, 300, True, compiled=False),
    partial(attention.dot, 64, 300, True, False, True, compiled=False),
    partial(attention.dot, 64, 100, False, True, True, compiled=False),
    partial(attention.orthogonal, 25, 5, True, compiled=False),
    partial(lstm.lstm, 64, 300, 50, 2, True),
    partial(lstm.lstm, 25, 300, 300, 1, True),
]


def check(
    device: torch.device, show: Callable[[str], None], required: Sequence[str] = ()
) -> dict[str, Any]:
    """The report. `show` is given each line of its tables as soon as that is known.

    It has `passed` unless a sample or a timing failed, a back end for this device is broken, or a
    `required` back end ran no sample.
    """
    report = backends.info()
    report.update(device=_describe(device), parity=[], timings=[])
    versions = ", ".join(f"{name} {v}" for name, v in report["versions"].items() if v)
    show(f"{report['device']}\n{versions}\n")

    with without_tf32():
        show(f"{'back end':10}{'call':32}{'dtype':10}{'error':>9}{'limit':>9}")
        for name in report["backends"]:
            reason, needed = backends.unavailable(name, device), name in required
            if reason and not (needed or _is_broken(name, device)):
                show(f"{name:10}not checked: {reason}")
                continue
            for row in [_not_run(name, reason)] if reason else parity(name, device, needed):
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


def _is_broken(backend: str, device: torch.device) -> bool:
    meant = backend in backends.preferred(device.type)
    return meant and isinstance(backends.runtime(backend).status(), Broken)


def _not_run(backend: str, reason: str, call: str = "any") -> Row:
    return {"backend": backend, "call": call, "dtype": "any", "outcome": "failed", "reason": reason}


def parity(backend: str, device: torch.device, required: bool = False) -> Iterator[Row]:
    """A row for each sample and dtype of each op that an available back end has kernels for."""
    ran = False
    for op in OPS.values():
        try:
            if backend != "torch" and not op.kernels(backend):
                continue
        except Exception as error:  # its module does not import
            yield _not_run(backend, _failure(error)["reason"], op.name)
            continue
        for call, dtype in itertools.product(op.samples.named, op.samples.dtypes):
            row = {"backend": backend, "call": call, "dtype": str(dtype).removeprefix("torch.")}
            row |= _compare(op, backend, op.samples.named[call]._replace(dtype=dtype), device)
            ran = ran or row["outcome"] != "skipped"
            yield row
    if required and not ran:
        yield _not_run(backend, "it is required, but served none of the samples")


def _compare(op: Op[Any], backend: str, variant: Variant, device: torch.device) -> Row:
    try:
        worst, limit = worst_error(op, backend, variant, device), LIMITS[variant.dtype]
    except Refused as reason:
        return {"outcome": "skipped", "reason": str(reason)}
    except Exception as error:  # one broken kernel must not hide the others' results
        return _failure(error)
    if not math.isfinite(worst.error):  # which JSON cannot hold
        return {"outcome": "failed", "reason": f"{worst.name} is not finite"}
    return {"outcome": "ok" if worst.error <= limit else "failed", "limit": limit} | worst._asdict()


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
