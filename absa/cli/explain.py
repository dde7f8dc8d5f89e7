"""Show what models attend to, the words that PSS mined, and how training went.

  absa explain runs/can --text "Lovely patio, rude staff" --detection
  absa explain runs/plain runs/can test.csv --mistakes --html mistakes.html
  absa explain runs/pss --mined --curves curves.png

Each model's label and attention are shown for each aspect, on one scale of
shades. Every model is asked about each category that any of them finds. lstm,
gcae, tnet and tnet-lf have no attention. The weight of punctuation, or of a
word such as "and", is shown on the word before it.

The HTML page has no script and fetches nothing. For a PSS model it quotes
training sentences.

These are the views of the papers: attention is CAN's Figure 3 and PSS's Table
5, --detection, --curves and --mistakes are CAN's Figures 4, 5 and 6, and
--mined is PSS's Table 2.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from rich.console import Console

from absa.cli import applying, reading
from absa.cli.flags import add_device
from absa.errors import InputError
from absa.explain import curves, terminal
from absa.explain.cases import Case, cases
from absa.explain.runs import Run, histories, open_run, page
from absa.inference.classifier import Classifier
from absa.inference.streaming import answerable, chunks
from absa.io.escaping import visible
from absa.io.folder import writing
from absa.readers.records import Sentence
from absa.settings import COUNT

_SUFFIXES = {"html": (".html", ".htm"), "curves": (".png", ".svg", ".pdf")}


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [DIR ...] [FILE] [options]"
    add = parser.add_argument
    add("paths", nargs="+", metavar="DIR", help="saved models, then the reviews (- for a pipe)")
    applying.add_questions(parser)
    add("--limit", type=int, default=20, metavar="N", help="most sentences to show (default: 20)")
    add("--mistakes", action="store_true", help="only labelled sentences that a model gets wrong")
    add("--detection", action="store_true", help="also the attention that finds each category")
    add("--mined", action="store_true", help="also the words that PSS mined, round by round")
    add("--html", type=Path, metavar="FILE", help="write all of it as one page instead")
    add("--curves", type=Path, metavar="FILE", help="draw loss and penalties: .png, .svg or .pdf")
    add("--overwrite", action="store_true", help="replace those two files if they exist")
    add_device(parser)
    reading.configure(parser)


def run(arguments: Namespace) -> None:
    folders, file = _split(arguments.paths)
    _check(arguments, file)
    paths = {flag: path for flag in _SUFFIXES if (path := getattr(arguments, flag))}
    write = partial(writing, overwrite=arguments.overwrite, inputs=[file] if file else [])
    with ExitStack() as stack:
        outputs = {flag: stack.enter_context(write(path)) for flag, path in paths.items()}
        _explain(folders, file, outputs, arguments)
    for path in paths.values():
        print(f"wrote {visible(path)}")


def _explain(
    folders: list[Path], file: str | None, outputs: dict[str, BinaryIO], arguments: Namespace
) -> None:
    classifiers = [Classifier.from_pretrained(path, device=arguments.device) for path in folders]
    if arguments.detection and not any(each.architecture.detects for each in classifiers):
        raise InputError("--detection needs a multi-task model, such as m-can-2ro")
    shown = _cases(classifiers, file or "", arguments) if file or arguments.text else []
    texts = {case.sentence.text for case in shown}
    pairs = zip(folders, classifiers, strict=True)
    runs = [open_run(path, classifier, texts, arguments.limit) for path, classifier in pairs]
    if arguments.mined and not any(run.mined for run in runs):
        raise InputError("--mined needs a model that was trained with --pss as")

    if arguments.curves:
        if not histories(runs):
            raise InputError(f"{folders[0]} has no metrics.json, so there are no curves to draw")
        outputs["curves"].write(curves.draw(histories(runs), arguments.curves.suffix[1:].lower()))
    if arguments.html:
        outputs["html"].write(page(runs, shown, detection=arguments.detection).encode())
    else:
        _print(runs, shown, arguments)


def _split(paths: list[str]) -> tuple[list[Path], str | None]:
    """The models' folders, and the file that may follow them."""
    file = paths[-1] if len(paths) > 1 and not Path(paths[-1]).is_dir() else None
    return list(map(Path, paths[:-1] if file else paths)), file


def _check(arguments: Namespace, file: str | None) -> None:
    COUNT.check("--limit", arguments.limit)
    if file and arguments.text:
        raise InputError(f"{file} is not a model's folder, and --text takes the place of a FILE")
    if not (file or arguments.text or arguments.mined or arguments.html or arguments.curves):
        raise InputError("give a FILE or --text to explain, or --mined, --curves or --html")
    for flag, suffixes in _SUFFIXES.items():
        if (path := getattr(arguments, flag)) and path.suffix.lower() not in suffixes:
            raise InputError(f"the name after --{flag} must end in {' or '.join(suffixes)}")


def _cases(classifiers: Sequence[Classifier], file: str, arguments: Namespace) -> list[Case]:
    """Reads no further than it has to."""
    if len({each.architecture.task for each in classifiers}) > 1:
        raise InputError("a category model and a term model have no aspects in common")
    lead = max(classifiers, key=lambda each: each.architecture.finds)
    questions = [applying.question(each, arguments) for each in classifiers]
    rows, source = applying.sentences(file, arguments, lead, joined=True)
    given = answerable(rows, applying.question(lead, arguments), source)
    if arguments.mistakes:
        given = _labelled(given, source)
    elif file and (arguments.aspects or not lead.architecture.finds):
        given = (
            sentence
            for sentence in given
            if any(question.apply(sentence).aspects for question in questions)
        )
    found = (case for chunk in chunks(given, 32) for case in cases(classifiers, questions, chunk))
    wanted = (case for case in found if case.mistaken or not arguments.mistakes)
    shown = list(islice(wanted, arguments.limit))
    if next(wanted, None):
        print(f"Stopped at --limit {len(shown)}; there are more sentences.")
    if not shown:
        print(visible(f"Found no {'mistakes' if arguments.mistakes else 'aspects'} in {source}."))
    return shown


def _labelled(sentences: Iterable[Sentence], source: str) -> Iterator[Sentence]:
    labelled = (each for each in sentences if any(aspect.label for aspect in each.aspects))
    if (first := next(labelled, None)) is None:
        raise InputError(f"--mistakes needs labelled aspects, and {source} has none")
    return chain([first], labelled)


def _print(runs: Sequence[Run], shown: Sequence[Case], arguments: Namespace) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if shown:
        blind = [run.name for run in runs if not run.classifier.architecture.attends]
        note = f" There is none in {', '.join(blind)}." if blind else ""
        console.print(terminal.key(console) + note, end="\n\n")
    for case in shown:
        terminal.show_case(console, case, [run.name for run in runs], detection=arguments.detection)
    for run in runs:
        if arguments.mined and run.mined:
            terminal.show_mined(console, run.name, run.mined)
