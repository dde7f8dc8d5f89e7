"""Checkpoints are left alone by the import, and keep their routes from the first use on."""

import os
import subprocess
import sys
from pathlib import Path

import absa_kernels as ak

SCRIPT = """
import contextlib, os, traceback, torch, torch.utils.checkpoint as checkpoints

before = dict(vars(checkpoints._CheckpointFrame))
import absa_kernels as ak
assert dict(vars(checkpoints._CheckpointFrame)) == before

class Watching(ak.backends.internals.DispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **keywords or {})

def step(function, forward, backward):
    x = torch.randn(4, 8, requires_grad=True)
    with forward():
        loss = checkpoints.checkpoint(function, x, use_reentrant=False).square().sum()
    with backward():
        loss.backward()
    assert torch.allclose(x.grad, *torch.autograd.grad(function(x).square().sum(), x), 1e-4, 1e-4)

step(torch.sin, Watching, Watching)  # imports the compiler once, for all the forks
weight, nothing = torch.randn(8, 8, requires_grad=True), contextlib.nullcontext
for block in Watching, lambda: ak.use_backend("torch"):
    for blocks in (block, nothing), (nothing, block):
        if not os.fork():
            try:
                step(lambda x: ak.linear(x, weight), *blocks)
            except BaseException:
                traceback.print_exc(), os._exit(1)
            os._exit(0)
        assert os.wait()[1] == 0
"""


def test_the_first_call_may_be_inside_a_checkpoint(tmp_path):
    path = {"PYTHONPATH": str(Path(ak.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True, env=os.environ | path)
