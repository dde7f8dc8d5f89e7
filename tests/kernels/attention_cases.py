"""Random attention calls with NaN in all padding, and a sentence-by-sentence oracle for them."""

from dataclasses import dataclass

import torch

import absa_kernels as ak
from tests.kernels.parity import assert_parity, marked, poisoned, rows_of


@dataclass(frozen=True)
class Case:
    logits: str = "additive"  # or "dot"
    lengths: tuple = (5, 0, 11, 1, 7)
    queries: int | tuple = 3  # a tuple makes them ragged
    width: int = 19
    value_width: int | None = 13  # None: the keys are the values
    ragged: bool = False
    spare: int = 2  # rows of padding beyond what the lengths need
    pass_lengths: bool = True  # or say the same with the mask
    holes: bool = False
    query_mask: bool = False
    shared_query: bool = False
    bias: bool = False
    penalty: str | None = None  # a penalty's name, in lower case
    pooled: bool = False
    overlapping: bool = False
    magnitude: float = 1.0
    near_ties: bool = False  # keys come in pairs whose dot logits differ by about 1
    used: tuple = ("context", "weights", "penalty")  # the outputs that get a gradient
    seed: int = 0


def check(case, target, dtype=torch.float32, draws=1):
    assert_parity([Draw(case, case.seed + n) for n in range(draws)], dtype, target.device)


