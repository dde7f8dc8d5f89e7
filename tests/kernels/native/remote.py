"""Runs the `native` back end's kernels in another process, built in another way.

ABSA_TEST_BUILDS=qemu,clang adds those builds to the `target` fixture.

A request is the kernel's name, its argument structure, the number of buffers, and for each buffer
its contents and the fields that point to it. All but the number are blocks: a length, then bytes.
The reply is a status byte and every buffer again.
"""

import array
import atexit
import contextlib
import ctypes
import functools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import torch

from absa_kernels.backends import native
from tests.kernels.memory import extent

HERE = Path(__file__).parent
SOURCES = [HERE / "server.cpp", *sorted((HERE.parents[2] / "csrc" / "cpu").glob("*.cpp"))]

BUILDS = {  # the compiler with its flags, and what runs its output
    "asan": ("g++ -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all", ""),
    "tsan": ("g++ -O1 -g1 -fsanitize=thread", "setarch -R"),
    "clang": ("clang++ -O3 -march=native -Wall -Wextra -Werror", ""),
    "lanes16": ("g++ -O2 -DABSA_LANES=16 -Wno-psabi", ""),  # AVX-512's width and tiles
    "qemu": ("aarch64-linux-gnu-g++ -O3", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),  # NEON
}
REQUESTED = list(filter(None, os.environ.get("ABSA_TEST_BUILDS", "").split(",")))


@contextlib.contextmanager
def serving(build):
    sizes, data_ptr = {}, torch.Tensor.data_ptr

    def recording_data_ptr(tensor):
        address = data_ptr(tensor)
        sizes[address] = max(sizes.get(address, 0), extent(tensor) * tensor.element_size())
        return address

    with (
        mock.patch.object(torch.Tensor, "data_ptr", recording_data_ptr),
        mock.patch.object(native, "run", functools.partial(_run, build, sizes)),
    ):
        yield


def _run(build, sizes, kernel, arguments):
    fields = {}  # by the address that they hold
    for field, word in enumerate(array.array("Q", bytes(arguments))):
        if sizes.get(word):
            fields.setdefault(word, []).append(field)
    contents = {address: ctypes.string_at(address, sizes[address]) for address in fields}
    sizes.clear()

    request = [_block(kernel.encode()), _block(bytes(arguments)), _number(len(fields))]
    for address, content in contents.items():
        request += [_block(content), _block(array.array("q", fields[address]).tobytes())]
    server = _server(build)
    server.stdin.write(b"".join(request))
    server.stdin.flush()

    assert server.stdout.read(1) == b"\0", f"{kernel} failed in the {build} build: see stderr"
    for address, content in contents.items():
        ctypes.memmove(address, server.stdout.read(len(content)), len(content))


def _number(value):
    return value.to_bytes(8, "little")


def _block(content):
    return _number(len(content)) + content


@functools.cache
def _server(build):
    compiler, runner = (words.split() for words in BUILDS[build])
    compiler += ["-std=c++17", "-ffp-contract=fast", "-pthread"]
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)

    def compile_one(source):
        target = f"{folder.name}/{source.stem}.o"
        subprocess.run([*compiler, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, SOURCES))
    program = f"{folder.name}/server"
    subprocess.run([*compiler, *objects, "-rdynamic", "-ldl", "-o", program], check=True)
    return subprocess.Popen(
        [*runner, program],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TSAN_OPTIONS": "halt_on_error=1"},
    )
