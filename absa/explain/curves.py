"""Loss, accuracy and penalties by epoch: CAN's Figure 5."""

import io
import warnings
from itertools import groupby
from typing import Any, NamedTuple

_PANELS = {  # each title, and the keys that lead to its value in an epoch's record
    "Training loss": ("loss",),
    "Dev accuracy": ("dev", "accuracy"),
    "Training penalty": ("penalty",),
    "Rs on dev (lower is sparser)": ("dev", "attention", "rs"),
    "Ro on dev (lower is more orthogonal)": ("dev", "attention", "ro"),
}


class Curves(NamedTuple):
    """Epochs count on through a run's stages."""

    stages: list[list[int]]
    kept: int
    panels: dict[str, dict[int, float]]


def from_metrics(metrics: dict[str, Any]) -> Curves:
    history = list(enumerate(metrics["history"], 1))
    grouped = groupby(history, lambda each: each[1]["stage"])
    stages = [[number for number, _ in epochs] for _, epochs in grouped]
    panels = {}
    for title, keys in _PANELS.items():
        values = dict(history)
        for key in keys:
            values = {n: own[key] for n, own in values.items() if own.get(key) is not None}
        if values:
            panels[title] = {number: float(value) for number, value in values.items()}
    return Curves(stages, stages[-1][metrics["best_epoch"] - 1], panels)


def draw(runs: dict[str, Curves], format: str) -> bytes:
    """An image with a panel for each quantity, and a line for each run."""
    from matplotlib import rc_context  # it takes a third of a second
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    titles = [title for title in _PANELS if any(title in run.panels for run in runs.values())]
    columns = 2 if len(titles) in (2, 4) else 3
    rows = -(-len(titles) // columns)
    image = io.BytesIO()
    with rc_context({"font.size": 9, "text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a folder's name in a script the font lacks
        figure = Figure(figsize=(10, 0.4 + 2.6 * rows), layout="constrained")
        for place, title in enumerate(titles, 1):
            axes = figure.add_subplot(rows, columns, place, title=title, xlabel="epoch")
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
            axes.locator_params(axis="x", integer=True)
            for number, run in enumerate(runs.values()):
                _plot(axes, run, run.panels.get(title, {}), f"C{number}")
        keys = {name: Line2D([], [], color=f"C{number}") for number, name in enumerate(runs)}
        keys["the epoch that was kept"] = Line2D([], [], color="grey", marker="o", linestyle="")
        if any(len(run.stages) > 1 for run in runs.values()):
            keys["before PSS's last stage"] = Line2D([], [], color="grey", linestyle=":")
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=4, frameon=False)
        figure.savefig(image, format=format, dpi=130)
    return image.getvalue()


def _plot(axes: Any, run: Curves, values: dict[int, float], colour: str) -> None:
    for stage in run.stages:
        epochs = [epoch for epoch in stage if epoch in values]
        style = "-" if stage is run.stages[-1] else ":"
        axes.plot(epochs, [values[e] for e in epochs], style, marker=".", ms=3, color=colour)
    if run.kept in values:
        axes.plot(run.kept, values[run.kept], "o", color=colour)
