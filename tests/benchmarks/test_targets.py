"""`pytest benchmarks/` lists its misses, fails on them if asked to, and compares like with like."""

import pytest
import torch

from absa_kernels.diagnostics.timings.workload import OURS, Workload, without_tf32
from benchmarks import conftest, machine, publishing
from benchmarks.report import Report

LIMITS = """
def test_limits(report):
    report.add_limit("Speed", {speed}, least=2)
    report.add_limit("Memory", 1, most=3)
"""


@pytest.mark.parametrize(
    ("speed", "flags", "status"),
    [(1.5, [], 0), (1.5, ["--strict-targets"], 1), (2, ["--strict-targets"], 0)],
)
def test_a_miss_is_always_listed_and_fails_a_strict_run(
    monkeypatch, tmp_path, capsys, speed, flags, status
):
    monkeypatch.setattr(conftest, "_REPORTS", [])
    path = tmp_path / f"test_{tmp_path.name}.py"
    path.write_text(LIMITS.format(speed=speed))
    options = ["--disable-plugin-autoload", "-p", "no:cacheprovider", "--import-mode=importlib"]
    assert pytest.main([str(path), *options, *flags], plugins=[conftest]) == status
    listed = capsys.readouterr().out.split("missed targets")[1]
    assert ("Speed: measured 1.50, and the target is ≥ 2" in listed) == (speed < 2)
    assert "Memory" not in listed


def test_a_race_is_a_miss_only_below_its_target(monkeypatch):
    monkeypatch.setattr(machine, "peak", lambda device: 1.0)
    seconds = {OURS: [1.0], "eager": [2.0]}
    workload, report = Workload("Dot", torch.device("cpu"), [0], {}, print, 1, 1, seconds), Report()
    for target in None, 2, 3:
        report.add_race(workload, "Dot", "eager", target)
    assert report.misses == ["Dot, on cpu, against eager: measured 2.00×, and the target is 3×"]


def test_tf32_is_off_for_every_peer_and_comes_back():
    cudnn = torch.backends.cudnn

    def switches():
        newer = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn
        return [switch.fp32_precision for switch in newer], cudnn.allow_tf32

    before = switches()
    with without_tf32():
        assert switches() == (["ieee"] * 3, False)
    assert switches() == before


def test_a_published_page_has_the_figures_without_their_targets(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "describe", lambda device: "Some CPU")
    monkeypatch.setattr(publishing, "ROOT", tmp_path)
    (tmp_path / "results/speed").mkdir(parents=True)
    (tmp_path / "README.md").write_text("Before\n\n| Model | Old |\n| --- | --- |\n\nAfter\n")
    report, headings = Report(), [*publishing.HEADLINE, "Other"]
    rows = ["GPT,2×,3×,4× (1%),5×,", "RNN,8×,3×,9×,fails,", "Mean,4×,3×,6×,5×,"]
    report.tables.append(("|".join(headings), [row.split(",") for row in rows]))
    report.add_limit("Speed", 1.5, least=2)
    publishing.publish(report, "whole_models", "Title.\n\nMethod.\n", "pytest")

    page = (tmp_path / "results/speed/whole_models.md").read_text("utf-8")
    assert page.startswith("# Title\n\nMethod.\n")
    assert "Some CPU" in page
    assert page.endswith("| Speed | 1.50 |\n")
    readme = (tmp_path / "README.md").read_text("utf-8")
    assert "| GPT | 2× | 3× | 4× | 5× |\n" in readme
    assert "| Mean | 4× | 3× | 6× |  |\n" in readme
    assert readme.endswith("that export | 2.00× | 3.00× | 4.00× | 5.00× |\n\nAfter\n")


def test_the_readme_has_the_published_figures():
    readme, page = (
        (publishing.ROOT / name).read_text("utf-8")
        for name in ("README.md", "results/speed/whole_models.md")
    )
    assert "| Geometric mean |" in readme
    assert publishing.with_headline(readme, page) == readme
