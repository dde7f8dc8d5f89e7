"""The penalties, one sentence at a time, on weights from which the padding has been cut."""

import torch

import absa_kernels as ak

PENALTIES = {
    "sparse": ak.Sparse(),
    "entropy": ak.Entropy(),
    "heads": ak.Orthogonal(across="heads"),
    "queries": ak.Orthogonal(),
    "guided": ak.Guided(0.3),
}


def value(name, weights, teacher=None):
    """Of `[heads, K, L]`."""
    queries, keys = weights.shape[1:]
    if name == "sparse":
        return (1 - weights.square().sum(-1)).sum()
    if name == "entropy":
        return -(weights * weights.clamp(min=1e-30).log()).sum()
    if name == "distilled":
        return (teacher * (teacher.clamp(min=1e-30) / weights.clamp(min=1e-30)).log()).sum()
    if name == "guided":
        distance = torch.arange(keys) / keys - torch.arange(queries)[:, None] / queries
        return (weights * (1 - torch.exp(-(distance**2) / (2 * 0.3**2)))).sum()
    rows = weights.transpose(0, 1) if name == "heads" else weights
    return torch.linalg.matrix_norm(rows @ rows.mT - torch.eye(rows.shape[1])).sum()


def term(name, weights, queries=None, keys=None, teacher=None):
    """Of `[B, heads, K, L]`, with masks of the real queries and keys."""

    def cut(tensor, b):
        tensor = tensor[b] if queries is None else tensor[b][:, queries[b].bool()]
        return tensor if keys is None else tensor[:, :, keys[b].bool()]

    given = [weights] if teacher is None else [weights, teacher]
    return torch.stack([value(name, *[cut(t, b) for t in given]) for b in range(len(weights))])


def close(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=2e-4, atol=2e-5)


def gradients(model):
    found = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    model.zero_grad()
    return {name: grad for name, grad in found.items() if grad.abs().max() > 1e-4}
