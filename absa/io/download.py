"""Fetching MAMS (Jiang et al. 2019), the one corpus here with an open licence."""

import shutil
import tempfile
from pathlib import Path

from absa.errors import InputError
from absa.io import folder
from absa.io.files import accessing

SOURCE = (
    "https://raw.githubusercontent.com/siat-nlp/MAMS-for-ABSA/"
    "cddcdb0f423b3fdb2c76b70744737abed3a00d17/data/MAMS-ACSA/raw"
)
SHA256 = {
    "train.xml": "24c6a1a9f769ec5a9a1fc9a63077001339cec65317e3e72cf053d8055ec5f1ac",
    "val.xml": "d4536b0ced8e77f53f88ff1835fcf561e0de02e41a509982f76eb9b8a375b2ed",
    "test.xml": "cc0dc3c5b711653daa9ac886c6517d3ebf8752954b73715692d7765fec4a57f5",
}
_TIMEOUT = 30  # seconds of silence


def download_mams(target: Path, source: str, overwrite: bool) -> list[str]:
    """Fetch the files that `target` lacks, and name them. None is written unless all are right."""
    import pooch

    if not source.startswith(("https://", "http://")):
        raise InputError(f"a mirror's address begins with https:// or http://, not {source!r}")
    with accessing(target):
        there = {
            name: pooch.file_hash(target / name) for name in SHA256 if (target / name).is_file()
        }
    if not (needed := [name for name in SHA256 if there.get(name) != SHA256[name]]):
        return []
    folder.check_writable(target, needed, overwrite)
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT)
    with tempfile.TemporaryDirectory() as fetched:
        for name in needed:
            url = f"{source.rstrip('/')}/{name}"
            try:
                pooch.retrieve(url, SHA256[name], name, fetched, downloader=downloader)
            except OSError as error:
                raise InputError(f"cannot download {url}: {error}") from None
            except ValueError:
                raise InputError(f"{url} has the wrong SHA-256; nothing was saved") from None
        with folder.replacing(target, needed, overwrite) as scratch:
            shutil.copytree(fetched, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return needed
