"""Tests and times one device from a bare checkout: `python -m benchmarks.device --out DIR`.

The command itself never imports torch. All the work is done by worker processes, which it can lose.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
