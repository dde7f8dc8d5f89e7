"""Folds heads into the batch, so that each head of a sentence becomes a sentence of its own."""

from typing import Any, NamedTuple

from torch import Tensor

from absa_kernels.layout.checks import as_lengths, expect_shape
from absa_kernels.layout.spans import check_lengths, readable


class Heads(NamedTuple):
    sentences: int
    heads: int

    def fold(self, x: Any, queries: int, tokens: int) -> dict[str, Any]:
        """The lengths, masks and penalty among an op's inputs, checked and with B·heads rows."""
        folded = {}
        if x.lengths is not None:
            lengths = as_lengths("lengths", x.lengths, self.sentences)
            if readable(lengths):  # now, so that an error names the caller's index
                check_lengths("lengths", lengths, (self.sentences, tokens), x.max_length)
            folded["lengths"] = self._repeat(lengths)
        shared = {"mask": [tokens], "query_mask": [queries], "pooled": [queries], "overlapping": []}
        for name, shape in shared.items():
            if (tensor := getattr(x, name)) is not None:
                expect_shape(name, tensor, (self.sentences, *shape))
                folded[name] = self._repeat(tensor)
        for name in "target", "where":
            if (tensor := getattr(x, name)) is not None:
                expect_shape(name, tensor, (*self, queries, tokens))
                folded[name] = tensor.flatten(0, 1)
        return folded

    def unfold(self, tensor: Tensor) -> Tensor:
        return tensor.view(*self, *tensor.shape[1:])

    def _repeat(self, tensor: Tensor) -> Tensor:
        return tensor[:, None].expand(*self, *tensor.shape[1:]).flatten(0, 1)
