"""Each way of installing, into a fresh environment outside the checkout.

These install the last commit, and need a package index. ABSA_TEST_OTHER_PYTHON may name the Python
of an environment that has another version of torch; the wheel is then tried there as well.
"""

import json
import os
import subprocess
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name != "PYTHONPATH" and not name.startswith("ABSA_KERNELS_")
} | {"ABSA_KERNELS_CUDA": "0"}


def run(folder, *command, **variables):
    result = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def lend(name, packages, lent):
    """Links an installed distribution and all that it needs into `packages`, to save gigabytes."""
    distribution = metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (packages / top).exists():
            (packages / top).symlink_to(distribution.locate_file(top))
    for needed in map(Requirement, distribution.requires or ()):
        applies = needed.marker is None or needed.marker.evaluate({"extra": ""})
        if applies and needed.name not in lent:
            lend(needed.name, packages, lent | {name})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with an environment that has torch, and `dist/` built from a clone."""
    home = tmp_path_factory.mktemp("home")
    venv.create(home, with_pip=True)
    links = tmp_path_factory.mktemp("links")  # outside the environment, where pip removes nothing
    lend("torch", links, set())
    (next(home.glob("lib/python*/site-packages")) / "torch.pth").write_text(str(links))
    run(home, "bin/pip", "install", "build")
    run(home, "git", "clone", ROOT, "clone")
    run(home, "bin/python", "-m", "build", "--outdir", "dist", "clone")
    return home


def install(home, source, **variables):
    run(home, "bin/pip", "uninstall", "--yes", "absa-kernels")
    run(home, "bin/pip", "install", "--no-cache-dir", source, **variables)
    return json.loads(run(home, "bin/python", "-m", "absa_kernels", "info", "--json").stdout)


@pytest.mark.parametrize("kind", ["whl", "tar.gz", "git"])
def test_the_demo_runs(home, kind):
    source = f"git+file://{home}/clone" if kind == "git" else next(home.glob(f"dist/*.{kind}"))
    # The wheel has the usual build. The others test the packaging, and -O1 compiles faster.
    assert install(home, source, CXXFLAGS="-O1")["backends"]["native"]["available"]
    # With no compiler in reach, since nothing may be compiled after the install.
    assert "native" in run(home, "bin/absa", "demo", PATH="").stdout


def test_the_wheel_is_typed_and_tied_to_no_python(home):
    (wheel,) = home.glob("dist/*.whl")
    assert "-py3-none-" in wheel.name
    assert "absa_kernels/py.typed" in zipfile.ZipFile(wheel).namelist()


@pytest.mark.skipif("ABSA_TEST_OTHER_PYTHON" not in os.environ, reason="needs a second torch")
def test_the_wheel_works_under_another_torch(home, tmp_path):
    zipfile.ZipFile(next(home.glob("dist/*.whl"))).extractall(tmp_path)
    python = ENVIRONMENT["ABSA_TEST_OTHER_PYTHON"]
    report = json.loads(run(tmp_path, python, "-m", "absa_kernels", "info", "--json").stdout)
    assert report["versions"]["torch"] != torch.__version__
    assert "native" in run(tmp_path, python, "-m", "absa", "demo").stdout


def test_without_a_compiler(home):
    status = install(home, next(home.glob("dist/*.tar.gz")), CXX="no-such-c++")["backends"][
        "native"
    ]
    assert not status["built"]
    assert "no-such-c++ was not found" in status["reason"]
    script = "import torch, absa_kernels; print(absa_kernels.LSTM(2, 3)(torch.ones(4, 2))[0].shape)"
    result = run(home, "bin/python", "-c", script)
    assert result.stdout == "torch.Size([4, 3])\n"
    assert "no-such-c++ was not found" in result.stderr
