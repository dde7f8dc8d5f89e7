"""PyTorch takes any leading dimensions. The first becomes the batch, and the rest the heads."""

import math
from typing import Any

import torch
from torch import Tensor

from absa_kernels.layout.checks import (
    ArgumentValueError,
    broadcast,
    expect_shape,
    expect_tensor,
)
from absa_kernels.ops.penalty import kinds


def leading_dimensions(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> torch.Size:
    """Those of the output."""
    shapes = []
    for name, operand in ("query", query), ("key", key), ("value", value):
        expect_tensor(name, operand)
        if operand.is_nested:
            raise ArgumentValueError(f"{name} is a nested tensor: pad it, and pass its lengths")
        if operand.dim() < 2 + grouped:
            rank = "[..., heads, rows, width]" if grouped else "[..., rows, width]"
            raise ArgumentValueError(f"{name} must be {rank}, not {list(operand.shape)}")
        shape = operand.shape[:-2]
        if grouped and shape[-1] != query.shape[-3]:
            if not shape[-1] or query.shape[-3] % shape[-1]:
                heads = f"{shape[-1]} heads, which do not divide {query.shape[-3]}"
                raise ArgumentValueError(f"{name} has {heads}")
            shape = torch.Size((*shape[:-1], query.shape[-3]))
        shapes.append(shape)
    if shapes[0] == shapes[1] == shapes[2]:
        return shapes[0]
    try:
        return torch.broadcast_shapes(*shapes)
    except RuntimeError:
        found = ", ".join(str(list(operand.shape)) for operand in (query, key, value))
        hint = "" if grouped else "; for keys with fewer heads, pass enable_gqa=True"
        raise ArgumentValueError(f"query, key and value do not broadcast: {found}{hint}") from None


def fold(
    leading: torch.Size, query: Tensor, key: Tensor, value: Tensor, mask: Any, penalty: Any
) -> tuple[Any, ...]:
    """The same arguments with four dimensions. `leading` are those of the output."""

    def folded(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        batch = shape[0] if shape else 1
        return tensor.expand(*shape, -1, -1).reshape(
            batch, math.prod(shape[1:]), *tensor.shape[-2:]
        )

    def shared(*operands: Tensor) -> list[Tensor]:
        """Keys and values keep the fewest heads that they can have in common."""
        if not leading:
            return [folded(operand, ()) for operand in operands]
        counts = [operand.shape[-3] if operand.dim() > 2 else 1 for operand in operands]
        groups = math.lcm(*counts) if len(leading) > 1 else leading[0]
        return [
            folded(
                operand if count in (1, groups) else operand.repeat_interleave(groups // count, -3),
                (*leading[:-1], groups),
            )
            for operand, count in zip(operands, counts, strict=True)
        ]

    if mask is not None and len(leading) != 2:
        broadcast("attn_mask", mask, (*leading, query.shape[-2], key.shape[-2]))
        mask = mask[(None,) * (len(leading) + 2 - mask.dim())]
        same = all(size == 1 for size in mask.shape[1:-2])  # for all heads
        mask = folded(mask, mask.shape[:-2] if same else (mask.shape[0], *leading[1:]))
    if isinstance(penalty, kinds.Distilled) and len(leading) != 2:
        teacher = broadcast(
            "the teacher's query", penalty.query, (*leading, *penalty.query.shape[-2:])
        )
        penalty = kinds.Distilled(folded(teacher, leading), shared(penalty.key)[0], penalty.scale)
    if isinstance(penalty, kinds.Supervised) and len(leading) != 2:
        for name in "target", "where":
            expect_shape(name, getattr(penalty, name), (*leading, query.shape[-2], key.shape[-2]))
        penalty = kinds.Supervised(folded(penalty.target, leading), folded(penalty.where, leading))
    return folded(query, leading), *shared(key, value), mask, penalty
