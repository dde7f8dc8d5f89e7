"""MkDocs's hooks: the site mirrors the repository, and lists the flags as `--help` prints them."""

import contextlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import absa.cli
import absa_kernels.__main__

ROOT = Path(__file__).parents[1]
SOURCES = "*.md", "docs/**/*.md", "docs/*.png", "docs/*.css", "results/**/*.*", "examples/**/*.py"
PROGRAMS = [
    (absa.cli.main, "absa", absa.cli._COMMANDS.split()),
    (absa_kernels.__main__.main, "python -m absa_kernels", ["info", "check"]),
]


class Doctests(griffe.Extension):
    """Griffe takes a section for a doctest only if its heading is plural."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Each file keeps its path in the repository, so that one relative link serves both."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT).as_posix() for glob in SOURCES for path in ROOT.glob(glob)]
    own = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files(theme + own)


def on_page_markdown(markdown: str, **_: Any) -> str:
    if "<!-- flags -->" not in markdown:
        return markdown
    sections = [
        f"## {program} {command}\n\n```text\n{help_of(main, command)}```\n"
        for main, program, commands in PROGRAMS
        for command in commands
    ]
    return markdown.replace("<!-- flags -->", "\n".join(sections))


def help_of(main: Callable[[list[str]], int], command: str) -> str:
    with (
        mock.patch.dict(os.environ, COLUMNS="90"),
        contextlib.redirect_stdout(io.StringIO()) as text,
        contextlib.suppress(SystemExit),
    ):
        main([command, "--help"])
    return text.getvalue()
