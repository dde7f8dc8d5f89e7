"""A model that holds a `Recurrent`, compiled, exported and under autocast."""

import io
import runpy

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.export import Dim, export
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

import absa_kernels as ak
from absa_kernels.ops.scan import rules
from absa_kernels.ops.scan.op import Inputs, scan_op
from tests.kernels.scan.common import Cell, plain_loop
from tests.kernels.scan.test_published_cells import CELLS

pytestmark = pytest.mark.filterwarnings("error:absa_kernels (runs|unrolls)")


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 6), nn.Linear(10, 3)
        self.lstm = ak.LayerNormLSTM(6, 10, batch_first=True, reverse=True)

    def forward(self, ids, lengths, resets):
        output, (h, _) = self.lstm(self.embed(ids), lengths=lengths, resets=resets)
        return self.head(output), h


def example(batch, steps):
    lengths = torch.randint(steps + 1, (batch,)).index_fill(0, torch.tensor(0), steps)
    return torch.randint(9, (batch, steps)), lengths, torch.rand(batch, steps) < 0.2


def trained(model, *arguments):
    results = tree_leaves(model(*arguments))
    weights = dict(sorted(model.named_parameters()))
    loss = sum(y.float().sin().sum() for y in results)
    return results, torch.autograd.grad(loss, [*weights.values()], materialize_grads=True)


def assert_same(found, expected):
    assert_close(found, expected, rtol=1e-3, atol=1e-4)


def scans(program):
    return sum("absa_kernels.scan" in str(node.target) for node in program.graph.nodes)


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compile(fullgraph):
    torch.compiler.reset()
    model, arguments = Tagger(), example(3, 2)
    found = trained(torch.compile(model, backend="aot_eager", fullgraph=fullgraph), *arguments)
    assert ("fused" in model.lstm.explain()) != fullgraph
    assert_same(found, trained(model, *arguments))


def test_an_exported_program_takes_any_length_and_batch():
    model, file, sizes = Tagger(), io.BytesIO(), {0: Dim("batch"), 1: Dim("steps")}
    program = export(model, example(3, 4), dynamic_shapes=[sizes, {0: sizes[0]}, sizes])
    assert scans(program) == 1
    torch.export.save(program, file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    for arguments in example(5, 9), example(2, 2):
        assert_same(trained(loaded, *arguments), trained(model, *arguments))
    empty = arguments[0], arguments[1] * 0, arguments[2]
    assert_same(trained(loaded, *empty), trained(model, *empty))


@pytest.mark.parametrize(
    "name", ["characters", "turing_machine", "multihead_attention", "selective_state_space"]
)
def test_other_cells_export(name):
    cell, *arguments = CELLS[name]()
    layer, batch = ak.Recurrent(cell), {0: Dim("batch")}
    sizes = tree_map(lambda _: batch, (arguments[1], tuple(arguments[2:])))
    sizes = [{0: Dim("steps"), 1: batch[0]}, *filter(None, sizes)]
    program = export(layer, tuple(arguments), dynamic_shapes=sizes)
    assert scans(program) == 1
    assert_same(trained(program.module(), *arguments), trained(layer, *arguments))


def test_an_exported_program_draws_new_noise():
    layer = ak.Recurrent(Cell(lambda cell, x, h: (torch.rand_like(h), h + x)))
    arguments = torch.ones(3, 4, 50), torch.ones(4, 50)
    program = export(layer, arguments, dynamic_shapes=[{0: Dim("steps")}, None]).module()
    first, second = (program(torch.ones(60, 4, 50), arguments[1])[0] for _ in range(2))
    assert (first - second).var(0).mean().item() == pytest.approx(1 / 6, abs=0.01)


def test_the_compiler_can_first_be_imported_while_a_program_is_traced():
    with FakeTensorMode():
        imported = runpy.run_path(rules.__file__)
    assert imported["SLOPE_AT_BOUND"] == rules.SLOPE_AT_BOUND


def test_an_exported_program_guards_a_branch_on_the_batch():
    layer = ak.Recurrent(Cell(lambda cell, x, h: (h + x if h.shape[0] < 20 else h - x,) * 2))
    batch, arguments = Dim("batch"), (torch.randn(2, 3, 4), torch.randn(3, 4))
    with pytest.raises(Exception, match="Constraints violated"):
        export(layer, arguments, dynamic_shapes=[{1: batch}, {0: batch}])


def test_export_unrolls_a_cell_whose_trace_ends_in_a_refusal():
    layer = ak.Recurrent(
        Cell(lambda cell, x, h: (cell.linear(h.cummax(1)[0]),) * 2, linear=nn.Linear(3, 3))
    )
    arguments = torch.randn(2, 4, 3), torch.randn(4, 3)
    with pytest.warns(RuntimeWarning, match="unrolls Cell.*cummax"):
        program = export(layer, arguments)
    assert_close(program.module()(*arguments), plain_loop(layer.cell, *arguments))


def test_export_unrolls_what_may_change_or_on_request():
    cell = Cell(lambda cell, x, h: (h[:, cell.order] + x,) * 2)
    cell.register_buffer("order", torch.tensor([2, 0, 1]))
    layer, arguments = ak.Recurrent(cell), (torch.randn(2, 4, 3), torch.randn(4, 3))
    with pytest.warns(RuntimeWarning, match="unrolls Cell.*indexes by a parameter"):
        programs = [export(layer, arguments)]
    programs.append(export(layer, arguments, strict=True))
    with ak.use_backend("torch"):
        programs.append(export(layer, arguments))
    for program in programs:
        assert not scans(program)
        assert_close(program.module()(*arguments), plain_loop(cell, *arguments))


def test_the_text_of_a_step_keeps_its_meaning():
    step = (
        '{"given":[["TOKEN",2,false],["SHARED",4,false]],"states":[2],"nodes":'
        '[["product",2,[2,1],1],["add",2,[0,3],null]],"outputs":[4],"updates":[4]}'
    )
    x, h, weight = torch.randn(1, 3, 2), torch.randn(3, 2), torch.randn(2, 2)
    found = scan_op(Inputs(x, h, None, weight.flatten(), None, step, False))
    assert_close([*found], [x + h @ weight.T, x[0] + h @ weight.T])


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, lambda *n: ak.Zoneout(nn.GRUCell(*n), 0)])
def test_autocast_gives_the_dtypes_of_the_loop_from_float32(kind, narrow):
    inner = kind(6, 10)

    def step(cell, x, h):
        h = tree_leaves(cell.inner(x, h.to(x.dtype)))[0]
        return h, h

    layer = ak.Recurrent(Cell(step, inner=inner))
    x, h = torch.randn(5, 3, 6).bfloat16().float(), torch.randn(3, 10).bfloat16().float()
    exact = layer(x, h)
    with torch.autocast("cpu"):
        x = x.bfloat16() if narrow else x
        found, expected = layer(x, h), plain_loop(layer.cell, x, h)
    assert "fused" in layer.explain()
    assert_close(found, tree_map(lambda y, like: y.to(like.dtype), exact, expected))
    assert_close(found, expected, rtol=0.05, atol=0.05)


def test_a_cell_that_asks_about_autocast_runs_as_a_loop():
    cell = Cell(lambda cell, x, h: (h + x * torch.is_autocast_enabled("cpu"),) * 2)
    arguments = torch.randn(2, 3, 4), torch.randn(3, 4)
    with torch.autocast("cpu"):
        with pytest.warns(RuntimeWarning, match="depends on autocast"):
            found = ak.Recurrent(cell)(*arguments)
        assert_close(found, plain_loop(cell, *arguments))
