"""Small random calls of each op, for the probe and for `check`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.ops.attention.inputs import Inputs as AttentionInputs
from absa_kernels.ops.penalty.inputs import Inputs as PenaltyInputs
from absa_kernels.ops.recurrent.inputs import Inputs as LSTMInputs

_WIDEST = 1024  # beyond this a sample would not be small, and the kernels only loop for longer

# Uneven, with an empty sentence, and with more than one tile of everything.
_LENGTHS, _QUERY_LENGTHS, _QUERIES = (5, 0, 37, 2), (3, 2, 18, 0), 18
_LSTM_LENGTHS = (4, 0, 2, 1, 3, 2) * 3


class Form(NamedTuple):
    """What decides which kernels a call runs: all but its values, batch size and lengths."""

    op: str
    dtype: torch.dtype
    given: tuple[str, ...]  # the optional inputs that it has; others may be listed too
    ragged: bool
    widths: tuple[int, ...] = ()  # attention's D and Dv; the LSTM's directions and H
    kind: int = 0  # of penalty
    shared_query: bool = False


def form_of(op: str, x: Any) -> Form:
    given = tuple([name for name, item in zip(x._fields, x, strict=True) if item is not None])
    if op == "lstm":
        return Form(op, x.input.dtype, given, x.input.dim() == 2, (x.directions(), x.hidden()))
    if op == "penalty":
        return Form(op, x.weights.dtype, given, x.weights.dim() == 2, (), x.kind)
    widths = x.key.shape[-1], (x.key if x.value is None else x.value).shape[-1]
    return Form(op, x.key.dtype, given, x.key.dim() == 2, widths, x.kind, x.shares_query())


def sample(form: Form, generator: torch.Generator) -> Any:
    """An op's `Inputs` of that form, on the CPU."""
    form = form._replace(widths=tuple(min(width, _WIDEST) for width in form.widths))
    return _SAMPLERS[form.op](form, _Random(form, generator))


class _Random(NamedTuple):
    form: Form
    generator: torch.Generator

    def normal(self, *shape: int, fan_in: int = 1) -> Tensor:
        values = torch.randn(shape, generator=self.generator, dtype=torch.float32, device="cpu")
        return (values / max(fan_in, 1) ** 0.5).to(self.form.dtype)

    def flags(self, *shape: int) -> Tensor:
        return self.normal(*shape) > -0.5

    def tokens(self, lengths: tuple[int, ...]) -> tuple[int, ...]:
        """`[N]` or `[B, L]`, with some padding to spare."""
        return (sum(lengths) + 2,) if self.form.ragged else (len(lengths), max(lengths) + 2)

    def optional(self, **inputs: Tensor) -> dict[str, Any]:
        return {name: x if name in self.form.given else None for name, x in inputs.items()}

    def penalty(
        self, tokens: tuple[int, ...], queries: tuple[int, ...], weights: tuple[int, ...]
    ) -> dict[str, Any]:
        """The inputs that attention and the penalty have in common."""
        return {"kind": self.form.kind} | self.optional(
            lengths=torch.tensor(_LENGTHS, device="cpu"),
            mask=self.flags(*tokens),
            query_mask=self.flags(*queries),
            pooled=~self.flags(*queries),
            overlapping=torch.tensor([True, False, False, False], device="cpu"),
            target=self.normal(*weights).float().abs(),
            where=self.flags(*weights),
        )


def _attention(form: Form, random: _Random) -> AttentionInputs:
    (width, value_width), tokens = form.widths, random.tokens(_LENGTHS)
    longest = max(_LENGTHS) + 2
    queries: tuple[int, ...] = len(_LENGTHS), _QUERIES
    weights = *tokens[:-1], _QUERIES, tokens[-1]
    if "query_lengths" in form.given:
        queries = (sum(_QUERY_LENGTHS) + 2,)
        weights = *queries, longest
    return AttentionInputs(
        query=random.normal(*((1, _QUERIES) if form.shared_query else queries), width),
        key=random.normal(*tokens, width),
        scale=1.0 if "score" in form.given else max(width, 1) ** -0.5,
        max_length=longest,
        **random.penalty(tokens, queries, weights),
        **random.optional(
            value=random.normal(*tokens, value_width),
            score=2 * random.normal(width, fan_in=width),
            bias=random.normal(*weights),
            query_lengths=torch.tensor(_QUERY_LENGTHS, device="cpu"),
        ),
    )


def _penalty(form: Form, random: _Random) -> PenaltyInputs:
    tokens = random.tokens(_LENGTHS)
    weights = *tokens[:-1], _QUERIES, tokens[-1]
    return PenaltyInputs(
        weights=random.normal(*weights, fan_in=4 * max(_LENGTHS)),
        max_length=None,
        **random.penalty(tokens, (len(_LENGTHS), _QUERIES), weights),
    )


def _lstm(form: Form, random: _Random) -> LSTMInputs:
    directions, hidden = form.widths
    state = directions, len(_LSTM_LENGTHS), hidden
    width = 8 if "weight_ih" in form.given else directions * 4 * hidden
    optional = {"h0": random.normal(*state), "c0": random.normal(*state)}
    for suffix in "", "_reverse":
        optional["weight_ih" + suffix] = random.normal(4 * hidden, 8, fan_in=8)
        optional["bias_ih" + suffix], optional["bias_hh" + suffix] = random.normal(2, 4 * hidden)
    recurrent = random.normal(directions, 4 * hidden, hidden, fan_in=hidden)
    return LSTMInputs(
        input=random.normal(*random.tokens(_LSTM_LENGTHS), width),
        weight_hh=recurrent[0],
        weight_hh_reverse=recurrent[1] if directions == 2 else None,
        **random.optional(lengths=torch.tensor(_LSTM_LENGTHS, device="cpu"), **optional),
    )


_SAMPLERS: dict[str, Callable[[Form, _Random], Any]] = {
    "attention": _attention,
    "penalty": _penalty,
    "lstm": _lstm,
}
