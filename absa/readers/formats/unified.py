"""A text, `####`, and its words tagged as `word=O` or `word=T-POS`: E2E-TBSA and the first ASTE."""

import re
from collections.abc import Iterator
from itertools import groupby

from absa.errors import InputError
from absa.readers.opinions import without_opinion_words
from absa.readers.records import Aspect, Sentence, quoted
from absa.readers.registry import Format, most_lines
from absa.readers.source import Source
from absa.readers.terms import span_of_words, word_spans
from absa.readers.values import label_of

_TAG = r"O|T+-(?:POS|NEG|NEU)"  # ASTE's second term has TT, its third TTT
_WORD = re.compile(rf"(.+)=({_TAG})")


@Format("unified", "text with word=tag after ####", most_lines(rf"####\S+=({_TAG})\b")).register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(source.lines(), lambda line: _sentence(line, source))


def _sentence(line: str, source: Source) -> Sentence:
    _, tagged, *opinion_words = line.split("####") if "####" in line else ("", line)
    matches = list(filter(None, map(_WORD.fullmatch, tagged.split())))
    if not matches or len(matches) < len(tagged.split()):
        raise InputError(f"expected words such as soup=T-POS after ####, found {quoted(tagged)}")
    text = " ".join(match[1] for match in matches)
    words, aspects = word_spans(text), []
    for tag, run in groupby(range(len(matches)), key=lambda i: matches[i][2]):
        if tag != "O":
            indices = list(run)
            span = span_of_words(words, indices[0], indices[-1] + 1)
            aspects.append(Aspect(span=span, label=label_of(tag[-3:])))
    worded = len(aspects) if opinion_words else 0
    return Sentence(text, without_opinion_words(aspects, worded, source), id=str(source.line))
