"""What every model returns, and the loss that follows from it."""

from dataclasses import KW_ONLY, dataclass

import torch.nn.functional as F
from torch import Tensor

from absa.data.batches import Batch, CategoryBatch, TermBatch
from absa.data.tagging import SentenceBatch
from absa_kernels import attention_penalty

_TAG_WEIGHT = 0.25  # of a token's tag beside a term's label


@dataclass(frozen=True)
class Output:
    """A model's answer to a batch of B rows, N tokens and A aspects. Only `logits` is required.

    Args:
        logits: `[A, labels]` the scores of each aspect's labels.
        attention: `[K, N]` where row k holds the weights of each sentence's k-th aspect. K is 1 for
            a term model.
        penalty: `[B]` each row's penalty on its attention, before weighting.
        detection: `[B, C]` the logit that a row mentions each of the C categories.
        detection_attention: `[C, N]` the weights behind `detection`.
        detection_weight: The weight of detection in the loss.
        tags: `[N, 3]` the logits that a token is outside a term, begins one or continues one.

    Example:
        >>> classifier = absa.build("m-can-2ro", reviews, hidden_size=8)
        >>> output = classifier.module(next(classifier.batches(reviews)))
        >>> list(output.logits.shape), list(output.attention.shape), list(output.detection.shape)
        ([6, 2], [2, 15], [3, 2])
    """

    logits: Tensor
    attention: Tensor | None = None
    _: KW_ONLY
    penalty: Tensor | None = None
    detection: Tensor | None = None
    detection_attention: Tensor | None = None
    detection_weight: float = 1.0
    tags: Tensor | None = None

    def explained(self) -> "Output":
        """The output with all of its attention, for a model that puts some of that off."""
        return self


def loss(output: Output, batch: Batch, penalty_weight: float = 0.0) -> Tensor:
    """The training loss: CAN's Eq. 9 and PSS's Eq. 3.

    Args:
        output: A model's answer to `batch`. It need not hold PSS's penalty, which is computed from
            its attention if it is missing.
        batch: A `CategoryBatch` or a `TermBatch`. Aspects with the label -1 are left out.
        penalty_weight: The weight of the penalty: λ for CAN, and γ for PSS.

    Returns:
        A scalar, the mean over rows of three terms: the sum of the aspects' cross-entropies, the
        mean binary cross-entropy of detection, and the weighted penalty. A model that finds terms
        adds a quarter of the sum of its tags' cross-entropies.

    Example:
        >>> (batch,) = absa.build("mn", reviews).batches(reviews)
        >>> round(absa.loss(absa.Output(torch.zeros(6, 2)), batch).item(), 3)  # ln 2
        0.693
    """
    labels = batch.labels if batch.chances is None else batch.chances
    total = F.cross_entropy(output.logits, labels, reduction="sum", ignore_index=-1)
    if output.tags is not None and isinstance(batch, SentenceBatch):
        total = total + _TAG_WEIGHT * F.cross_entropy(output.tags, batch.tags, reduction="sum")
    total = total / len(batch)
    if output.detection is not None and isinstance(batch, CategoryBatch):
        mentioned, known = batch.mentioned.to(output.detection.dtype), None
        if batch.mention_chances is not None:
            mentioned, known = batch.mention_chances, batch.mention_chances >= 0
        missed = F.binary_cross_entropy_with_logits(output.detection, mentioned, known)
        total = total.add(missed, alpha=output.detection_weight)
    if penalty_weight and (penalty := penalty_of(output, batch)) is not None:
        total = total + penalty_weight * penalty.mean()
    return total


def penalty_of(output: Output, batch: Batch) -> Tensor | None:
    supervision = batch.supervision if isinstance(batch, TermBatch) else None
    if output.penalty is not None or output.attention is None or supervision is None:
        return output.penalty
    return attention_penalty(output.attention, supervision, **batch.layout)
