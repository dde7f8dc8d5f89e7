"""Arguments cross to C++ by name, and a mismatch fails when the kernel is declared."""

import ctypes
import shutil
import subprocess
from typing import NamedTuple

import pytest
import torch
from torch import Tensor

from absa_kernels.backends import arguments, checksum

SOURCE = """
#include "arguments.h"
ABSA_ENUM(Mode, int32_t, kOff, kOn)
ABSA_STRUCT(Inner, { Mode mode; int64_t rows; })
ABSA_STRUCT(Base, {
  enum Unused { kA, kB };
  int32_t small;  // so that padding follows
  Inner inner;
  int64_t twice() const { if (small) { return 2 * inner.rows; } return 0; }
})
ABSA_STRUCT(Call, : Base { const float *weight[2], *d_weight; double scale; })
ABSA_STRUCT(Odd, { float single; })
ABSA_EXPORT double total(const Call* c) {
  const bool right = c->inner.mode == Mode::kOn && !c->weight[1];
  return right ? c->scale * (c->twice() + c->small + *c->weight[0] + *c->d_weight) : -1;
}
"""


class Given(NamedTuple):
    scale: float
    weight_reverse: Tensor | None
    weight: Tensor
    rows: int


PARAMETERS = {"found": arguments.Gradients, "x": Given, "mode": bool, "small": int}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("it needs a C++ compiler")
    path = tmp_path_factory.mktemp("arguments") / "declared.so"
    flags = "-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{checksum.SOURCES}"
    subprocess.run(["c++", *flags, "-xc++", "-", "-o", path], input=SOURCE.encode(), check=True)
    return ctypes.CDLL(str(path))


def test_each_value_reaches_the_field_of_its_name(library):
    weight, gradient = torch.tensor([300.0]), torch.tensor([4000.0])
    pack = arguments.packer(library, "Call", PARAMETERS)
    library.total.restype = ctypes.c_double
    assert (
        library.total(pack({"weight": gradient}, Given(0.5, None, weight, 10), True, 1)) == 2160.5
    )


@pytest.mark.parametrize(
    ("struct", "parameters", "options", "message"),
    [
        ("Call", PARAMETERS | {"extra": int}, {}, "Call has no field for Python's extra"),
        ("Call", {"x": Given, "small": int}, {}, "no value for Call.inner.mode"),
        ("Call", PARAMETERS | {"small": Tensor}, {}, "Call.small is a c_int, but Python gives"),
        ("Call", PARAMETERS, {"renamed": {"small": "rows"}}, "no value for Call.inner.rows"),
        ("Odd", {"single": float}, {}, "float is not declared"),
        ("Absent", {}, {}, "Absent is not declared"),
    ],
)
def test_a_mismatch_is_named(library, struct, parameters, options, message):
    with pytest.raises(TypeError, match=message):
        arguments.packer(library, struct, parameters, **options)
