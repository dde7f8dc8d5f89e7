"""The results as Markdown, as results/h100.md shows them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.device.results import NOT_RUN, Result, Results, is_good

_OURS = "absa_kernels"  # our name among a workload's contenders
_DTYPES = "float32", "float16", "bfloat16"
_LONGEST_REASON = 200  # characters; results.json has all of it


def render(results: Results) -> str:
    heading = results.machine
    if results.device == "cpu":
        heading += ". No GPU took part: Triton was interpreted, and CUDA was emulated."
        heading += " Large rows ran at a fraction of their sizes."
    timings = "Back end|Ours, µs|Fastest peer|Peer, µs|Ratio|Spread|Target"
    timings += "|Kernels, ours and peer's, µs|Other peer"
    tables = [
        _table("Stage|Passed|Skipped|Failed|Not run", _counts(results)),
        _table(f"Back end|Op|{'|'.join(_DTYPES)}", _errors(results.stages.get("parity", {}))),
        _table(f"Tiled attention|{timings}", _times(results.stages.get("transformer", {}))),
        _table(f"Forward and backward|{timings}", _times(results.stages.get("timings", {}))),
        _table(f"Training step|{timings}", _times(results.stages.get("steps", {}))),
        _table("Stage|Row|Outcome|Reason", _failures(results)),
    ]
    return "\n\n".join(filter(None, [heading, *tables])) + "\n"


def _counts(results: Results) -> Iterator[Sequence[object]]:
    for stage, rows in results.stages.items():
        counts = Counter(result["outcome"] for result in rows.values())
        passed, skipped, not_run = (counts.pop(name, 0) for name in ("ok", "skipped", "not run"))
        yield stage, passed, skipped, counts.total(), not_run


def _errors(rows: Mapping[str, Result]) -> Iterator[Sequence[object]]:
    """The worst relative error of each op on each back end, over all its sample calls."""
    errors: dict[tuple[str, str], dict[str, list[float]]] = {}
    for result in rows.values():
        if "error" in result:
            by_dtype = errors.setdefault((result["backend"], result["op"]), {})
            by_dtype.setdefault(result["dtype"], []).append(result["error"])
    for (backend, op), by_dtype in errors.items():
        worst = [f"{max(by_dtype[dtype]):.1e}" if dtype in by_dtype else "" for dtype in _DTYPES]
        yield f"`{backend}`", f"`{op}`", *worst


def _times(rows: Mapping[str, Result]) -> Iterator[Sequence[object]]:
    for name, result in rows.items():
        if result["outcome"] == "ok":
            peer, ratio, target = result["peer"], result["ratio"], result["target"]
            times, kernels = result["microseconds"], result.get("kernels", {})
            yield (
                name,
                ", ".join(result["backends"]),
                f"{times[_OURS]:,.0f}",
                peer,
                f"{times[peer]:,.0f}",
                f"{ratio:.2f}×",
                "{:.2f}–{:.2f}".format(*result["spread"]),
                f"{target:g}×{' missed' if ratio < target else ''}" if target else "",
                " / ".join(f"{kernels[each]:,.0f}" for each in (_OURS, peer) if kernels),
                "; ".join(
                    f"{other}: {times[other]:,.0f} µs, {times[other] / times[_OURS]:.2f}×"
                    for other in result.get("aside", ())
                ),
            )


def _failures(results: Results) -> Iterator[Sequence[object]]:
    for stage, rows in results.stages.items():
        for name, result in rows.items():
            if not is_good(result) and result != NOT_RUN:
                yield stage, name, result["outcome"], short_reason(result)


def short_reason(result: Result) -> str:
    return " ".join(result.get("reason", "").split())[:_LONGEST_REASON]


def _table(headings: str, rows: Iterable[Sequence[object]]) -> str:
    """Empty if there are no rows."""
    columns, body = headings.split("|"), list(rows)
    lines = [columns, ["---"] * len(columns), *body] if body else []
    escaped = [[str(cell).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
