"""The flags of `absa predict` that split reviews, and that add columns to its rows."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from absa.cli import reading
from absa.errors import InputError
from absa.inference import passages
from absa.inference.classifier import Classifier
from absa.inference.reviews import NUMBER
from absa.inference.rows import ATTENDED, MENTIONED, TEXT_START, own_names
from absa.readers.columns import plain
from absa.readers.records import Sentence


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--split", action="store_true", help="cut reviews into sentences; implies --attended")
    add("--language", help="whose abbreviations --split knows, as a code (default: en)")
    add("--attended", action="store_true", help="add the words that each label rests on most")
    about = "columns of FILE to carry along; may be repeated"
    add("--keep", type=reading.listed, action="extend", default=[], metavar="A,B", help=about)


def kept(arguments: Namespace) -> list[str]:
    """The columns to carry along. The id and the text are carried anyway."""
    return [name for name in dict.fromkeys(arguments.keep) if name not in ("id", "text")]


def added_columns(arguments: Namespace, classifier: Classifier) -> list[str]:
    """What the flags add to each row, in order."""
    if arguments.language and not arguments.split:
        raise InputError("--language applies only to --split")
    if arguments.keep and arguments.text:
        raise InputError("--keep needs a FILE with columns, not --text")
    added = [ATTENDED] if arguments.attended or arguments.split else []
    added += passages.OFFSETS if arguments.split else ()
    task = classifier.architecture.task
    last = [TEXT_START] if task.has_spans else [MENTIONED] if arguments.aspects else []
    own = own_names(classifier.schema.labels, task)
    taken = set(map(plain, [*own, *added, *last, MENTIONED, NUMBER])) - {"id", "text"}
    if clashes := [name for name in kept(arguments) if plain(name) in taken]:
        raise InputError(f"predictions have their own {clashes[0]!r}; rename the column to keep it")
    return [*added, *kept(arguments), *last, NUMBER]


def shaped(
    sentences: Iterable[Sentence], arguments: Namespace, classifier: Classifier
) -> Iterable[Sentence]:
    task = classifier.architecture.task
    if arguments.split:
        language = passages.language_code(arguments.language) if arguments.language else "en"
        return passages.split(sentences, task, language)
    if arguments.quiet or task.has_spans:
        return sentences
    return passages.suggesting_split(sentences, classifier.schema.text_length)
