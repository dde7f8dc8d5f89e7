"""Explanations as one HTML page, which has no script and fetches nothing."""

import base64
from collections.abc import Sequence

from absa.explain import curves, shading
from absa.explain.cases import Case
from absa.explain.runs import Run, histories
from absa.io.pages import fill


def render(runs: Sequence[Run], cases: Sequence[Case], *, detection: bool) -> str:
    """With `detection`, its attention starts unfolded."""
    drawn = histories(runs)
    image = base64.b64encode(curves.draw(drawn, "svg")).decode() if drawn else None
    return fill(
        "absa.explain", runs=runs, cases=cases, detection=detection, image=image, shading=shading
    )
