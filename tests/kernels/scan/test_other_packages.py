"""The cells of other packages are fused as they are, and match their loops.

These run after `pip install --no-deps ncps torchrecurrent`.
"""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import absa_kernels as ak
from tests.kernels.scan.common import plain_loop, with_gradients

L, B, D = 4, 5, 12


def assert_like_its_loop(cell, state, *context, gives_output=True):
    def fused(cell, *arguments):
        results = (layer := ak.Recurrent(cell))(*arguments)
        assert "fused" in layer.explain()
        return results

    def looped(cell, *arguments):
        def step(*given):
            results = cell(*given)
            return results if gives_output else (tree_leaves(results)[0], results)

        return plain_loop(step, *arguments)

    arguments = torch.randn(L, B, D), state, *context
    found, expected = (with_gradients(f, cell, arguments, torch.float32) for f in (fused, looped))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_ncps():
    cells, wirings = (pytest.importorskip(f"ncps.{name}") for name in ("torch", "wirings"))
    h, elapsed = torch.rand(B, D), torch.rand(B, 1)
    assert_like_its_loop(cells.LTCCell(wirings.AutoNCP(D, 3), D), h)
    assert_like_its_loop(cells.CfCCell(D, D), h, elapsed)
    assert_like_its_loop(cells.WiredCfCCell(D, wirings.AutoNCP(D, 3)), h, elapsed)


def test_torchrecurrent():
    package = pytest.importorskip("torchrecurrent")
    kinds = [kind for name, kind in vars(package).items() if name.endswith("Cell")]
    assert kinds
    for kind in kinds:
        cell, (h, c) = kind(D, D), torch.rand(2, B, D)
        gives_output = any(base.__name__.startswith("Decoupled") for base in kind.__mro__)
        assert_like_its_loop(
            cell, (h, c) if cell.uses_double_state() else h, gives_output=gives_output
        )
