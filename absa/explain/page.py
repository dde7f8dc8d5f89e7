"""Explanations as one HTML page, which has no script and fetches nothing."""

import base64
from collections.abc import Sequence

from absa.explain import curves, shading
from absa.explain.cases import Case
from absa.explain.runs import Run, histories
from absa.io.escaping import visible


def render(runs: Sequence[Run], cases: Sequence[Case], *, detection: bool) -> str:
    """With `detection`, its attention starts unfolded."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("absa.explain", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    drawn = histories(runs)
    image = base64.b64encode(curves.draw(drawn, "svg")).decode() if drawn else None
    return environment.get_template("page.html").render(
        runs=runs, cases=cases, detection=detection, image=image, shading=shading
    )
