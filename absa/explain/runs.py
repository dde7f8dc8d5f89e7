"""Saved models with what their folders tell of their training, and the page that shows them."""

import base64
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from absa.explain import cases
from absa.explain.curves import Curves, draw, from_metrics
from absa.explain.mined import Mined, summarise
from absa.inference import saving
from absa.inference.classifier import Classifier
from absa.io.escaping import fill, visible


class Run(NamedTuple):
    name: str
    classifier: Classifier
    curves: Curves | None = None
    mined: Mined | None = None

    @property
    def kind(self) -> str:
        pss = self.classifier.settings.get("pss")
        return self.classifier.architecture.name + (f" + {pss}" if pss else "")


def open_run(path: Path, classifier: Classifier, texts: Collection[str], limit: int) -> Run:
    """Of the mined examples it keeps `limit`, beginning with any that have one of these `texts`."""
    run = Run(visible(path), classifier)
    if (metrics := saving.load_metrics(path)) is None:
        return run
    with saving.interpreting(path / saving.METRICS):
        run = run._replace(curves=from_metrics(metrics))
        pss = metrics.get("pss") or {}
        if "active" not in pss:
            return run
        count = pss["active"] + pss["misleading"]
    words = saving.load_mined(path, count)
    with saving.interpreting(path / saving.MINED):
        return run._replace(mined=summarise(words, texts, limit))


def histories(runs: Sequence[Run]) -> dict[str, Curves]:
    return {run.name: run.curves for run in runs if run.curves}


def page(runs: Sequence[Run], shown: Sequence[cases.Case], *, detection: bool) -> str:
    """One HTML page, which has no script and fetches nothing.

    With `detection`, its attention starts unfolded.
    """
    drawn = histories(runs)
    image = base64.b64encode(draw(drawn, "svg")).decode() if drawn else None
    return fill(
        "absa.explain", runs=runs, cases=shown, detection=detection, image=image, shading=cases
    )
