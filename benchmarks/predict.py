"""Times the whole `absa predict` command in each precision, beside another built checkout's.

    python -m benchmarks.predict runs/can reviews.txt.gz --peer ../released

Both checkouts must be able to open the model. OMP_NUM_THREADS sets the threads, and flags that are
not listed here go to `absa predict`. It imports no torch, which would count in a child's memory.
With --onnx, float32 less its start-up is set against ONNX Runtime running the LSTM alone.

The peak memory is that of the command's largest process.

The aims are 1.1 times ONNX Runtime's rate, for which docs/training.md has the figures, and against
commit 5c673e6, 3 times its speed in float32 and 5 times in int8. Those two were missed on Zen 3.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TARGETS = {"float32": 3, "int8": 5}  # times the speed of commit 5c673e6
ONNX_TARGET = 1.1


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def run(checkout: Path, words: list[str], out: Path) -> Cost:
    command = [sys.executable, "-m", "absa", "predict", *words, "--quiet", "--overwrite"]
    start = time.perf_counter()
    child = subprocess.Popen([*command, "--out", str(out)], cwd=checkout)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"absa predict failed in {checkout}")
    mebibytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, mebibytes)


def predictions(path: Path) -> dict[Any, dict[str, Any]]:
    """The rows that have a label, by their sentence and aspect."""
    with open(path, encoding="utf-8") as file:
        rows = [row for row in map(json.loads, file) if row["label"]]
    return {(row["id"], row["text"], row["aspect"], str(row["span"])): row for row in rows}


def agreement(found: dict[Any, Any], expected: dict[Any, Any]) -> str:
    """The table's last three cells."""
    pairs = [(found[key], expected[key]) for key in found.keys() & expected.keys()]
    largest = max(
        abs(chance - other["probabilities"][label])
        for one, other in pairs
        for label, chance in one["probabilities"].items()
    )
    changed = sum(one["label"] != other["label"] for one, other in pairs)
    return (
        f"{largest:.1e} | {changed:,} of {len(pairs):,} | {len(found.keys() ^ expected.keys()):,}"
    )


def against_onnx(words: list[str], rounds: int) -> str:
    """The start-up is the time that the command takes over one sentence."""
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        out, one = Path(folder, "out.jsonl"), Path(folder, "one.txt")
        one.write_text("The soup was hot.")
        peer = [sys.executable, "-m", "benchmarks.onnx_peer", words[0], str(out)]
        for _ in range(rounds):
            start_up = run(ROOT, [words[0], str(one)], out).seconds
            ours.append(run(ROOT, words, out).seconds - start_up)
            theirs.append(float(subprocess.check_output(peer, cwd=ROOT)))
    speeds = [a / b for a, b in zip(theirs, ours, strict=True)]
    return (
        f"Without start-up, float32 takes {median(ours):.1f} s, and ONNX Runtime's LSTM alone "
        f"{median(theirs):.1f} s: {median(speeds):.2f}× ({min(speeds):.2f}–{max(speeds):.2f}), "
        f"with a target of {ONNX_TARGET}×{', missed' * (median(speeds) < ONNX_TARGET)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("model", type=Path, help="a saved model")
    parser.add_argument("file", type=Path, help="the reviews")
    parser.add_argument("--peer", type=Path, help="the checkout to compare with")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument("--onnx", action="store_true", help="compare with ONNX Runtime instead")
    arguments, flags = parser.parse_known_args()
    words = [str(arguments.model.resolve()), str(arguments.file.resolve()), *flags]
    if arguments.onnx:
        return print(against_onnx(words, arguments.rounds))
    contenders = {"peer": (arguments.peer, words)} if arguments.peer else {}
    contenders |= {name: (ROOT, [*words, "--precision", name]) for name in TARGETS}

    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        outs = {name: Path(folder, f"{name}.jsonl") for name in contenders}
        for _ in range(arguments.rounds):
            for name, contender in contenders.items():
                costs[name].append(run(*contender, outs[name]))
        found = {name: predictions(out) for name, out in outs.items()}

    first = next(iter(contenders))
    base = Cost(*map(median, zip(*costs[first], strict=True)))
    print(
        f"Medians of {arguments.rounds}, start-up included, against {first}.\n\n"
        "| Command | Seconds | Speed | Target | CPU seconds | Speed by CPU time | Peak MiB "
        "| Largest change in a probability | Labels changed | Aspects gained or lost |\n"
        + "| --- " * 10
        + "|"
    )
    for name, runs in costs.items():
        cost = Cost(*map(median, zip(*runs, strict=True)))
        speed, least = base.seconds / cost.seconds, arguments.peer and TARGETS.get(name)
        target = f"{least}×{' missed' * (speed < least)}" if least else ""
        print(
            f"| {name} | {cost.seconds:.1f} | {speed:.2f}× | {target} | {cost.cpu_seconds:.1f} "
            f"| {base.cpu_seconds / cost.cpu_seconds:.2f}× | {cost.mebibytes:.0f} "
            f"| {agreement(found[name], found[first])} |"
        )


if __name__ == "__main__":
    main()
