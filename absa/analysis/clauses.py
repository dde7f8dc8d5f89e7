"""Cutting a sentence where its opinion may turn, since a clause gets only one sentiment."""

import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise

from absa.data.lexicon import marks, says_nothing
from absa.data.scores import Score, scored
from absa.data.tokens import tokenize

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


def clauses(sentence: str) -> list[str]:
    """An item of a list of pros or cons is a clause, which is told its heading's verdict.

    A written score has a clause of its own, in which a word takes its place.
    """
    if listed := LIST.fullmatch(sentence):
        verdict = "Great" if listed["good"] else "Disappointing"
        items = (item.lstrip(_BULLETS) for item in listed["items"].splitlines())
        found = [NOTHING if says_nothing(item) else f"{verdict}: {item}" for item in items]
    elif says_nothing(sentence):
        found = [NOTHING]
    else:
        sentence = sentence.replace(" anything but ", " not ")
        worded = [_worded(sentence, *each) for each in scored(sentence)]
        found = [clause for phrase in worded or [sentence] for clause in _joined(phrase)]
    short = (textwrap.wrap(each, LONGEST) if len(each) > LONGEST else [each] for each in found)
    return [each.strip() for own in short for each in own] or [""]


def _worded(sentence: str, start: int, end: int, score: Score) -> str:
    before, after = sentence[start : score.start], sentence[score.end : end]
    return f"{before.rstrip()} {score.word}{' ' * after[:1].isalnum()}{after}"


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
    words = re.findall(r"\w+", piece)
    return len(words) > 1 or (not piece.isascii() and len("".join(words)) > 3 and " " not in piece)
