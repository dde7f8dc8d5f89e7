"""What annotations look like in any format, and what the records cannot keep of them."""

import re
from collections.abc import Iterable

from absa.io.files import Place
from absa.readers.records import Aspect

POLARITIES = {"positive", "negative", "neutral", "conflict", "mixed", "neut", "good", "bad"}
CHECKED_ROWS = 1_000  # at the start of a file, for annotations that went unread

_POLARITY = r"(?:(?i:positive|negative|neutral)|POS|NEG|NEU|pos|neg|neu)\b"
_ANNOTATION = re.compile(
    rf"""
      \#\#\#\#\s?(?:\[|\S{{1,40}}=) | \$T\$ | \$LABEL\$ | !sent! | \[(?:[BE]-)?ASP\] | __label__
    | \b[BIEST]-(?:ASP|{_POLARITY}) | ^\S+[ \t](?:O|[BI]-\w+)(?:[ \t]\S+)?$  # token tags
    | [A-Z]{{2}}\#[A-Z]{{2}} | \[[-+][123]\] | \w\w/[pn]\s | polarity=
    | [\t|#'"(\[{{<]\ ?{_POLARITY}\ ?[\t|#'")\]}}>]  # in a cell, or in brackets
    | [,:]\ ?{_POLARITY}[)\]}}] | [\t|#;,=/]\ ?{_POLARITY}$ | ^{_POLARITY}[\t|;] | \t-?[0-2]$
    """,
    re.VERBOSE,
)


def looks_annotated(text: str) -> bool:
    """Whether the text shows the marks of some annotation scheme, known to us or not."""
    return _ANNOTATION.search(text.strip()) is not None


def without_opinion_words(
    aspects: Iterable[Aspect | None], count: int, place: Place
) -> list[Aspect]:
    """The distinct aspects of a sentence, of which `count` came with opinion words.

    These formats repeat an aspect for each opinion word, which would weigh it several times.
    """
    given = list(filter(None, aspects))
    distinct = list(dict.fromkeys(given))
    if count:
        place.note("opinions whose opinion words are left out", count)
    if len(distinct) < len(given):
        place.note("repeats of an aspect with the same label, left out", len(given) - len(distinct))
    return distinct
