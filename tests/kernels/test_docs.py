"""The examples in the docstrings run, and so do the walk-throughs in docs/architecture.md."""

import doctest
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import absa_kernels as ak

ROOT = Path(__file__).parents[2]
NAMES = {name: getattr(ak, name) for name in ak.__all__}
PUBLIC = {name: each for name, each in NAMES.items() if each is not ak.ragged}
PUBLIC |= {f"ragged.{name}": getattr(ak.ragged, name) for name in ak.ragged.__all__}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_gives_what_it_shows(name):
    each = PUBLIC[name]
    names = vars(inspect.getmodule(each)) | NAMES | {"torch": torch, "absa_kernels": ak}
    example = doctest.DocTestParser().get_doctest(each.__doc__, names, name, None, None)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed
    if inspect.isfunction(each):
        assert all(f"{name}:" in each.__doc__ for name in inspect.signature(each).parameters)


def test_the_examples_on_the_page_about_attention_run():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/attention.md").read_text(), re.S)[
        1:
    ]:
        exec(block, names)
    assert names["weights"].shape == (2, 4, 9, 9)


def test_the_examples_on_the_page_about_penalties_run():
    pytest.importorskip("transformers")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/penalties.md").read_text(), re.S):
        exec(block, names)
    assert (len(names["targets"]), len(names["terms"])) == (4, 2)


SCRIPT = """
import json, torch, absa_kernels as ak
from absa_kernels.diagnostics import check

with ak.use_backend("numpy") as ran:
    ak.swish(torch.ones(2, requires_grad=True)).sum().backward()
rows = list(check.parity("numpy", torch.device("cpu")))
print(json.dumps([*ran, str(torch.ops.absa_kernels.swish), *[row["outcome"] for row in rows]]))
"""


def test_the_walk_throughs_add_an_op_and_a_back_end(tmp_path):
    package = shutil.copytree(ROOT / "absa_kernels", tmp_path / "absa_kernels")
    page = (ROOT / "docs/architecture.md").read_text()
    for path, code in re.findall(r"```python\n# (absa_kernels/\S+)\n(.*?)```", page, re.S):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(code)
    for file, start, before in [
        ("__init__.py", "from absa_kernels.ops.swish", "\nmigration.install"),
        ("backends/__init__.py", '"numpy": Backend', '    "triton": Backend'),
    ]:
        line = re.search(f"`({start}.*?)`", page)[1]
        (package / file).write_text(
            (package / file).read_text().replace(before, f"{line}\n{before}")
        )
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == ["numpy", "absa_kernels.swish", "ok"]
