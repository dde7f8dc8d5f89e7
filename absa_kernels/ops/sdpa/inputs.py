"""The arguments of tiled attention, as every back end gets them."""

from typing import NamedTuple

from torch import Tensor

from absa_kernels.ops.penalty.kinds import ACROSS_HEADS, DISTILLED, NONE


class Inputs(NamedTuple):
    """A size written with `|1` broadcasts. The tensors of four dimensions may have any strides."""

    query: Tensor  # [B, heads, K, D]
    key: Tensor  # [B, groups, L, D]; each is shared by heads / groups consecutive heads
    value: Tensor  # [B, groups, L, Dv]
    bias: Tensor | None = None  # [B|1, heads|1, K|1, L|1], float32 or as the query; -inf masks
    mask: Tensor | None = None  # likewise, bool; True attends
    teacher_query: Tensor | None = None  # [B, heads, K, Dt], for `Distilled`
    teacher_key: Tensor | None = None  # [B, a divisor of heads, L, Dt]
    query_positions: Tensor | None = None  # [B, K], at least float32, for `Guided`
    key_positions: Tensor | None = None  # [B, L], likewise; both are in units of √2 · width
    seed: Tensor | None = None  # [2] int32, with dropout
    lengths: Tensor | None = None  # [B]
    query_lengths: Tensor | None = None  # [B]
    kind: int = NONE  # of penalty
    causal: bool = False  # whether query k attends only to the keys up to k
    with_weights: bool = False  # whether the weights before dropout are a result too
    scale: float = 1.0
    teacher_scale: float = 1.0
    dropout: float = 0.0

    def weights_shape(self) -> tuple[int, ...]:
        return *self.query.shape[:3], self.key.shape[2]

    def penalties_shape(self) -> tuple[int, ...]:
        """One for each query and head, or for each query when it compares the heads."""
        sentences, heads, queries = self.query.shape[:3]
        return sentences, min(heads, 1) if self.kind == ACROSS_HEADS else heads, queries

    def statistics_shape(self) -> tuple[int, ...]:
        """What backward needs of each query: its largest logit, and the sum of its exponentials.

        Then come the penalty's own: a mean under the weights, the same two of the teacher, or the
        overlap with each head.
        """
        sentences, heads, queries = self.query.shape[:3]
        own = {NONE: 0, DISTILLED: 2, ACROSS_HEADS: heads}.get(self.kind, 1)
        return sentences, heads, 2 + own, queries

    def is_pytorchs(self) -> bool:
        """Whether PyTorch's own flash attention can give the same results."""
        ours = self.seed, self.lengths, self.query_lengths
        masks = (self.bias is not None) + (self.mask is not None) + self.causal
        return not (self.kind or self.with_weights) and masks < 2 and all(t is None for t in ours)

    def keep_scale(self) -> float:
        """The factor on a weight that dropout keeps."""
        return 1 / (1 - self.dropout) if self.dropout < 1 else 0.0
