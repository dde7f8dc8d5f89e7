"""Test whether run B beats run A, by paired bootstrap on their test predictions.

  absa compare runs/mn runs/mn-as

Both must have been scored on the same aspects. Whole sentences are resampled,
since the aspects of one are not independent (Koehn 2004). The p-value is
one-sided: (1 + samples in which B is not ahead) / (1 + samples).

This measures only the test set's sampling error. The spread between seeds is
as large, and measuring it takes several runs.
"""

import json
from argparse import ArgumentParser, Namespace

from absa.cli.streams import print_table
from absa.evaluation.significance import SAMPLES
from absa.inference.comparison import compare

_COLUMNS = {"A": "{a:.2%}", "B": "{b:.2%}", "B - A": "{difference:+.2%}"}
_COLUMNS |= {"95% interval": "{interval[0]:+.2%} to {interval[1]:+.2%}", "p": "{p_value:.3f}"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the baseline's folder")
    add("b", metavar="B", help="the folder of the run that may be better")
    add("--samples", type=int, default=SAMPLES, metavar="N", help="to draw (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="seed of the resampling (default: 0)")
    add("--json", action="store_true", help="print JSON, with scores as fractions")


def run(arguments: Namespace) -> None:
    result = compare(arguments.a, arguments.b, samples=arguments.samples, seed=arguments.seed)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    print("{aspects} aspects in {sentences} sentences, {samples} samples".format(**result))
    titles = {"accuracy": "accuracy", "macro_f1": "macro-F1"}
    rows = (
        [title, *(cell.format(**result[key]) for cell in _COLUMNS.values())]
        for key, title in titles.items()
    )
    print_table(["", *_COLUMNS], rows)
    print("p is one-sided: a small value says that B is better than A.")
