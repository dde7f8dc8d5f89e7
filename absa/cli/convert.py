"""Write a file of reviews in any format as CSV or JSON Lines.

  absa convert reviews.xml --out reviews.csv

JSON Lines has an object for each sentence, with id, text, aspects and any
overlap flag, and reads back as the same sentences. CSV has a row for each
aspect, with those of id, text, category, term, start, end, label and overlap
that have values.

CSV is made safe for spreadsheets: a text that begins like a formula gets an
apostrophe before it, and control characters are spelled out. The offsets count
in the text as it is written.
"""

import sys
from argparse import ArgumentParser, Namespace

from absa.cli import reading
from absa.cli.flags import add_output, output_format
from absa.cli.streams import output
from absa.data.export import as_csv, as_jsonl
from absa.io.escaping import BOM, visible


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="reviews in any format, or - for standard input")
    add_output(parser)
    add("--task", choices=("category", "term"), help="what a column named just aspect holds")
    reading.configure(parser)


def run(arguments: Namespace) -> None:
    out, is_csv = arguments.out, output_format(arguments) == "csv"
    reader = reading.reader(arguments.file, arguments, arguments.task)
    with output(out, arguments.overwrite, [arguments.file]) as file:
        sentences = reader.grouped()
        file.write(BOM.encode() if is_csv and out else b"")
        file.writelines(map(str.encode, (as_csv if is_csv else as_jsonl)(sentences)))
    aspects = sum(len(sentence.aspects) for sentence in sentences)
    totals = f"sentences: {len(sentences):,}, aspects: {aspects:,}; read as {reader.layout}"
    print(visible(totals), file=sys.stderr)
