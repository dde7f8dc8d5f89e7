"""Fetching MAMS (Jiang et al. 2019), the one corpus here with an open licence."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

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
_MAX_BYTES = 1 << 22  # the largest file has a quarter of this
_TIMEOUT = 30  # seconds of silence


def download_mams(target: Path, source: str, overwrite: bool) -> list[str]:
    """Fetch the files that `target` lacks, and name them. None is written unless all are right."""
    if not source.startswith(("https://", "http://")):
        raise InputError(f"a mirror's address begins with https:// or http://, not {source!r}")
    needed = [name for name in SHA256 if not _is_there(target, name)]
    if needed:
        folder.check_writable(target, needed, overwrite)
        contents = {name: _fetch(f"{source.rstrip('/')}/{name}", SHA256[name]) for name in needed}
        with folder.replacing(target, needed, overwrite) as scratch:
            for name, content in contents.items():
                (scratch / name).write_bytes(content)
    return needed


def _is_there(target: Path, name: str) -> bool:
    path = target / name
    with accessing(path):
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return False
        return hashlib.sha256(path.read_bytes()).hexdigest() == SHA256[name]


def _fetch(url: str, expected: str) -> bytes:
    try:
        with urlopen(url, timeout=_TIMEOUT) as response:
            content = response.read(_MAX_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"cannot download {url}: {getattr(error, 'reason', error)}") from None
    if (digest := hashlib.sha256(content).hexdigest()) != expected:
        raise InputError(
            f"{url} was cut short or changed: its SHA-256 is {digest}, not {expected}; "
            "nothing was saved"
        )
    return content
