"""The emulated kernels have no races and stay in bounds, and every barrier in them is needed."""

import os
import re
import subprocess

from tests.kernels.cuda.emulation import HERE, SOURCES, compile_for_host

BARRIER = re.compile(r"__syncthreads|sync_cluster|this_grid\(\)\.sync|memory_order_")
BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted(SOURCES.iterdir())
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if BARRIER.search(line) and path.name != "ptx.cuh"  # which the emulator replaces
]

# How a race shows depends on the threads' timing. ThreadSanitizer keeps only a word's last four
# accesses, so it can miss one. The threads may then part, or wait for mail that was wiped.
SYMPTOM = re.compile("ThreadSanitizer|emulator: .*(diverged|never)")
INTERLEAVINGS = 5


def build(sanitizers):
    """Optimised, since GCC does not watch the structs that a real call takes or returns."""
    flags = "-O1", "-g1", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"
    return compile_for_host(HERE / "sanitized.cpp", *flags)


def run(program, removed="none"):
    options = {"TSAN_OPTIONS": "halt_on_error=1", "ASAN_OPTIONS": "detect_leaks=0"}
    # Without address randomisation, which can put memory where older sanitizers do not expect it.
    command = ["setarch", os.uname().machine, "-R", program, removed]
    if subprocess.run([*command[:3], "true"], capture_output=True).returncode:
        command = command[3:]
    return subprocess.run(command, env=os.environ | options, capture_output=True, text=True)


def test_no_access_is_out_of_bounds_misaligned_or_undefined():
    result = run(build("address,undefined"))
    assert result.returncode == 0, result.stderr
    plans = set(result.stdout.splitlines())
    assert plans >= {
        "scalar global teams=1 slices=2 rounds=4 tiles=3",
        "scalar global teams=2 slices=2 rounds=2 tiles=3",
        "scalar cluster teams=1 slices=2 rounds=2 tiles=1",
        "scalar cluster teams=2 slices=1 rounds=3 tiles=1",
        "tensor global teams=1 slices=2 rounds=6 tiles=1",
        "tensor cluster teams=1 slices=2 rounds=3 tiles=1",
        "overflowing global teams=1 slices=5 rounds=1 tiles=1",
    }


def test_there_is_a_race_exactly_when_a_barrier_is_removed():
    program = build("thread")
    result = run(program)
    assert result.returncode == 0, result.stderr

    assert len(BARRIERS) >= 10
    for site in BARRIERS:
        runs = (run(program, site) for _ in range(INTERLEAVINGS))
        failed = next((each for each in runs if each.returncode), None)
        assert failed, f"nothing noticed that {site} was gone"
        assert SYMPTOM.search(failed.stderr), f"{site}: {failed.stderr}"
