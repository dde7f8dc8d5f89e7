"""What a model is called with. Batches are ragged: tokens lie end to end, with no padding.

Shapes: B rows, N tokens, A aspects, K aspects in the fullest row, C categories, T term tokens.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from absa.data.examples import Example
from absa.data.pretrained import Reading
from absa_kernels import Supervised

_Self = TypeVar("_Self", bound="Batch")


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What batches for both tasks hold. Every row has at least one token."""

    words: Tensor  # [N] ids
    lengths: Tensor  # [B]
    max_length: int
    labels: Tensor  # [A] ids, row after row; -1 where the label is missing or unknown
    host_lengths: np.ndarray  # [B], so that shapes never wait for a GPU
    indices: Mapping[str, Tensor] = field(default_factory=dict)  # a model's own, if built ahead
    subwords: list[Reading] | None = None  # each row as a pretrained encoder reads it
    chances: Tensor | None = None  # [A, labels] from a teacher, to learn in place of `labels`
    examples: Sequence[Example] = field(default=(), repr=False)  # the rows, outside training

    def __len__(self) -> int:
        return len(self.host_lengths)

    @property
    def layout(self) -> dict[str, Any]:
        """The keywords that tell an op where each row's tokens are."""
        return {"lengths": self.lengths, "max_length": self.max_length}

    def to(self: _Self, device: torch.device | str) -> _Self:
        """The same batch with its tensors on `device`."""
        device = torch.device(device)
        if self.words.device == device:
            return self
        moved: dict[str, Any] = {
            name: value.to(device, non_blocking=device.type == "cuda")
            for name, value in vars(self).items()
            if isinstance(value, Tensor)
        }
        return replace(self, **moved, indices={})


@dataclass(frozen=True, kw_only=True)
class CategoryBatch(Batch):
    """What a category model is called with. A row is a sentence with all its categories.

    B rows hold N tokens end to end and A aspects. The fullest row has K of the C categories.

    Attributes:
        words: `[N]` word ids.
        lengths: `[B]` tokens in each row, of which `max_length` is the largest.
        labels: `[A]` label ids, row after row; -1 where the label is missing or unknown.
        categories: `[A]` category ids.
        owners: `[A]` the row of each aspect.
        ranks: `[A]` each aspect's place within its row.
        aspect_mask: `[B, K]` true at `(owners, ranks)`.
        mentioned: `[B, C]` true for a row's categories, whether or not they have a usable label.
        overlapping: `[B]` true where a row's aspects share words, so that Ro does not apply.
        host_owners: `owners` as a NumPy array, so that shapes never wait for a GPU.
        mention_chances: `[B, C]` a teacher's probabilities, to learn in place of `mentioned`, or
            None. They are negative where the teacher cannot tell.

    Example:
        >>> (batch,) = absa.build("at-lstm", reviews).batches(reviews)
        >>> len(batch), batch.lengths.tolist(), batch.owners.tolist()
        (3, [5, 5, 5], [0, 0, 1, 1, 2, 2])
    """

    categories: Tensor
    owners: Tensor
    ranks: Tensor
    aspect_mask: Tensor
    mentioned: Tensor
    overlapping: Tensor
    host_owners: np.ndarray
    mention_chances: Tensor | None = None
    mix: Callable[[Tensor], Tensor] | None = None  # turns a network's detection into its blend's


@dataclass(frozen=True, kw_only=True)
class TermBatch(Batch):
    """What a term model is called with. A row is a sentence with one term.

    B rows hold N tokens end to end, of which T are in the terms.

    Attributes:
        words: `[N]` word ids.
        lengths: `[B]` tokens in each row, of which `max_length` is the largest.
        labels: `[B]` label ids; -1 where the label is missing or unknown.
        term_words: `[T]` the terms' word ids.
        term_lengths: `[B]` tokens in each term, of which `max_term_length` is the largest.
        in_term: `[N]` true for the tokens of each row's term.
        distances: `[N]` for a term on tokens s to e, e - i before it and i - s from s on.
        visible: `[N]` false where PSS hides a word, which must then get no attention.
        targets: `[N]` the attention that PSS asks for, or None.
        supervised: `[N]` true where `targets` applies, or None.

    Example:
        >>> (batch,) = absa.build("mn", reviews).batches(reviews[:1])
        >>> batch.in_term.view(2, 5).int().tolist()
        [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1]]
    """

    term_words: Tensor
    term_lengths: Tensor
    max_term_length: int
    in_term: Tensor
    distances: Tensor
    visible: Tensor
    targets: Tensor | None = None
    supervised: Tensor | None = None

    @property
    def supervision(self) -> Supervised | None:
        """PSS's penalty on attention of shape [1, N], for an attention op's `penalty`."""
        if self.targets is None or self.supervised is None:
            return None
        return Supervised(self.targets[None], self.supervised[None])
