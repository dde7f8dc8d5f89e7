"""Random calls of tiled attention, beside an oracle that takes one sentence at a time."""

from dataclasses import dataclass
from unittest import mock

import torch

import absa_kernels as ak
from absa_kernels.ops.sdpa import calls, reference
from absa_kernels.ops.sdpa.inputs import Inputs
from tests.kernels.parity import assert_parity, poisoned

PENALTIES = "sparse", "entropy", "heads", "distilled", "guided"
BAND = 0.3
SEED = torch.tensor([2**31 - 7, -5], dtype=torch.int32)


@dataclass(frozen=True)
class Case:
    keys: tuple[int, ...] = (70, 9)  # of each sentence
    queries: tuple[int, ...] = (21, 33)
    heads: int = 2
    share: int = 1  # the heads that have the same keys
    width: int = 12
    value_width: int = 20
    spare: int = 3  # rows of padding; None passes no lengths
    causal: bool = False
    bias: str | None = None  # which of "bhkl" it has; the others broadcast
    mask: str | None = None  # likewise
    penalty: str | None = None
    dropout: float = 0.0
    weights: bool = False
    projected: bool = False  # whether each token's heads lie side by side
    size: float = 1.0
    dtype: torch.dtype = torch.float32


class Draw:
    def __init__(self, case, seed):
        self.case, generator = case, torch.Generator().manual_seed(seed)
        sentences, heads = len(case.keys), case.heads * case.share
        queries, keys = (max(n, default=0) + (case.spare or 0) for n in (case.queries, case.keys))
        if case.spare is None:
            self.queries, self.keys = [queries] * sentences, [keys] * sentences
        else:
            self.queries, self.keys = list(case.queries), list(case.keys)
        self.shape = sentences, heads, queries, keys

        def real(lengths, rows):
            return (torch.arange(rows) < torch.tensor(lengths)[:, None])[:, None]

        def rows(heads, lengths, count, width, size=case.size):
            values = size * torch.randn(sentences, heads, count, width, generator=generator)
            return poisoned(values, real(lengths, count))

        def spread(letters):
            shape = [n if c in letters else 1 for c, n in zip("bhkl", self.shape, strict=True)]
            return torch.randn(shape, generator=generator)

        self.inputs = {
            "query": rows(heads, self.queries, queries, case.width),
            "key": rows(case.heads, self.keys, keys, case.width),
            "value": rows(case.heads, self.keys, keys, case.value_width),
        }
        self.teacher = (
            rows(heads, self.queries, queries, 7).to(case.dtype),
            rows(case.heads, self.keys, keys, 7).to(case.dtype),
        )
        self.mask = None if case.mask is None else spread(case.mask) > -0.7
        if case.bias is not None:
            self.inputs["bias"] = spread(case.bias).where(spread(case.bias) > -1.2, -torch.inf)
        self.cotangents = {"output": rows(heads, self.queries, queries, case.value_width, 1)}
        if case.penalty:
            self.cotangents["penalty"] = torch.randn(sentences, generator=generator)
        if case.weights:
            cotangent = rows(heads, self.queries, queries, keys, 1)
            self.cotangents["weights"] = poisoned(cotangent, real(self.keys, keys)[:, :, None])

    def ours(self, query, key, value, bias=None):
        case, teacher = self.case, [t.to(query.device) for t in self.teacher]
        if case.projected:
            query, key, value = (
                t.transpose(1, 2).contiguous().transpose(1, 2) for t in (query, key, value)
            )
        penalty = {
            None: None,
            "sparse": ak.Sparse(),
            "entropy": ak.Entropy(),
            "heads": ak.Orthogonal(across="heads"),
            "distilled": ak.Distilled(*teacher),
            "guided": ak.Guided(BAND),
        }[case.penalty]
        with mock.patch("torch.randint", return_value=SEED.to(query.device)):
            x = calls.inputs(query, key, value, bias, case.dropout, case.causal, None)
        if case.spare is not None:
            x = x._replace(lengths=self.keys, query_lengths=self.queries)
        mask = None if self.mask is None else self.mask.to(query.device)
        found = calls.attend(x._replace(mask=mask, with_weights=case.weights), penalty)
        return {name: getattr(found, name) for name in self.cotangents}

    def stock(self, query, key, value, bias=None):
        """In at least float32, and rounded at the end."""
        case, dtype = self.case, query.dtype
        wide = torch.promote_types(dtype, torch.float32)
        added = torch.zeros(self.shape, dtype=wide) + (0 if bias is None else bias.to(wide))
        allowed = added != -torch.inf
        allowed = allowed.tril() if case.causal else allowed
        allowed = allowed if self.mask is None else allowed & self.mask
        kept = reference.kept(Inputs(query, key, value, seed=SEED, dropout=case.dropout))
        found = {
            "output": torch.zeros(*self.shape[:3], case.value_width, dtype=wide),
            "weights": torch.zeros(self.shape, dtype=wide),
            "penalty": torch.zeros(self.shape[0], dtype=wide),
        }
        for b, (queries, keys) in enumerate(zip(self.queries, self.keys, strict=True)):
            cells = b, slice(None), slice(queries), slice(keys)
            q, tq = (t[b, :, :queries].to(wide) for t in (query, self.teacher[0]))
            k, v, tk = (
                t[b, :, :keys].to(wide).repeat_interleave(case.share, 0)
                for t in (key, value, self.teacher[1])
            )
            weights, logs = _softmax(q, k, added[cells], allowed[cells])
            found["weights"][cells] = weights
            found["output"][b, :, :queries] = weights * kept[cells] / (1 - case.dropout) @ v
            teacher = _softmax(tq, tk, added[cells].detach(), allowed[cells])
            found["penalty"][b] = _penalty(case.penalty, weights, logs, *teacher)
        return {n: found[n].to(dtype) for n in self.cotangents}


def _softmax(query, key, bias, allowed):
    """The weights and their logarithms, both 0 where a query does not attend."""
    logits = (query @ key.mT / query.shape[-1] ** 0.5 + bias).where(allowed, -torch.inf)
    logits = logits.where(allowed.any(-1, keepdim=True), 0)
    return logits.softmax(-1).where(allowed, 0), logits.log_softmax(-1).where(allowed, 0)


def _penalty(name, weights, logs, teacher, teacher_logs):
    attends = (weights != 0).any(-1).to(weights.dtype)
    if name == "sparse":
        return (attends - weights.square().sum(-1)).sum()
    if name == "entropy":
        return -(weights * logs).sum()
    if name == "distilled":
        return (teacher * (teacher_logs - logs)).sum()
    if name == "heads":
        overlaps = torch.einsum("akl,bkl->kab", weights, weights)
        return torch.linalg.matrix_norm(overlaps - attends.T.diag_embed()).sum()
    query, key = (torch.arange(n, dtype=weights.dtype) / n for n in weights.shape[1:])
    return (weights * (1 - torch.exp(-((key - query[:, None]) ** 2) / (2 * BAND**2)))).sum()


def check(case, target, draws=1):
    assert_parity([Draw(case, seed) for seed in range(draws)], case.dtype, target.device)
