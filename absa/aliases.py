"""Module paths of earlier releases, and the modules that they stand for."""

from absa_kernels.aliases import Moved


def _each(old: str, new: str, names: str) -> Moved:
    return {f"absa.{old}{name}": f"absa.{new}{name}" for name in names.split()}


MOVED: Moved = {
    **_each("", "distributed.", "sharding torchrun"),
    **_each("", "inference.", "classifier prediction questions rows saving streaming"),
    **_each("", "io.", "escaping folder"),
    **_each("data.", "io.", "archives download files"),
    **_each("data.", "readers.", "columns lists records rows tables values"),
    **_each("training.", "evaluation.", "assessment metrics"),
    **_each("training.", "training.pss.", "mining stages"),
    "absa.comparison": ("absa.inference.comparison", "absa.evaluation.significance"),
    "absa.data.formats": "absa.readers.registry",
    "absa.data.lines": "absa.readers.formats.triples",
    "absa.data.markup": "absa.readers.formats.semeval",
    "absa.data.objects": "absa.readers.formats.jsonl",
    "absa.data.readers": "absa.readers.reader",
    "absa.data.semeval": "absa.readers.formats.semeval",
    "absa.data.spans": "absa.readers.terms",
    "absa.data.workbooks": "absa.readers.formats.workbook",
    "absa.preparation": "absa.models.selection",
    "absa.run": "absa.training.run",
    "absa.stock": "absa.demo.stock",
    "absa.training.evaluation": "absa.evaluation.scoring",
}
