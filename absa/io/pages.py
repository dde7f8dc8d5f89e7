"""Filling an HTML template so that other people's text stays text."""

from typing import Any

from absa.io.escaping import visible


def fill(package: str, **values: Any) -> str:
    """The `page.html` of a package, with these values."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(values)
