"""Aspect-level sentiment models on `absa_kernels`: CAN (Hu et al. 2019), PSS (Tang et al. 2019).

The names in `__all__` are the public interface. Everything else may change between releases.

The examples in the docstrings follow this set-up:

    >>> import absa, torch
    >>> from absa_kernels import ragged
    >>> def review(text, food, service):
    ...     soup = absa.Aspect(category="food", span=(0, 4), label=food)
    ...     staff = absa.Aspect(category="service", span=(len(text) - 5, len(text)), label=service)
    ...     return absa.Sentence(text, [soup, staff])
    >>> reviews = [
    ...     review("Soup hot, rude staff", "positive", "negative"),
    ...     review("Soup cold, kind staff", "negative", "positive"),
    ...     review("Soup fine, quick staff", "positive", "positive"),
    ... ]
"""

from absa.analysis.run import analyse
from absa.data.batches import CategoryBatch, TermBatch
from absa.data.schema import Schema
from absa.errors import InputError
from absa.inference.classifier import Classifier
from absa.inference.comparison import compare
from absa.inference.prediction import Prediction
from absa.models.architecture import Architecture
from absa.models.output import Output, loss
from absa.models.registry import MODELS
from absa.readers.reader import Reader, read
from absa.readers.records import Aspect, Sentence
from absa.training.distillation import distil
from absa.training.run import build, train

__all__ = [
    "MODELS",
    "Architecture",
    "Aspect",
    "CategoryBatch",
    "Classifier",
    "InputError",
    "Output",
    "Prediction",
    "Reader",
    "Schema",
    "Sentence",
    "TermBatch",
    "analyse",
    "build",
    "compare",
    "distil",
    "loss",
    "read",
    "train",
]
