"""Write a sheet of the sentences most worth labelling, with the model's guesses.

  absa label reviews.csv --categories food,service --out labels.csv

Correct the guesses in a spreadsheet, mark each sentence under "checked", and
give the sheet to absa analyse --labels or absa train --train. You may sort the
rows, and save the sheet as a workbook. It is read by these rules:

- Any mark but a blank, no, 0 or false, in any row of a sentence, checks that
  sentence. The others are left out, and a sheet with none is refused.
- An added row without a text or an id is an opinion of the sentence above.
- A random review with an unchecked sentence teaches, but measures no error.
- If 40 sentences or more are checked and all are as the column "guess" has
  them, the marks were filled down unread, and the sheet is refused.

With --labels, the new sheet ends with the earlier labels, so that one file
holds them all. If --categories names one that they lack, they come back
unchecked, and absa analyse refuses that category until it is labelled.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from absa.analysis import labelling
from absa.cli import analyse, reading, report
from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.folder import writing
from absa.io.progress import Progress
from absa.report.tally import sides_of
from absa.settings import COUNT


def configure(parser: ArgumentParser) -> None:
    analyse.add_request(parser)
    add = parser.add_argument
    add("--out", type=Path, default="labels.csv", metavar="FILE", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--sentences", type=int, default=300, metavar="N", help="to label (default: %(default)s)")
    report.add_sides(parser)
    reading.configure(parser)


def run(arguments: Namespace) -> None:
    COUNT.check("--sentences", arguments.sentences)
    if (out := arguments.out).suffix.lower() != ".csv":
        raise InputError(f"the sheet is CSV, which any spreadsheet opens, so end {out} in .csv")
    sides, progress = sides_of(arguments.praise, arguments.complaint), Progress(not arguments.quiet)
    with writing(out, arguments.overwrite, analyse.inputs(arguments)) as file:
        entries = labelling.entries(
            analyse.request(arguments), arguments.sentences, sides, progress
        )
        file.write(labelling.sheet(entries).encode())
    print(
        visible(f"sentences to label: {sum(not entry.checked for entry in entries):,}; wrote {out}")
    )
    progress.say(
        "Work from the top. Correct each sentence's category and label, add a row for each further "
        'opinion, and put an x under "checked". Then give the sheet to absa analyse --labels.'
    )
