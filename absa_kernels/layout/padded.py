"""Every layout to the padded one and back, so that each reference is written for only one."""

import torch
from torch import Tensor

from absa_kernels.layout import ragged
from absa_kernels.layout.spans import Spans, longest_of, real_rows


class Padded:
    """Converts tensors whose leading dimensions follow `spans` to and from `[B, width, ...]`."""

    def __init__(self, spans: Spans, device: torch.device, bounded: bool = False) -> None:
        """If `bounded`, then `spans.longest` is known to be tight, and no lengths are read."""
        self.spans, self.device = spans, device
        self.lengths = None if spans.lengths is None else spans.lengths.clamp(0, spans.longest)
        if spans.stride is not None:
            self.width = spans.stride
        elif bounded or spans.longest < spans.rows or self.lengths is None:
            self.width = spans.longest
        else:  # no useful bound was given
            self.width = longest_of(self.lengths)

    def pad(self, tensor: Tensor) -> Tensor:
        if self.spans.stride is not None or self.lengths is None:
            return tensor
        return ragged.pad(tensor, self.lengths, max_length=self.width)

    def unpad(self, tensor: Tensor) -> Tensor:
        if self.spans.stride is not None or self.lengths is None:
            return tensor
        return ragged.unpad(tensor, self.lengths, total=self.spans.rows)

    def real(self, mask: Tensor | None = None) -> Tensor:
        """`[B, width]`: the rows that are within their sentence's length and pass `mask`."""
        shape = self.spans.sentences, self.width
        if self.lengths is None:
            real = torch.ones(shape, dtype=torch.bool, device=self.device)
        else:
            real = real_rows(shape, self.lengths, self.device)
        return real if mask is None else real & self.pad(mask)


class PaddedWeights:
    """Converts tensors shaped as attention weights to and from `[B, K, L]`."""

    def __init__(self, tokens: Padded, queries: Padded, width: int) -> None:
        self.tokens, self.queries, self.width = tokens, queries, width

    def pad(self, weights: Tensor) -> Tensor:
        if self.queries.spans.stride is None:  # [Q, width]
            return self.queries.pad(_resize(weights, self.tokens.width))
        if self.tokens.spans.stride is None:  # [K, N]
            return self.tokens.pad(weights.T).mT
        return weights

    def unpad(self, weights: Tensor) -> Tensor:
        if self.queries.spans.stride is None:
            return _resize(self.queries.unpad(weights), self.width)
        if self.tokens.spans.stride is None:
            return self.tokens.unpad(weights.mT).T.contiguous()
        return weights


def _resize(tensor: Tensor, width: int) -> Tensor:
    """Cuts the last dimension to `width`, or fills it up with zeros."""
    spare = tensor.new_zeros(*tensor.shape[:-1], max(width - tensor.shape[-1], 0))
    return torch.cat([tensor[..., :width], spare], -1)
