"""The flags that the commands which apply a saved model share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace

from absa.cli import reading
from absa.data.schema import Schema
from absa.errors import InputError
from absa.inference import reviews
from absa.inference.classifier import Classifier
from absa.inference.questions import ALL, Question, finders
from absa.inference.reviews import NUMBER, REVIEW_ID, Passage
from absa.readers.records import Sentence


def add_questions(parser: ArgumentParser) -> None:
    about = "a sentence, in place of FILE; may be repeated"
    parser.add_argument("--text", action="append", metavar="TEXT", help=about)
    add = parser.add_mutually_exclusive_group().add_argument
    about = "the categories to classify in every sentence, or a term model's terms to look for"
    add("--aspects", type=reading.listed, metavar="A,B|all", help=about)
    add("--detect", action="store_true", help="ignore FILE's aspects; the model finds its own")


def sentences(
    path: str,
    arguments: Namespace,
    classifier: Classifier,
    keep: Sequence[str] = (),
    bar: str | None = None,
    *,
    joined: bool = False,
) -> tuple[Iterable[Sentence], str]:
    """What the flags ask about, with the columns to `keep`, and its name for messages.

    With `joined`, a text that has a row for each of its aspects comes once.
    """
    architecture = classifier.architecture
    if arguments.detect and not architecture.finds:
        raise InputError(f"--detect needs {finders()}")
    if arguments.text:
        given = enumerate(arguments.text, 1)
        return [Passage(text, id=str(n), columns={NUMBER: n}) for n, text in given], "--text"
    reader = reading.reader(path, arguments, architecture.task.name)
    rows = reader._with_cells(keep, bar, optional=[REVIEW_ID])
    knows = Question(architecture, classifier.schema).knows
    ignored = arguments.detect or arguments.aspects or getattr(arguments, "split", False)
    if not (ignored or arguments.category_column):
        option = "--detect" if architecture.finds else "--aspects"
        rows = reviews.checking_categories(rows, knows, str(reader), option)
    passages = reviews.numbered(rows, knows)
    found = reviews.joined(passages) if joined or ignored else passages
    return (replace(each, aspects=()) if arguments.detect else each for each in found), str(reader)


def question(
    classifier: Classifier, arguments: Namespace, threshold: float | None = None
) -> Question:
    wanted = arguments.aspects
    if wanted:
        wanted = ALL if wanted == [ALL] else _rejoined(wanted, classifier.schema)
    return Question(classifier.architecture, classifier.schema, wanted, threshold)


def _rejoined(parts: list[str], schema: Schema) -> list[str]:
    """The names, with a category such as "food, drinks" put together again from its parts."""
    if not schema.categories or all(schema.category_id(part) is not None for part in parts):
        return parts
    whole = {tuple(reading.listed(name.casefold())): name for name in schema.categories}
    joined, folded = [], tuple(part.casefold() for part in parts)
    while parts:
        size = next((n for n in range(len(parts), 1, -1) if folded[:n] in whole), 1)
        joined.append(whole[folded[:size]] if size > 1 else parts[0])
        parts, folded = parts[size:], folded[size:]
    return joined
