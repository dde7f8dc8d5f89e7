"""Wrote the files beside it, when run with release 0.1.0 (commit 5c673e6) on the path."""

from pathlib import Path

import torch
from torch import nn

import absa_kernels as ak

FOLDER = Path(__file__).parent


def parts():
    parts = nn.ModuleDict(
        {
            "lstm": ak.LSTM(4, 2, num_layers=2, bidirectional=True, batch_first=True),
            "converted": ak.convert(nn.LSTM(4, 4, batch_first=True)),
            "projected": ak.LSTM(4, 5, proj_size=4, batch_first=True),
            "additive": ak.AdditiveAttention(4, 4, 3),
            "bilinear": ak.BilinearAttention(4, 4),
            "dense": nn.Linear(4, 4),
        }
    )
    where = torch.ones(2, 2, 3, dtype=torch.bool)
    parts.penalties = ak.Sparse(), ak.Orthogonal(), ak.Supervised(torch.rand(2, 2, 3), where)
    parts.functions = ak.linear, ak.highway, ak.lstm_recurrence, ak.convert, ak.ragged.mean
    return parts


class Model(nn.Module):
    """Calls every op, module and penalty."""

    def __init__(self, parts):
        super().__init__()
        self.parts = parts

    def forward(self, words, lengths):
        parts, (sparse, orthogonal, supervised) = self.parts, self.parts.penalties
        for layer in parts.lstm, parts.converted, parts.projected:
            words = words + layer(words, lengths=lengths)[0]
        first = parts.additive(words[:, :2], words, lengths=lengths, penalty=orthogonal)
        second = parts.bilinear(first.context, words, lengths=lengths, penalty=supervised)
        alone = ak.attention_penalty(second.weights, sparse, lengths=lengths)
        # In a trace `linear` and `highway` are stock PyTorch, so their ops are called by name.
        rows, weight, bias = second.context.flatten(0, 1), parts.dense.weight, parts.dense.bias
        rows = torch.ops.absa_kernels.dense(rows, weight, bias, None, True)
        gate = rows, weight, rows, weight, bias, torch.ones(4), None, True
        return first, second.penalty + alone, torch.ops.absa_kernels.gate(*gate)[0]


def results(model, words, lengths):
    """What `model` returns, and the gradient of `words`."""
    words = words.clone().requires_grad_()
    first, penalty, rows = model(words, lengths)
    loss = first.penalty.sum() + penalty.sum() + rows.sum()
    return [y.detach() for y in (*first, penalty, rows, *torch.autograd.grad(loss, words))]


if __name__ == "__main__":
    torch.manual_seed(0)
    model, given = Model(parts()), (torch.randn(2, 3, 4), torch.tensor([3, 2]))
    torch.save(model.parts, FOLDER / "modules.pt")
    torch.save((given, results(model, *given), model(*given)[0]), FOLDER / "results.pt")
    program = torch.export.export(model, given)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which holds the maker's paths
    torch.export.save(program, FOLDER / "program.pt2")
    names = "attention", "dense", "gate", "lstm", "penalty"
    ops = [getattr(torch.ops.absa_kernels, n + end) for n in names for end in ("", "_backward")]
    (FOLDER / "schemas.txt").write_text("".join(f"{op.default._schema}\n" for op in ops))
