"""Scores that are written into a text, such as "Service: 2/10", "food one star" or "staff 👎".

Neither a pretrained encoder nor a few labels tell a low number from a high one. A date, a count and
a fraction look like a score, so the words on both sides of it must allow one.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from absa.data.cues import FAMILIES
from absa.data.lexicon import SIGNS, marks
from absa.data.tokens import words

_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_WORDS = "|".join(_NUMBERS)
_GLAD = "👍👌👏🙌💯😀😃😄😁😊🙂☺😍🥰🤩😋🤤❤💕💖"
_CROSS = "👎😡😠🤬😤🤮🤢💩😞😔😟🙁☹😣😖😫😩😒🙄😕😢💔"
_SCORE = re.compile(
    rf"""(?<![\w/$€£#])(?<!\d[.,:-])(?P<value>(?:[1-9]\d?|0|100)(?:[.,]\d)?|{_WORDS})
    (?: \ ?(?P<slash>/)\ ?(?P<scale>5|10|100)(?:\.0)?
      | (?:\ stars?)?\ (?:out\ of|outta|von|sur|su|sobre|van|(?P<of>of|de))
        \ (?P<named>5|10|100|five|ten)(?:\.0)?
      | (?=[ -]?(?:stars?|sterne?|étoiles?|estrellas?|stell[ae])\b)
    )(?P<stars>[ -]?(?:stars?|sterne?n?|étoiles?|estrellas?|stell[ae]))?(?![\w/%°"]|[.,:-]\d)
    | (?P<full>[★⭐][★⭐\ufe0f]{{0,19}})(?P<empty>☆{{0,9}})
    | (?P<face>[{_GLAD}{_CROSS}])(?:\ ?[{_GLAD}{_CROSS}\ufe0f🏻-🏿])*""",
    re.IGNORECASE | re.VERBOSE,
)
_HINT = re.compile(r"/|star(?!t)|stern|stell|estrella| (?:5|10|five|ten)")  # quicker to look for
# After these it is a date, a place in a series, a score that was not given, or an amount of harm.
_NOT_AFTER = re.compile(
    r"\b(?:on|since|until|till|from|to|by|of|for|before|after|between|dated?|due|am|le|el|"
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)?day|week|part|lesson|chapter|page|size|aged?s?|"
    r"arrived|bought|booked|came|delivered|ordered|purchased|received|shipped|stayed|visit(?:ed)?|"
    r"edit|updated?|completed|finished|got|ate|used|not|n.t(?: \w+){0,3}|than|"
    r"(?:went|been|ate|dined|was|were|stayed|came) t?here|"
    r"pain|difficulty|noise|spic[ey]|spiciness|heat)(?: level| was| is| only| a| the)*[ :(]*$",
    re.IGNORECASE,
)
# Before any other word it counts something, as in "9 out of 10 times".
_MAY_FOLLOW = re.compile(
    r"\s*(?:$|[^\w\s]|(?-i:[A-Z])|\w+:? ?\d|(?:points|for|overall|would|will|won|do|don|never|not|"
    r"and|but|though|because|as|at|from|on|in|if|i|is|it|this|rating|review|highly|very|"
    r"und|aber|für|et|mais|pour|y|pero|para)\b)",
    re.IGNORECASE,
)
_GIVEN = re.compile(  # after these, any word but one of a fraction or a count may follow
    r"\b(?:rat(?:e[ds]?|ing)|scor(?:e[ds]?|ing)|deserves?|gets|solid|"
    r"g[ai]ves? (?:it|them|th\w+ \w+))"
    r"(?: it| them| th\w+ \w+)?(?: an?)?:? $",
    re.IGNORECASE,
)
_PART = re.compile(r" (?:of|the|times|\w+[^s\W]s)\b", re.IGNORECASE)
_STAMP = re.compile(r"\s*\d+/\d+ ?[:–-]")  # a text's score, or else its date
_THINGS = {"experience", "place", "product"}.union(*(names for names, *_ in FAMILIES))
_THINGS -= {"price", "cost", "size", "speed"}  # "1/10 size" is a fraction
_RATED = re.compile(rf" (?:{'|'.join(_THINGS)}) ?(?:$|[^\w\s])", re.IGNORECASE)
_GRADED = re.compile(r"(?!1 |one )\w+[ -]star (?!for\b|rating|review)\w", re.I)  # a 2 star hotel
_WOULD = re.compile(r"(?:\b(?:would|could)|['’]d)\b[^,.;]*$", re.IGNORECASE)
_UNLESS = re.compile(r"\W*(?:if|but|except|had|were)\b(?! i (?:could|was able))", re.IGNORECASE)
_JOINT = re.compile(r"[,;|\n]|[.!] |\s(?=(?:and|but)\s)")
_LOW, _HIGH = 0.5, 0.7  # of the scale; between them a score is neutral


class Score(NamedTuple):
    start: int
    end: int
    part: float  # of its scale

    @property
    def side(self) -> int:
        """1 for praise, -1 for a complaint and 0 for neither."""
        return (self.part >= _HIGH) - (self.part <= _LOW)

    @property
    def word(self) -> str:
        """The same in English."""
        if self.side < 0:
            return "poor" if self.part > 0.3 else "terrible"
        return "excellent" if self.part > 0.8 else "good" if self.side else "average"


def scored(text: str) -> list[tuple[int, int, Score]]:
    """Each score, after the start and the end of the phrase that it judges. They tile the text."""
    may_have = not text.isascii() or _HINT.search(text.lower())
    if not (may_have and (found := list(_scores(text)))):
        return []
    leads = not any(map(str.isalpha, text[: found[0].start]))  # as in "9/10 food 2/10 service"

    def cut(one: Score, other: Score) -> int:
        joint = _JOINT.search(text, one.end, other.start)
        return joint.end() if joint else other.start if leads else one.end

    cuts = [0, *(cut(*pair) for pair in pairwise(found)), len(text)]
    return [(*span, score) for span, score in zip(pairwise(cuts), found, strict=True)]


def _scores(text: str) -> Iterator[Score]:
    for found in _SCORE.finditer(text):
        if found["face"]:
            yield Score(*found.span(), float(found["face"] in _GLAD))
        elif found["full"]:
            value = len(found["full"].replace("\ufe0f", ""))
            scale = value + len(found["empty"]) if found["empty"] else 5
            if found["empty"] or value > 1 or text.endswith(": ", 0, found.start()):  # or it adorns
                yield Score(*found.span(), min(value / scale, 1))
        elif _is_score(found, text):
            part = _number(found["value"]) / _number(found["scale"] or found["named"] or "5")
            score = Score(*found.span(), min(part, _LOW) if _is_withheld(found, text) else part)
            if part <= 1 and not _is_date(score, text):
                yield score


def _is_score(found: re.Match[str], text: str) -> bool:
    start, end = found.span()
    if (found["of"] and not found["stars"]) or _NOT_AFTER.search(text, max(start - 40, 0), start):
        return False
    if _GRADED.match(text, start):
        return False
    if _GIVEN.search(text, max(start - 40, 0), start) and not _PART.match(text, end):
        return True
    return bool(_MAY_FOLLOW.match(text, end) or (found["slash"] and _RATED.match(text, end)))


def _is_date(score: Score, text: str) -> bool:
    """As in "2/10: a lovely dinner", whose words all go against it."""
    if not (stamp := _STAMP.match(text)) or score.end > stamp.end():
        return False
    return {SIGNS[mark] for _, mark in marks(words(text))} == {-score.side}


def _is_withheld(found: re.Match[str], text: str) -> bool:
    """As in "It would be five stars if it were faster" or "Five stars?", which are complaints."""
    before, after = text[max(found.start() - 50, 0) : found.start()], text[found.end() :][:30]
    return bool(
        (_WOULD.search(before) and _UNLESS.match(after))
        or before.lower().endswith(("used to be ", "used to be a "))
        or after.lstrip().startswith("?")
    )


def _number(written: str) -> float:
    word = written.lower()
    return _NUMBERS.index(word) if word in _NUMBERS else float(word.replace(",", "."))
