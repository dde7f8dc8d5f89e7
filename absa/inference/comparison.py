"""Comparing two saved runs by their test predictions."""

from pathlib import Path
from typing import Any

from absa.errors import InputError
from absa.evaluation.significance import SAMPLES, bootstrap
from absa.inference.saving import PREDICTIONS, load_predictions
from absa.io.files import PathLike
from absa.settings import COUNT, NATURAL


def compare(a: PathLike, b: PathLike, *, samples: int = SAMPLES, seed: int = 0) -> dict[str, Any]:
    """Tests whether run `b` beats run `a`, by a paired bootstrap on their test predictions.

    Whole sentences are resampled, since the aspects of one sentence are not independent.

    Args:
        a: The baseline's saved folder.
        b: The folder of the run that may be better.
        samples: How many times to resample the test set.
        seed: The seed of the resampling.

    Returns:
        The numbers of `aspects`, `sentences` and `samples`. Under `accuracy` and `macro_f1` are the
        scores `a` and `b`, their `difference` (b - a), its 95% `interval` and one-sided `p_value`.

    Raises:
        InputError: A folder has no test predictions, or the two were scored on different aspects.

    Example:
        >>> absa.train("mn", reviews, test=reviews, epochs=1).save_pretrained("run")
        >>> absa.compare("run", "run", samples=10)["accuracy"]["difference"]
        0.0
    """
    COUNT.check("samples", samples)
    NATURAL.check("seed", seed)
    (asked, first), (others, second) = _answers(Path(a)), _answers(Path(b))
    if asked != others:
        raise InputError(
            f"{a} and {b} were not scored on the same aspects and gold labels "
            f"({len(asked)} and {len(others)} aspects)"
        )
    rows = zip(asked, first, second, strict=True)
    return bootstrap([(text, gold, *said) for (text, *_, gold), *said in rows], samples, seed)


def _answers(path: Path) -> tuple[list[tuple[str, ...]], list[str]]:
    """What was asked, ending with the gold label, and what was answered."""
    rows = load_predictions(path)
    if not rows:
        raise InputError(f"{path / PREDICTIONS} is empty")
    try:
        items = [tuple(str(row[key]) for key in ("text", "aspect", "span", "gold")) for row in rows]
        return items, [str(row["label"]) for row in rows]
    except KeyError as error:
        raise InputError(f"{path / PREDICTIONS} has a line without {error}") from None
