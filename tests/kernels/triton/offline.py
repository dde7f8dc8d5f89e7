"""Runs the real launchers against a GPU that is not there, and reports what they compile.

    python -m tests.kernels.triton.offline TARGET CALL...

Triton gets a driver that names the target and drops each launch, so all that comes before a launch
is real: specialisation, compilation and the check of shared memory. This needs a process of its
own, without TRITON_INTERPRET, which Triton reads once.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type

import absa_kernels as ak
from absa_kernels.backends import triton as runtime
from absa_kernels.backends.status import Status
from absa_kernels.backends.triton import launch
from absa_kernels.core.op import Op
from absa_kernels.ops.adam import triton as adam
from absa_kernels.ops.adam.reference import Rates, Tensors
from tests.kernels.triton.calls import CALLS, TILES
from tests.plans import forget_plans

# The target, and the most shared memory that a program may have on any GPU that runs its code.
TARGETS = {
    "sm_75": (GPUTarget("cuda", 75, 32), 64 * 1024),
    "sm_80": (GPUTarget("cuda", 80, 32), 99 * 1024),
    "sm_90": (GPUTarget("cuda", 90, 32), 227 * 1024),
    "sm_100": (GPUTarget("cuda", 100, 32), 227 * 1024),
    "gfx942": (GPUTarget("hip", "gfx942", 64), 64 * 1024),
}


class Driver:
    def __init__(self, target, shared):
        self.target, self.binaries, self.launches = target, [], []
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": shared},
            load_binary=self.load_binary,
            unload_module=lambda module: None,
        )

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def load_binary(self, name, binary, shared, device):
        self.binaries.append({"kernel": name, "shared": shared} | resources(self.target, binary))
        return "module", "function", 0, 0, 1024

    def launcher_cls(self, source, metadata):
        def run(*arguments):
            assert min(arguments[:3]) > 0
            assert_suited(source, arguments[9:])  # after the grid, stream and hooks
            self.launches.append(metadata.name)

        return run


class Address(int):
    """Remembers its tensor."""

    def __new__(cls, tensor):
        address = super().__new__(cls, torch._C.TensorBase.data_ptr(tensor))
        address.tensor = tensor
        return address


def assert_suited(source, arguments):
    """Whatever a binary was compiled to assume is true of these arguments."""
    arguments = [x.tensor if isinstance(x, Address) else x for x in arguments]
    for index, (kind, x) in enumerate(zip(source.signature.values(), arguments, strict=True)):
        if kind == "constexpr":
            assert source.constants[(index,)] == x
        elif not isinstance(kind, tuple):  # which only Triton's own path takes
            assert kind == mangle_type(x)
        if ["tt.divisibility", 16] in source.attrs.get((index,), []):
            assert isinstance(x, torch.Tensor), "an integer is specialised"
            assert x.data_ptr() % 16 == 0


class StockLaunches(TorchDispatchMode):
    """Logs the work that an op gives to PyTorch: all but allocations and views."""

    def __init__(self, driver):
        super().__init__()
        self.driver = driver

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        aten = torch.ops.aten
        free = aten.new_empty, aten.empty_like, aten.unsafe_split, aten._unsafe_view
        if not function.is_view and function.overloadpacket not in free:
            self.driver.launches.append(function.overloadpacket.__name__)
        return function(*arguments, **keywords or {})

    def around(self, method):
        def logged(*arguments):
            with self:
                return method(*arguments)

        return logged


def resources(target, binary):
    """The registers of each thread, and its bytes of stack, which is where spills go."""
    if target.backend == "hip":  # MessagePack: a key, and a byte that is 0 only for the value 0
        key = b".private_segment_fixed_size"
        return {"spilled": binary[binary.index(key) + len(key)]}
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary)
        file.flush()
        command = triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name
        usage = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    return {"registers": int(registers), "spilled": int(stack)}


def compile_call(driver, name):
    """`name` is a call and its precision, such as `can-attention:bfloat16` or `can-lstm:tf32`."""
    if name == "adam":
        return compile_adam(driver)
    call, precision = name.split(":")
    torch.backends.cuda.matmul.fp32_precision = "tf32" if precision == "tf32" else "ieee"
    dtype = torch.float32 if precision == "tf32" else getattr(torch, precision)
    driver.binaries, driver.launches = [], []
    run = (CALLS | TILES)[call]
    run([20, 3, 45], dtype, "cpu")
    report = {"binaries": driver.binaries, "launches": driver.launches}

    driver.binaries, driver.launches = [], []
    for lengths in [1], [16] * 16, [1, 0, 6] * 11:  # Triton likes to specialise on 1 and on 16
        for binaries in {}, launch._binaries:  # Triton chooses, and then the launcher does
            forget_plans()
            with mock.patch.object(launch, "_binaries", binaries):
                run(lengths, dtype, "cpu")
    forget_plans()
    return report | {"recompiled": [binary["kernel"] for binary in driver.binaries]}


def compile_adam(driver):
    """With and without averages. Triton's own launch path does what `assert_suited` checks."""
    driver.binaries, driver.launches = [], []
    with mock.patch(f"{__name__}.assert_suited"):
        for average in True, False:
            tensors = [[torch.zeros(size) for _ in range(5)] for size in (90_000, 1, 300)]
            entries = [Tensors(*each[:4], each[4] if average else None) for each in tensors]
            adam.update(entries, torch.ones(()), Rates(0.1, 0.9, 0.999, 1e-8, 0.99))
    return {"binaries": driver.binaries, "launches": driver.launches}


def main(target, *names):
    driver = Driver(*TARGETS[target])
    triton.runtime.driver.set_active(driver)
    stock = StockLaunches(driver)
    with (
        mock.patch.multiple(
            runtime, status=lambda: Status(True, True), unsupported_reason=lambda _: None
        ),
        mock.patch.multiple(
            Op, run=stock.around(Op.run), run_backward=stock.around(Op.run_backward)
        ),
        mock.patch.object(torch.Tensor, "data_ptr", lambda tensor: Address(tensor)),
        mock.patch.object(torch.version, "hip", "7.0" if driver.target.backend == "hip" else None),
        ak.use_backend("triton"),
    ):
        print(json.dumps({name: compile_call(driver, name) for name in names}))


if __name__ == "__main__":
    main(*sys.argv[1:])
