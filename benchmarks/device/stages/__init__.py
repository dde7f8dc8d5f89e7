"""The stages, most valuable first. Only workers import the modules here."""

from typing import NamedTuple

# The ops whose kernels have not yet run on a GPU. Every stage takes their rows first.
UNTRIED = ("sdpa",)


class Stage(NamedTuple):
    """Time limits are in seconds, for a GPU with 16 cores beside it."""

    rows: str  # "module:function", a function from the device's name to `Rows`
    seconds: float
    row_seconds: float
    alone: bool = False  # whether its rows run one at a time, on every core
    warm_up: str | None = None  # rows that run in parallel first, to fill the compilers' caches


_HERE = "benchmarks.device.stages"

STAGES = {
    "build": Stage(f"{_HERE}.build:rows", 180, 150, alone=True),
    "parity": Stage(f"{_HERE}.parity:rows", 180, 60),
    "transformer": Stage(
        f"{_HERE}.transformer:rows", 300, 90, True, f"{_HERE}.transformer:warm_up"
    ),
    "timings": Stage(f"{_HERE}.timings:ops", 180, 60, True, f"{_HERE}.timings:warm_up_ops"),
    "steps": Stage(f"{_HERE}.timings:steps", 120, 60, True, f"{_HERE}.timings:warm_up_steps"),
    "graphs": Stage(f"{_HERE}.suite:graphs", 150, 120),
    "sanitizer": Stage(f"{_HERE}.sanitizer:rows", 180, 120),
    "suite": Stage(f"{_HERE}.suite:rows", 480, 240),
}
