r"""Apply a saved model to any number of reviews, with a row for each aspect.

  absa predict runs/can reviews.xlsx --keep branch --out predictions.csv
  absa predict runs/can --text "Lovely patio, rude staff"

The model classifies the aspects that a row names. Where it names none, a
multi-task model finds its categories, and one trained with --find-terms finds
its terms. A sentence with no aspect, or with a category that the model lacks,
gets a row without a label. Input is refused if the model can say nothing about
any of its first 1,000 rows.

A column named just "category" may describe the business. So it is refused if
the model lacks half of its values, or if ten unlabelled rows all have the same
one. --detect ignores it, and --category-column category vouches for it.

Each row of FILE is a review, whatever its id. Neighbouring rows are one review
if they share a review_id, or give further aspects of the same text.

Reviews are cut into sentences if the model is to find their aspects, and
learnt from texts of under 1.5 sentences on average. The cutting is that of
sentencex. It also cuts inside quotes and brackets, at <br>, <p> and a typed
\n, and at a line break unless the next line starts with a letter from a to z.
HTML is taken out, and emoji stay with the sentence before them. A sentence
keeps its review's id and terms; --split ignores the file's categories.

The output is UTF-8, in the input's order. It has these keys or columns:

  id               the file's id, or else the line number
  text, aspect     the sentence, and the category or the term
  span             the term's offsets; in CSV, start and end
  label            the likeliest label
  probability      where the model finds categories, the chance that the text
                   has this category with this label
  probabilities    each label's, if the text does speak of the aspect; in CSV,
                   p_positive and so on
  gold             the file's label, if it has one
  attended         with --attended, up to three words, the strongest first
  sentence_start,  where reviews are cut, the offsets of text in its review,
  sentence_end     with markup as typed and a line break as one character
  mentioned        with --aspects, whether the model finds the category or the
                   file labels it; empty from a model that finds none
  text_start       where text begins. Of a text over 5,000 characters, a term's
                   row has only the 200 on either side of the term
  review_number    which review of the file this is, from 1
  chances, audit   what absa report needs for its intervals. They are left out
                   on a terminal, with --aspects, and for --text without --out

JSON Lines keeps text exactly. CSV puts ' before a text that a spreadsheet would
run as a formula, and spells out control characters; offsets count in the text
as it was. For a pipe that is answered line by line, give --chunk 1
--input-format text.
"""

import gc
import os
import sys
import time
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

from rich.console import Console

from absa.cli import applying, reading
from absa.cli.flags import add_device, add_output, output_format
from absa.cli.streams import END_OF_INPUT, output
from absa.distributed import torchrun
from absa.distributed.sharding import Shards
from absa.distributed.workers import overlapped
from absa.errors import InputError
from absa.inference import passages, streaming
from absa.inference.classifier import Classifier
from absa.inference.questions import Question
from absa.inference.rows import Format, table_columns
from absa.inference.serving import PRECISIONS, is_built_in, served
from absa.io.escaping import BOM, csv_header
from absa.io.files import log
from absa.io.progress import Progress
from absa.settings import COUNT

_OVERLAPPED_CHUNK = 250  # sentences, at least
_YOUNG_OBJECTS = 100_000  # more than the chunks under way hold


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help="a saved model")
    add("file", nargs="?", metavar="FILE", help="the reviews (default: standard input)")
    applying.add_questions(parser)
    about = "the probability over which an aspect is found (default: 0.5)"
    add("--threshold", type=float, metavar="P", help=about)
    about = "cut reviews into sentences, and add --attended "
    about += "(default: cut them if the model finds their aspects, and learnt from sentences)"
    add("--split", action=BooleanOptionalAction, help=about)
    about = "whose abbreviations the cutting knows, such as de, de-AT or German (default: en)"
    add("--language", metavar="CODE", help=about)
    add("--attended", action="store_true", help="add the words that each label rests on most")
    about = "columns of FILE to carry along; may be repeated"
    add("--keep", type=reading.listed, action="extend", default=[], metavar="A,B", help=about)
    add_output(parser)
    add("--chunk", type=int, metavar="N", help="sentences to read before answering (default: 1000)")
    about = "of the large products; int8 is faster on a CPU, and less exact (default: float32)"
    add("--precision", choices=PRECISIONS, default="float32", help=about)
    add_device(parser)
    add("--quiet", action="store_true", help="show no progress or totals")
    reading.configure(parser)


