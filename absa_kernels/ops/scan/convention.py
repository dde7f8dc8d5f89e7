"""Whether a cell that starts from None returns `output, state` or only a state of several parts.

Both can be a pair of tensors. Only the second kind of cell takes that pair back.
"""

import contextlib
import copy

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from absa_kernels.backends.internals import tree_map
from absa_kernels.core.probe import isolated
from absa_kernels.ops.scan.loop import Call, is_like
from absa_kernels.ops.scan.watching import Watch


def returns_only_its_state(cell: nn.Module, call: Call) -> bool:
    """Takes two steps on a copy of the cell, and undoes their other side effects."""
    exporting = torch.compiler.is_exporting()  # which keeps none, and whose own would count

    def take_steps() -> bool:
        found = False
        with contextlib.suppress(Exception), torch.no_grad(), torch.random.fork_rng([]):
            twin = _copied(cell)
            x = tree_map(lambda each: each.select(int(call.batch_first), 0).clone(), call.input)
            with contextlib.nullcontext() if exporting else Watch(twin).observing():
                results = twin(x, None, *call.context)
                found = is_like(twin(x, results, *call.context), results)
        return found

    return isolated(take_steps)


def _copied(cell: nn.Module) -> nn.Module:
    """It shares the parameters. `deepcopy` alone refuses fake tensors, and computed weights."""
    held = [*cell.buffers(), *(x for part in cell.modules() for x in vars(part).values())]
    tensors = {id(x): x.detach().clone() for x in held if torch.is_tensor(x) and not is_lazy(x)}
    return copy.deepcopy(cell, tensors | {id(x): x for x in cell.parameters() if not is_lazy(x)})
