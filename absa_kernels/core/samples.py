"""Small random calls of an op, for the probe, `check` and the tests."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple

import torch
from torch import Tensor

from absa_kernels.core.plan import Inputs


class Variant(NamedTuple):
    """What decides which kernels a call runs: all but its values, batch size and lengths."""

    given: str  # the optional inputs that it has, separated by spaces; others may be listed too
    ragged: bool = False
    widths: tuple[int, ...] = ()
    options: tuple[int, ...] = ()  # whatever else the op's kernels are specialised on
    dtype: torch.dtype = torch.float32
    sentences: int = 0  # if not 0, the sample has this many, and longer ones than usual

    @staticmethod
    def of(x: Any, *rest: Any, **keywords: Any) -> "Variant":
        """Reads `given` and `dtype` from an op's inputs."""
        given = [name for name in x._fields if isinstance(getattr(x, name), Tensor)]
        return Variant(" ".join(given), *rest, **keywords)._replace(dtype=x[0].dtype)


class Random(NamedTuple):
    """Makes a sample's tensors, on the CPU."""

    variant: Variant
    generator: torch.Generator

    def normal(self, *shape: int, fan_in: int = 1) -> Tensor:
        values = torch.randn(shape, generator=self.generator, dtype=torch.float32, device="cpu")
        return (values / max(fan_in, 1) ** 0.5).to(self.variant.dtype)

    def flags(self, *shape: int) -> Tensor:
        """Mostly True."""
        return self.normal(*shape) > -0.5

    def tokens(self, lengths: tuple[int, ...]) -> tuple[int, ...]:
        """The shape `[N]` or `[B, L]`, with some padding to spare."""
        return (sum(lengths) + 2,) if self.variant.ragged else (len(lengths), max(lengths) + 2)

    def has(self, name: str) -> bool:
        return name in self.variant.given.split()

    def optional(self, **inputs: Tensor) -> dict[str, Any]:
        """The inputs, with None for those that the variant lacks."""
        return {name: x if self.has(name) else None for name, x in inputs.items()}


class Samples(ABC, Generic[Inputs]):
    """An op's samples. They live in samples.py in its folder, unless the op sets `samples`."""

    named: ClassVar[Mapping[str, Variant]]  # between them they should reach every kernel
    dtypes: ClassVar[tuple[torch.dtype, ...]] = (torch.float32, torch.float16, torch.bfloat16)
    widest: ClassVar = 1024  # beyond this a sample would not be small, and kernels only loop longer

    @abstractmethod
    def variant(self, x: Inputs) -> Variant:
        """That of a real call."""

    @abstractmethod
    def make(self, variant: Variant, random: Random) -> Inputs:
        """Inputs of that variant."""

    def draw(self, variant: Variant, generator: torch.Generator) -> Inputs:
        variant = variant._replace(widths=tuple(min(n, self.widest) for n in variant.widths))
        return self.make(variant, Random(variant, generator))