class Draw:
    def __init__(self, case, seed=0):
        torch.manual_seed(seed)
        self.case = case
        self._lay_out()
        self.inputs = self._draw_inputs()
        self.pooled = torch.rand(self.query_shape) < 0.5 if case.pooled else None
        self.overlapping = torch.rand(len(case.lengths)) < 0.4 if case.overlapping else None
        self.where = torch.rand(self.weights_shape) < 0.5
        self.target = poisoned(torch.rand(self.weights_shape), self.where & self.real_weights)
        context = torch.randn(*self.query_shape, case.value_width or case.width)
        cotangents = {
            "context": poisoned(context, self.attending),
            "weights": poisoned(torch.randn(self.weights_shape), self.real_weights),
        }
        if case.penalty:
            cotangents["penalty"] = torch.randn(len(case.lengths))
        if case.penalty == "distilled":
            reals = self.attending, self.real_tokens
            self.teacher = [poisoned(torch.randn(*r.shape, 5).bfloat16().float(), r) for r in reals]
        self.cotangents = {name: x for name, x in cotangents.items() if name in case.used}

    def _lay_out(self):
        case, count = self.case, len(self.case.lengths)
        self.ragged_queries = isinstance(case.queries, tuple)
        self.token_shape, tokens = rows_of(case.lengths, case.ragged, case.spare)
        counts = case.queries if self.ragged_queries else (case.queries,) * count
        self.query_shape, queries = rows_of(counts, self.ragged_queries, 0)
        if self.ragged_queries:
            self.query_shape = (self.query_shape[0] + case.spare,)
            self.weights_shape = *self.query_shape, max(case.lengths, default=0) + case.spare
        else:
            self.query_shape = count, case.queries
            self.weights_shape = *self.token_shape[:-1], case.queries, self.token_shape[-1]

        self.mask = torch.rand(self.token_shape) < (0.7 if case.holes else 2)
        self.query_mask = torch.rand(self.query_shape) < (0.7 if case.query_mask else 2)
        self.open = torch.rand(self.weights_shape) < (0.7 if case.bias else 2)  # bias is not -inf

        self.sentences = []  # the indices of real tokens, attending queries and their weights
        self.real_queries = []  # with those that attend to nothing
        for token, query in zip(tokens, queries, strict=True):
            position = self.mask[token].nonzero().squeeze(1)
            token = tuple(index[position] for index in token)
            query = tuple(index[self.query_mask[query]] for index in query)
            self.real_queries.append(query)
            if case.ragged and not self.ragged_queries:
                cell = query[1][:, None], token[0]
            else:
                cell = *(index[:, None] for index in query), position
            attends = self.open[cell].any(1)
            query = tuple(index[attends] for index in query)
            cell = *(index[attends] for index in cell[:-1]), cell[-1]
            self.sentences.append((token, query, cell))
        tokens, queries, cells = [[s[part] for s in self.sentences] for part in range(3)]
        self.real_tokens = marked(self.token_shape, tokens)
        self.attending = marked(self.query_shape, queries)
        self.real_weights = marked(self.weights_shape, cells) & self.open

    def _draw_inputs(self):
        case = self.case

        def rows(real, width):
            return poisoned(case.magnitude * torch.randn(*real.shape, width), real)

        attending = self.attending.any(0, keepdim=True) if case.shared_query else self.attending
        inputs = {"query": rows(attending, case.width), "key": rows(self.real_tokens, case.width)}
        if case.near_ties:
            key = inputs["key"].flatten(0, -2)
            twins = key[:-1:2] + torch.randn_like(key[1::2]) / case.magnitude
            key[1::2] = twins.where((twins + key[1::2]).isfinite(), key[1::2])
        if case.value_width is not None:
            inputs["value"] = rows(self.real_tokens, case.value_width)
        if case.logits == "additive":
            inputs["score"] = torch.randn(case.width) * 2 / case.width**0.5
        if case.bias:
            bias = poisoned(torch.randn(self.weights_shape), self.real_weights)
            inputs["bias"] = bias.where(self.open, -torch.inf)
        return inputs

    def keywords(self, device):
        """Everything but the differentiable arguments."""
        case, keywords = self.case, {}
        if case.pass_lengths or case.ragged:
            keywords["lengths"] = torch.tensor(case.lengths, dtype=torch.int64, device=device)
        if case.holes or "lengths" not in keywords:
            mask = self.mask if "lengths" in keywords else self.real_tokens
            keywords["mask"] = mask.to(device)
        if case.query_mask:
            keywords["query_mask"] = self.query_mask.to(device)
        if self.ragged_queries:
            keywords["query_lengths"] = list(case.queries)
            keywords["max_length"] = self.weights_shape[-1]
        pooled, overlapping = [
            None if flags is None else flags.to(device) for flags in (self.pooled, self.overlapping)
        ]
        if case.penalty == "distilled":
            return keywords | {"penalty": ak.Distilled(*[t.to(device) for t in self.teacher])}
        keywords["penalty"] = {
            None: None,
            "entropy": ak.Entropy(),
            "guided": ak.Guided(0.3),
            "sparse": ak.Sparse(pooled),
            "orthogonal": ak.Orthogonal(overlapping, pooled),
            "supervised": ak.Supervised(self.target.to(device), self.where.to(device)),
        }[case.penalty]
        return keywords

    def ours(self, query, key, value=None, score=None, bias=None):
        value, keywords = key if value is None else value, self.keywords(key.device)
        if score is None:
            result = ak.dot_attention(query, key, value, scale=self.scale, bias=bias, **keywords)
        else:
            result = ak.additive_attention(query, key, value, score, bias=bias, **keywords)
        assert result.context.dtype == result.weights.dtype == key.dtype
        assert result.penalty is None or result.penalty.dtype.itemsize >= 4
        return {name: x for name, x in result._asdict().items() if x is not None}

    @property
    def scale(self):
        return self.case.width**-0.5

    def stock(self, query, key, value=None, score=None, bias=None):
        value = key if value is None else value
        query = query.expand(*self.query_shape, -1)
        context = key.new_zeros(*self.query_shape, value.shape[-1])
        weights = key.new_zeros(self.weights_shape)
        logarithms = key.new_zeros(self.weights_shape)
        for token, row, cell in self.sentences:
            if score is None:
                logits = self.scale * (query[row] @ key[token].T)
            else:
                logits = torch.tanh(query[row][:, None] + key[token]) @ score
            logits = logits if bias is None else logits + bias[cell]
            alpha = logits.softmax(1)
            logarithms[cell] = logits.log_softmax(1).where(self.open[cell], 0)
            context[row] = alpha @ value[token]
            weights[cell] = alpha.where(self.open[cell], 0)
        outputs = {"context": context, "weights": weights}
        if not self.case.penalty:
            return outputs
        return outputs | self.stock_penalty(weights, logarithms, bias)

    def stock_penalty(self, weights, logarithms=None, bias=None):
        values = weights.new_zeros(len(self.sentences))
        for b, (token, row, cell) in enumerate(self.sentences):
            m = weights[cell]
            if self.pooled is not None and (pool := self.pooled[row]).any():
                m = torch.cat([m[~pool], m[pool].mean(0, keepdim=True)])
            logs = m.log() if logarithms is None else logarithms[cell]
            if self.case.penalty == "entropy":
                values[b] = -(m * logs).sum()
            elif self.case.penalty == "distilled":
                logits = self.teacher[0][row].to(m) @ self.teacher[1][token].to(m).T * 5**-0.5
                taught = (logits if bias is None else logits + bias[cell].detach()).softmax(1)
                values[b] = (torch.xlogy(taught, taught) - taught * logs).sum()
            elif self.case.penalty == "guided":
                attends = self.attending[self.real_queries[b]]
                queries = torch.arange(len(attends)).to(m)[attends] / len(attends)
                distance = torch.arange(m.shape[1]).to(m) / m.shape[1] - queries[:, None]
                values[b] = (m * (1 - torch.exp(-(distance**2) / (2 * 0.3**2)))).sum()
            elif self.case.penalty == "supervised":
                counted = (self.where & self.open)[cell]
                values[b] = (m[counted] - self.target[cell][counted].to(m)).square().sum()
            elif self.case.penalty == "sparse" or (self.case.overlapping and self.overlapping[b]):
                values[b] = (m.square().sum(1) - 1).abs().sum()
            else:
                values[b] = torch.linalg.vector_norm(m @ m.T - torch.eye(len(m)).to(m))
        return {"penalty": values}
