"""Sample calls of tiled attention.

A variant's widths are D, Dv and, with a teacher, Dt. Its options are the kind of penalty, whether
it is causal, whether the weights are a result, and whether there is only one query.
"""

from typing import ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.penalty.kinds import ACROSS_HEADS, DISTILLED, ENTROPY, GUIDED, NONE, SPARSE
from absa_kernels.ops.sdpa.inputs import Inputs

_HEADS, _GROUPS = 4, 2
# The lengths of the keys and of the queries. Long ones fill several of the largest tiles.
_SHORT, _LONG = ((70, 9), (35, 18)), ((330, 9), (291, 18))


def _variant(given: str, kind: int, *widths: int, options: str = "") -> Variant:
    flags = [option in options for option in ("causal", "weights", "decoding")]
    return Variant(given, False, widths, (kind, *flags), sentences=2 * ("long" in options))


class Samples(samples.Samples[Inputs]):
    named: ClassVar = {
        "Tiles + Sparse, dropout": _variant("seed lengths query_lengths", SPARSE, 64, 64),
        "Tiles + Sparse, long": _variant("", SPARSE, 64, 64, options="causal long"),
        "Tiles + Entropy, wide": _variant("lengths", ENTROPY, 128, 128, options="long"),
        "Tiles + Entropy, causal": _variant("mask", ENTROPY, 32, 48, options="causal"),
        "Tiles + Orthogonal heads": _variant("bias lengths", ACROSS_HEADS, 32, 32),
        "Tiles + Distilled": _variant("teacher_query teacher_key mask", DISTILLED, 32, 32, 64),
        "Tiles + Guided": _variant("query_positions key_positions lengths", GUIDED, 40, 40),
        "Tiles, with weights": _variant("bias lengths", NONE, 64, 64, options="weights"),
        "Tiles, one query": _variant("lengths", NONE, 128, 128, options="decoding"),
    }

    def variant(self, x: Inputs) -> Variant:
        widths = [t.shape[3] for t in (x.query, x.value, x.teacher_query) if t is not None]
        options = x.kind, x.causal, x.with_weights, x.query.shape[2] == 1
        return Variant.of(x, False, tuple(widths), options)

    def make(self, variant: Variant, random: Random) -> Inputs:
        width, value_width, teacher_width = (*variant.widths, 1)[:3]
        kind, causal, with_weights, decoding = variant.options
        lengths, query_lengths = _LONG if variant.sentences else _SHORT
        sentences, keys = random.tokens(lengths)
        queries = 1 if decoding else max(query_lengths) + 2

        def projected(heads: int, rows: int, width: int) -> torch.Tensor:
            """Laid out as a projection leaves it, with each token's heads side by side."""
            return random.normal(sentences, rows, heads, width).transpose(1, 2)

        return Inputs(
            query=projected(_HEADS, queries, width),
            key=projected(_GROUPS, keys, width),
            value=projected(_GROUPS, keys, value_width),
            kind=kind,
            causal=bool(causal),
            with_weights=bool(with_weights),
            scale=max(width, 1) ** -0.5,
            teacher_scale=max(teacher_width, 1) ** -0.5,
            dropout=0.25 * random.has("seed"),
            **random.optional(
                bias=random.normal(1, _HEADS, queries, keys),
                mask=random.flags(sentences, 1, queries, keys),
                teacher_query=projected(_HEADS, queries, teacher_width),
                teacher_key=projected(_GROUPS, keys, teacher_width),
                query_positions=random.normal(sentences, queries).float(),
                key_positions=random.normal(sentences, keys).float(),
                seed=torch.tensor([-12345, 67890], dtype=torch.int32, device="cpu"),
                lengths=torch.tensor(lengths, device="cpu"),
                query_lengths=torch.tensor(query_lengths, device="cpu").clamp(max=queries),
            ),
        )
