"""Download the MAMS corpus, and check it by SHA-256.

MAMS (Jiang et al. 2019, Apache-2.0) comes from a fixed commit of
github.com/siat-nlp/MAMS-for-ABSA. Nothing is saved unless all three files have
the right checksum.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from absa.io.download import SHA256, SOURCE, download_mams
from absa.io.escaping import visible


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", choices=("mams",), help="docs/data.md says where to get the others")
    add("--out", type=Path, default="data/mams-acsa", metavar="DIR", help="default: %(default)s")
    add("--mirror", default=SOURCE, metavar="URL", help="another folder with the same files")
    add("--overwrite", action="store_true", help="replace files in DIR that differ")


def run(arguments: Namespace) -> None:
    fetched = download_mams(arguments.out, arguments.mirror, arguments.overwrite)
    for name in SHA256:
        state = "downloaded" if name in fetched else "already there"
        print(f"{visible(arguments.out / name)}: {state}")
    print("MAMS is by Jiang et al. (2019), under the Apache License 2.0.")
