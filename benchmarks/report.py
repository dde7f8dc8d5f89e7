"""The tables that end a benchmark run."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

import rich.box
import rich.table
import torch
from rich.console import Console

from absa_kernels.diagnostics.timings.workload import OURS, Workload
from benchmarks import machine

Table = list[list[str]]  # the headings, and then the rows

_RACES = "Work|Ours, ms|Peer|Peer, ms|Ratio|Spread|Target|Tokens/s"


@dataclass
class Report:
    races: dict[torch.device, list[list[str]]] = field(default_factory=dict)
    limits: list[list[str]] = field(default_factory=list)
    tables: list[tuple[str, list[list[str]]]] = field(default_factory=list)  # headings and rows
    elsewhere: dict[str, Table] = field(default_factory=dict)  # kept from other machines, by name
    misses: list[str] = field(default_factory=list)  # a sentence for each target that was missed

    def add_race(self, workload: Workload, title: str, peer: str, target: float | None) -> float:
        """Adds a row that compares with `peer`, and returns its ratio."""
        ratios, seconds = workload.ratios(peer), workload.median(OURS)
        ratio, milliseconds = statistics.median(ratios), 1e3 / len(workload.batches)
        verdict = ""
        if target is not None:
            what = f"{title}, on {workload.device}, against {peer}"
            verdict = self._judge(what, f"{ratio:.2f}×", f"{target:.2g}×", ratio >= target)
        self.races.setdefault(workload.device, []).append(
            [
                title,
                _figure(seconds * milliseconds),
                peer,
                _figure(workload.median(peer) * milliseconds),
                f"{ratio:.2f}×",
                f"{min(ratios):.2f}–{max(ratios):.2f}",
                verdict,
                f"{workload.tokens / seconds / 1e3:,.0f}k",
                f"{workload.flops / seconds / machine.peak(workload.device):.0%}",
            ]
        )
        return ratio

    def add_limit(self, what: str, value: float, least: float = 0, most: float = 0) -> None:
        target = f"≥ {least:g}" if least else f"≤ {most:g}"
        met = value >= least if least else value <= most
        self.limits.append([what, f"{value:.2f}", self._judge(what, f"{value:.2f}", target, met)])

    def add_mean(self, what: str, ratios: list[float], least: float) -> None:
        self.add_limit(f"{what}: geometric mean", statistics.geometric_mean(ratios), least=least)

    def by_machine(self) -> dict[str, list[Table]]:
        """The tables, under the description of the device that they were measured on."""
        cpu, tables = torch.device("cpu"), defaultdict(list)
        for device, rows in self.races.items():
            peak = f"{machine.peak(device) / 1e9:.0f} GFLOP/s"
            tables[device].append((f"{_RACES}|Of peak, {peak}", rows))
        tables[cpu] += [*self.tables, ("Measure|Value|Target", self.limits)]
        return {
            machine.describe(device): filled
            for device, own in tables.items()
            if (filled := [[headings.split("|"), *rows] for headings, rows in own if rows])
        } | {description: [table] for description, table in self.elsewhere.items()}

    def render(self) -> str:
        console = Console(width=220, color_system=None)
        with console.capture() as captured:
            for description, tables in self.by_machine().items():
                console.print(description, *map(_aligned, tables))
        return "\n".join(line.rstrip() for line in captured.get().splitlines())

    def _judge(self, what: str, measured: str, target: str, met: bool) -> str:
        """Notes a miss, and returns the text for the table's Target column."""
        if met:
            return target
        self.misses.append(f"{what}: measured {measured}, and the target is {target}")
        return f"{target} missed"


def markdown(table: Table) -> str:
    headings, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _aligned(table: Table) -> rich.table.Table:
    aligned = rich.table.Table(*table[0], box=rich.box.MARKDOWN)
    for row in table[1:]:
        aligned.add_row(*row)
    return aligned


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"
