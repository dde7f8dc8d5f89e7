"""Cutting a sentence where its opinion may turn, since a clause gets only one sentiment."""

import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from absa.data.lexicon import SIGNS, marks, says_nothing
from absa.data.scores import Score, scored
from absa.data.tokens import tokenize, words

LONGEST = 300  # characters in a clause, which any encoder reads whole
NOTHING = ""  # the clause of an answer such as "n/a", which has no opinion

_CONTRASTS = (
    "but|however|although|though|whereas|yet|except|and the|"
    "aber|jedoch|obwohl|mais|cependant|par contre|pero|aunque|sin embargo|ma|però|"
    "maar|mas|porém|ale|но|однако|ama|ancak"
)
_BREAK = re.compile(
    rf"(?<=[;；])|(?<=\s)(?=(?:{_CONTRASTS})\b)|(?<=[，、])(?=但|不过|可是)|(?<=が、)"
)
_CONCEDED = re.compile(  # it reaches to the first comma
    r"\W*(?:although|(?:even )?though|while|whilst|whereas|despite|in spite of|(?:apart|aside) from"
    r"|other than|obwohl|während|trotz|bien que|même si|malgré|aunque|a pesar de|anche se|hoewel)"
    r"\s[^,]+,",
    re.IGNORECASE,
)
_PHRASES = re.compile(r"(?:[^\s,]+ ){1,3}[^\s,]+ ?,(?: [^\s,]+){2,5}")  # Lovely patio, rude staff
_JOINTS = [re.compile(own) for own in (r",|\s-+\s|--|[–—…]|\.{3}", r"\s(?=(?:and|while|with)\s)")]
_SAID = re.compile(r"\b(?:was|were|is|are)\b")
_RUN_ON = re.compile(r"(?<!\bthe)\s(?=(?:the )?\w+ (?:was|were|is|are)\s)")  # a second subject
# A list under such a heading. Its items are often bare nouns.
_HEADING = r"[ *#_]{0,9}(?:(?P<good>pros?|likes|positives)|cons?|dislikes|negatives)[ *_:\r]{0,9}"
LIST = re.compile(rf"^{_HEADING}\n(?P<items>(?:[ \t]*[-+*•·].+\n?)+)", re.IGNORECASE | re.MULTILINE)
_BULLETS = " \t-+*•·"
_BARGAIN = re.compile(  # an encoder takes any talk of a price's size for a complaint
    r"(^|(?:\b(?:is|was|are|were|at|for|and)|['’]s) )(?:(?:only|about|almost|less than) )?"
    r"(?:1/\d\d?|½|half|a (?:third|quarter|fraction))(?: of)?(?: the)? (?:price|cost)\b",
    re.IGNORECASE,
)
_GRUDGING = re.compile(r"\b(?:at (?:best|most)|only|just|barely)\b", re.IGNORECASE)


class Clause(NamedTuple):
    text: str
    side: int | None = None  # that of its written score, unless its words say otherwise


def clauses(sentence: str) -> list[Clause]:
    """An item of a list of pros or cons is a clause, which is told its heading's verdict.

    A written score has a clause of its own, in which a word takes its place.
    """
    if listed := LIST.fullmatch(sentence):
        verdict = "Great" if listed["good"] else "Disappointing"
        items = (item.lstrip(_BULLETS) for item in listed["items"].splitlines())
        found = [Clause(NOTHING if says_nothing(x) else f"{verdict}: {x}") for x in items]
    elif says_nothing(sentence):
        found = [Clause(NOTHING)]
    else:
        sentence = _BARGAIN.sub(r"\1a great price", sentence.replace(" anything but ", " not "))
        found = [clause for each in scored(sentence) for clause in _worded(sentence, *each)]
        found = found or [*map(Clause, _joined(sentence))]
    short = [Clause(part.strip(), side) for text, side in found for part in _wrapped(text)]
    return short or [Clause(NOTHING)]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, LONGEST) if len(text) > LONGEST else [text]


def _worded(sentence: str, start: int, end: int, score: Score) -> Iterator[Clause]:
    before, after = sentence[start : score.start], sentence[score.end : end]
    for text in _joined(f"{before.rstrip()} {score.word}{' ' * after[:1].isalnum()}{after}"):
        signs = {SIGNS[mark] for _, mark in marks(words(text))}
        agrees = signs <= {score.side} and (score.side or not _GRUDGING.search(text))
        yield Clause(text, score.side if score.word in text and agrees else None)


def _joined(sentence: str) -> list[str]:
    found = [""]
    for piece in _pieces(sentence):
        if _stands_alone(found[-1]) and _stands_alone(piece):
            found.append("")
        found[-1] += piece
    return found


def _pieces(sentence: str) -> Iterator[str]:
    cuts = {0, *(found.start() for found in _BREAK.finditer(sentence)), len(sentence)}
    if _PHRASES.fullmatch(sentence) or _CONCEDED.match(sentence):
        cuts.add(sentence.index(",") + 1)
    for start, end in pairwise(sorted(cuts)):
        piece = sentence[start:end]
        yield from (piece[a:b] for a, b in pairwise([0, *_turns(piece), len(piece)]))


def _turns(text: str) -> Iterator[int]:
    """The last comma or dash, or else "and" or a new subject, between praise and a complaint."""
    tokens = tokenize(text)
    for (one, mark), (other, next_mark) in pairwise(marks([token.word for token in tokens])):
        between = tokens[one].end, tokens[other].start
        run_on = [_RUN_ON] if _SAID.search(text, max(between[0] - 30, 0), between[0]) else []
        joints = (list(own.finditer(text, *between)) for own in (*_JOINTS, *run_on))
        if mark != next_mark and (found := next(filter(None, joints), None)):
            yield found[-1].end()


def _stands_alone(piece: str) -> bool:
    found = re.findall(r"\w+", piece)
    return len(found) > 1 or (not piece.isascii() and len("".join(found)) > 3 and " " not in piece)
