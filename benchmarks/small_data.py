"""The table of results/small-data.md: the default model beside a bag of words, on few rows.

    python -m benchmarks.small_data DATA VECTORS [--on dev] [--seeds 5]

DATA holds the corpora as for `absa reproduce`. Each run adds a line to `--records`, and a run that
has one is skipped.
"""

import random
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, product
from pathlib import Path
from statistics import mean, stdev
from typing import Any
from unittest import mock

import absa
from absa.data.vectors import read_vectors
from absa.reproduction.papers import CAN
from benchmarks.records import resumed

CORPORA = ("rest14", "rest15", "mams")
SIZES = (100, 300, 1000)
DEV_SENTENCES = 500

read = cache(absa.read)


def cut(
    sentences: Sequence[absa.Sentence], rows: int, seed: int
) -> tuple[list[absa.Sentence], list[absa.Sentence]]:
    """Random sentences that fill `rows` rows of a spreadsheet, and then the others."""
    shuffled = random.Random(seed).sample(sentences, len(sentences))
    filled = accumulate(max(sum(bool(a.category) for a in s.aspects), 1) for s in shuffled)
    count = sum(total <= rows for total in filled)
    return shuffled[:count], shuffled[count:]


def measure(data: Path, vectors: Path, run: dict[str, Any]) -> dict[str, Any]:
    corpus = CAN.corpora[run["corpus"]]
    train, rest = cut(read(data / corpus.train), run["rows"], run["seed"])
    own = vectors if run["vectors"] else None
    model = absa.train("m-can-2ro", train, vectors=own, seed=run["seed"])
    scores = model.evaluate(
        read(data / corpus.test) if run["on"] == "test" else rest[:DEV_SENTENCES]
    )
    bag = scores["baselines"]["bag_of_words"]
    return {"model": round(scores["pairs"]["f1"], 4), "bag": round(bag["pairs"]["f1"], 4)}


def table(records: Sequence[dict[str, Any]]) -> str:
    def cell(corpus: str, rows: int, vectors: bool, key: str) -> str:
        wanted = {"corpus": corpus, "rows": rows, "vectors": vectors}
        scores = [record[key] for record in records if record.items() >= wanted.items()]
        return f"{mean(scores):.3f}" + (f" ± {stdev(scores):.3f}" if scores[1:] else "")

    lines = [["Corpus", "Rows", "Bag of words", "Default, no vectors", "Default, with vectors"]]
    lines.append(["---"] * 5)
    columns = (False, "bag"), (False, "model"), (True, "model")
    for corpus, rows in product(CORPORA, SIZES):
        cells = (cell(corpus, rows, *column) for column in columns)
        lines.append([CAN.corpora[corpus].title, f"{rows:,}", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("--on", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--records", type=Path, default=Path("results/small-data.jsonl"))
    arguments = parser.parse_args()

    vectors = read_vectors(arguments.vectors, {"the"}, keep=50_000)  # once, for all the runs
    grid = product(range(arguments.seeds), SIZES, CORPORA, (True, False))
    names = "seed", "rows", "corpus", "vectors"
    runs = (dict(zip(names, values, strict=True), on=arguments.on) for values in grid)
    with mock.patch("absa.data.schema.read_vectors", return_value=vectors):
        records = resumed(
            arguments.records, runs, lambda run: measure(arguments.data, arguments.vectors, run)
        )
    print(table(records))


if __name__ == "__main__":
    main()
