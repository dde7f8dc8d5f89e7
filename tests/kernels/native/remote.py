"""Runs the `native` back end's kernels in another process, built in another way.

ABSA_TEST_BUILDS=qemu,clang adds those builds to the `target` fixture. Two of them, `wine` and
`armwheel`, are the very libraries that `make wheels` has left in dist/.

A request is the kernel's name, its argument structure, the number of buffers, and for each buffer
its contents and the fields that point to it. A field is two numbers: the buffer that holds it, or
-1 for the structure, and its index there. All but the number are blocks: a length, then bytes. The
reply is a status byte and every buffer again.
"""

import array
import atexit
import contextlib
import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

from absa_kernels.backends import checksum, native
from absa_kernels.core import replay
from absa_kernels.core.packed import table
from absa_kernels.ops.recurrent import frozen
from absa_kernels.ops.scan import frozen as frozen_scan
from absa_kernels.ops.scan import native as scan
from tests.kernels.memory import extent

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
SERVER, OPENMP = HERE / "server.cpp", HERE / "openmp.cpp"
ZIG = f"{shlex.quote(str(ROOT))}/build/tools/bin/python -m ziglang c++ -s -target"
QEMU = "qemu-aarch64 -L /usr/aarch64-linux-gnu"

BUILDS = {  # the compiler with its flags, and what runs its output
    "asan": ("g++ -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all", ""),
    "tsan": ("g++ -O1 -g1 -fsanitize=thread", "setarch -R"),
    "clang": ("clang++ -O3 -march=native -Wall -Wextra -Werror", ""),
    "lanes16": ("g++ -O2 -DABSA_LANES=16 -Wno-psabi", ""),  # AVX-512's width and tiles
    "qemu": ("aarch64-linux-gnu-g++ -O3", QEMU),  # NEON
    "armwheel": (f"{ZIG} aarch64-linux-gnu.2.28", QEMU),
    "wine": (f"{ZIG} x86_64-windows-gnu", "wine"),
}
WHEELS = {"armwheel": ("aarch64", "cpu_neon.so"), "wine": ("win_amd64", "cpu_avx2.dll")}
REQUESTED = list(filter(None, os.environ.get("ABSA_TEST_BUILDS", "").split(",")))


@contextlib.contextmanager
def serving(build):
    sizes, tables, data_ptr = {}, weakref.WeakValueDictionary(), torch.Tensor.data_ptr

    def recording_data_ptr(tensor):
        address = data_ptr(tensor)
        sizes[address] = max(sizes.get(address, 0), extent(tensor) * tensor.element_size())
        return address

    def recording_array(structures, array=native.array):
        """An array of structures holds addresses too."""
        made = array(structures)
        tables[data_ptr(made)] = made
        made.pointed = []
        return made

    def recording_table(matrices):
        """Its addresses are taken long before a call."""
        made = table(matrices)
        made.pointed = tree_leaves(list(matrices))
        return made

    def recording_addresses(tensors, addresses=scan.addresses):
        made = addresses(tensors)
        tables[data_ptr(made)] = made
        made.pointed = tensors
        return made

    def run(kernel, arguments):
        _run(build, sizes, tables, kernel, arguments)

    with (
        mock.patch.object(torch.Tensor, "data_ptr", recording_data_ptr),
        mock.patch.object(native, "array", recording_array),
        mock.patch.object(frozen, "table", recording_table),
        mock.patch.object(frozen_scan, "table", recording_table),
        mock.patch.object(scan, "addresses", recording_addresses),
        mock.patch.object(native, "run", run),
        mock.patch.object(replay, "record", return_value=None),  # which launches in this process
    ):
        yield


def _run(build, sizes, tables, kernel, arguments):
    fields = {}  # by the address that they hold

    def find_pointers(holder, content):
        for field, word in enumerate(array.array("Q", content)):
            if sizes.get(word):
                fields.setdefault(word, []).extend((holder, field))

    find_pointers(-1, bytes(arguments))
    for holder, address in enumerate(list(fields)):
        if address in tables:
            for tensor in filter(torch.is_tensor, tables[address].pointed):
                tensor.data_ptr()
            find_pointers(holder, ctypes.string_at(address, sizes[address]))
    contents = {address: ctypes.string_at(address, sizes[address]) for address in fields}
    sizes.clear()

    request = [_block(kernel.encode()), _block(bytes(arguments)), _number(len(fields))]
    for address, content in contents.items():
        request += [_block(content), _block(array.array("q", fields[address]).tobytes())]
    server = _server(build)
    server.stdin.write(b"".join(request))
    server.stdin.flush()

    result = server.stdout.read(1)
    if not result:
        _server.cache_clear()  # so that one crash fails one test
    assert result, f"{kernel} failed in the {build} build: see stderr"
    for address, content in contents.items():
        reply = server.stdout.read(len(content))
        if address not in tables:
            ctypes.memmove(address, reply, len(content))
    if result[0]:
        raise native.failure(kernel, result[0])


def _number(value):
    return value.to_bytes(8, "little")


def _block(content):
    return _number(len(content)) + content


@functools.cache
def _server(build):
    compiler, runner = map(shlex.split, BUILDS[build])
    compiler += ["-std=c++17", "-ffp-contract=fast"]
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)

    def make(name, *arguments):
        subprocess.run([*compiler, *arguments, "-o", name], cwd=folder.name, check=True)
        return f"{folder.name}/{name}"

    if build in WHEELS:
        kernels, library = [], [_unpack(*WHEELS[build], folder.name)]
    else:
        sources, library = sorted(ROOT.glob("csrc/cpu/*.cpp")), []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            kernels = list(pool.map(lambda path: make(f"{path.stem}.o", "-c", path), sources))
    if build == "wine":
        make("libomp.dll", "-shared", OPENMP)
        program = make("server.exe", SERVER)
    else:
        program = make("server", SERVER, OPENMP, *kernels, "-pthread", "-rdynamic", "-ldl")
    return subprocess.Popen(
        [*runner, program, *library],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TSAN_OPTIONS": "halt_on_error=1", "WINEDEBUG": "-all"},
    )


def _unpack(platform, library, folder):
    (path,) = ROOT.glob(f"dist/*{platform}.whl")
    with zipfile.ZipFile(path) as wheel:
        built = wheel.read(f"absa_kernels/lib/{checksum.FILE}").decode()
        assert built == checksum.of_sources(), "csrc/ has changed: run `make wheels` again"
        return wheel.extract(f"absa_kernels/lib/{library}", folder)
