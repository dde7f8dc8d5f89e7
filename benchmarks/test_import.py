"""The time that importing the package takes."""

import subprocess
import sys

from benchmarks.report import Report

SCRIPT = """
import time, torch
start = time.perf_counter()
import absa_kernels
print(time.perf_counter() - start)
"""


def test_import_time(report: Report) -> None:
    seconds = min(float(subprocess.check_output([sys.executable, "-c", SCRIPT])) for _ in range(3))
    report.add_limit(
        "Milliseconds that importing absa_kernels adds to torch", 1e3 * seconds, most=100
    )