@contextmanager
def _frozen_gc() -> Iterator[None]:
    """Otherwise the garbage collector rescans each chunk's rows, and all of torch's objects."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


@_frozen_gc()
def run(arguments: Namespace) -> None:
    if arguments.text and arguments.file:
        raise InputError("give FILE or --text, not both")
    path, is_csv = arguments.file or "-", output_format(arguments) == "csv"
    typed = path == "-" and not arguments.text and sys.stdin.isatty()
    size = (1 if typed else streaming.CHUNK) if arguments.chunk is None else arguments.chunk
    COUNT.check("--chunk", size)

    device = torchrun.join(arguments.device)
    classifier = Classifier.from_pretrained(arguments.model, device=device)
    question = applying.question(classifier, arguments, arguments.threshold)
    request = _request(arguments, classifier, question, typed)
    task, added = classifier.architecture.task, request.added_columns()
    columns = table_columns(classifier.schema.labels, task, added) if is_csv else ()
    format = Format(added, columns, request.keep)
    # Reading ahead would hold back the answers to a pipe, and small chunks are nearly all Python.
    overlaps = os.path.isfile(path) and path != "-" and size >= _OVERLAPPED_CHUNK
    overlaps = overlaps and device.type == "cpu" and is_built_in(classifier.module)
    classifier.module = served(classifier.module, arguments.precision, question.cut)
    shards = Shards(partial(streaming.answer, classifier, question, format))
    if shards.rank > 0:
        return shards.serve()

    console = Progress(not arguments.quiet).console
    if typed:
        console.print(f"Type one review a line; {END_OF_INPUT} ends.")
    out = arguments.out
    header = BOM * bool(out) + csv_header(format.columns) if is_csv else ""
    inputs = [] if arguments.text else [path]
    with shards.coordinating(), output(out, arguments.overwrite, inputs) as file:
        shown = not (arguments.quiet or file.isatty())
        bar = "predicting" if shown and os.path.isfile(path) else None
        sentences, source = applying.sentences(path, arguments, classifier, request.keep, bar)
        chunks = request.chunks(sentences, source, size)
        first = list(islice(chunks, 1))  # input that is refused from the start gets no header
        file.write(header.encode())
        chunks = chain(first, chunks)
        alone = overlaps and shards.size == 1
        with closing(overlapped(shards.work, chunks) if alone else shards.map(chunks)) as answers:
            counts = _write(file, answers, console, live=shown and not bar)
    if unknown := counts["unknown"]:
        log.warning(f"{unknown:,} of the rows got no label, since the model lacks their category")


def _request(
    arguments: Namespace, classifier: Classifier, question: Question, typed: bool
) -> streaming.Request:
    if arguments.keep and arguments.text:
        raise InputError("--keep needs a FILE with columns, not --text")
    request = streaming.Request(
        classifier,
        question,
        arguments.split,
        passages.language_code(arguments.language) if arguments.language else "en",
        streaming.kept(arguments.keep),
        attended=bool(arguments.attended or arguments.split),
        reported=bool(arguments.out) or not (arguments.text or typed or sys.stdout.isatty()),
    )
    if arguments.language and not request.splits:
        raise InputError("--language applies only to --split")
    return request


def _write(
    file: BinaryIO, answers: Iterator[streaming.Answered], console: Console, live: bool
) -> Counter[str]:
    """Writes the answers and their totals, which are also shown on the way if `live`."""
    counts: Counter[str] = Counter()
    start = time.perf_counter()

    def totals() -> str:
        rate = counts["sentences"] / (time.perf_counter() - start)
        found = "sentences: {sentences:,}, predictions: {predictions:,}, with no aspect: {empty:,}"
        return f"{found.format_map(counts)} ({rate:,.0f}/s)"

    with console.status("") if live else nullcontext() as status:
        for lines, more in answers:
            file.write(lines.encode())
            file.flush()
            counts += more
            if status:
                status.update(totals())
    console.print(totals(), soft_wrap=True)
    return counts
