"""Folds heads into the batch, so that each head of a sentence becomes a sentence of its own."""

from typing import NamedTuple

from torch import Tensor

from absa_kernels.layout.checks import Lengths, as_lengths, expect_shape
from absa_kernels.layout.spans import check_lengths, readable


class Heads(NamedTuple):
    """Each method takes an argument as the caller gave it, checks its shape, and folds it."""

    sentences: int
    heads: int

    def lengths(
        self, lengths: Lengths | None, extent: int, max_length: int | None
    ) -> Tensor | None:
        if lengths is None:
            return None
        lengths = as_lengths("lengths", lengths, self.sentences)
        if readable(lengths):  # now, so that an error names the caller's index
            check_lengths("lengths", lengths, (self.sentences, extent), max_length)
        return self._repeat(lengths)

    def shared(self, name: str, tensor: Tensor | None, *shape: int) -> Tensor | None:
        """`[B, *shape]`, which all heads share, as `[B·heads, *shape]`."""
        if tensor is None:
            return None
        expect_shape(name, tensor, (self.sentences, *shape))
        return self._repeat(tensor)

    def own(self, name: str, tensor: Tensor | None, *shape: int) -> Tensor | None:
        """`[B, heads, *shape]` as `[B·heads, *shape]`."""
        if tensor is None:
            return None
        expect_shape(name, tensor, (*self, *shape))
        return tensor.flatten(0, 1)

    def unfold(self, tensor: Tensor) -> Tensor:
        return tensor.view(*self, *tensor.shape[1:])

    def _repeat(self, tensor: Tensor) -> Tensor:
        return tensor[:, None].expand(*self, *tensor.shape[1:]).flatten(0, 1)
