"""What pyproject.toml asks pip for. test_install.py has the slow tests that really install."""

import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = (Path(__file__).parent.parent / "pyproject.toml").read_text()


def required(python):
    """By name. Python 3.10 has no tomllib."""
    block = re.search(r"^dependencies = \[(.*?)^\]", PROJECT, re.S | re.M)[1]
    needs = map(Requirement, re.findall(r'^ +"(.*?)"', block, re.M))
    environment = {"python_version": python, "sys_platform": "linux"}
    return {n.name: n.specifier for n in needs if not n.marker or n.marker.evaluate(environment)}


def test_triton_is_left_to_torch():
    assert "torch" in required("3.11")
    assert "triton" not in required("3.11")


@pytest.mark.parametrize(("python", "newest"), [("3.10", "0.8.3"), ("3.11", "0.11.0")])
def test_each_python_is_asked_for_a_calamine_that_supports_it(python, newest):
    assert newest in required(python)["python-calamine"]
