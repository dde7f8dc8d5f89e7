"""Test whether run B beats run A, by paired bootstrap on their test predictions."""

import json
from argparse import ArgumentParser, Namespace

from absa.evaluation.significance import SAMPLES
from absa.inference.comparison import compare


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
    print(f"{'':9}{'A':>8}{'B':>8}{'B - A':>9}{'95% interval':>21}{'p':>7}")
    for metric, title in (("accuracy", "accuracy"), ("macro_f1", "macro-F1")):
        row = result[metric]
        interval = "{:+.2%} to {:+.2%}".format(*row["interval"])
        scores = "{a:>8.2%}{b:>8.2%}{difference:>+9.2%}".format(**row)
        print(f"{title:9}{scores}{interval:>21}{row['p_value']:>7.3f}")
    print("p is one-sided: a small value says that B is better than A.")
