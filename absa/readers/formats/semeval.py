"""SemEval 2014, 2015 and 2016 XML, by sentence or by review. MAMS and OATS use it too.

    <sentence id="1" overlapping="false">
      <text>Lovely patio, terrible service.</text>
      <aspectTerms><aspectTerm term="patio" polarity="positive" from="7" to="12"/></aspectTerms>
      <aspectCategories><aspectCategory category="decor" polarity="positive"/></aspectCategories>
    </sentence>

- `<Opinion target category polarity from to>` gives a category and, unless its target is `NULL` or
  absent, a term. Offsets count characters of the unescaped text. OATS gives them as `target_from`.
- `overlapping` is optional, and is our addition.
- A `<Review>` whose opinions stand outside its sentences, as in SemEval-2016's subtask 2, is one
  text. If its sentences have opinions too, those are read and the review's are counted.
- Opinions on an empty text are counted and skipped. A bad row is a sentence.
- Entity declarations are refused, never expanded, and so are those inside workbooks.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NoReturn
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from absa.errors import InputError
from absa.io.files import MAX_RECORD
from absa.readers.opinions import without_opinion_words
from absa.readers.records import MAX_TEXT, Aspect, Sentence
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.terms import span_at
from absa.readers.values import category_of, flag_of, label_of, number_of

# Not just any tag: a review may begin with <b>.
_START = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|html|(\w+:)?(sentence|review)s?\b)", re.IGNORECASE)
_INSIDE = re.compile(r"<(\w+:)?sentence\b[^<]*<(\w+:)?text\b", re.IGNORECASE)
_OPINIONS = ("aspectterm", "aspectcategory", "opinion")
_LINE = "#line"  # an attribute that we add; no XML name can clash with it
_MAX_DEPTH = 100


def _test(source: Source) -> Match:
    if _START.match(source.head):
        return Match.CERTAIN
    return Match.TRACE if _INSIDE.search(source.head) else Match.NONE


@Format("xml", "SemEval XML", _test, (".xml",)).register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(enumerate(_sentences(source), 1), lambda row: _sentence(*row, source))


def _sentences(source: Source) -> Iterator[Element]:
    """Each <sentence>, or one for a whole <Review> whose opinions are on the review alone."""
    held: list[Element] = []  # sentences without opinions, which may yet become one text
    own: list[Element] = []  # what the review has outside its sentences
    size, found, by_sentence, by_review = 0, False, False, False
    for element in chain(_elements(source), [Element("#end")]):
        if element.tag in ("text", "opinions", *_OPINIONS):
            own.append(element)
        elif element.tag == "sentence":
            held.append(element)
            found, size = True, size + len(_text(element)) + 1
            by_sentence |= size > MAX_TEXT or any(e.tag in _OPINIONS for e in element.iter())
        ends = element.tag in ("review", "#end")
        if element.tag == "review" and not by_sentence and (held or own):
            by_review |= not held or any(e.tag != "text" for e in own)
            if by_review:
                found, held, own = True, [_review(element, held, own)], []
        if by_sentence or ends:
            yield from held
            held = []
        if ends:
            for line in (int(e.attrib[_LINE]) for e in own if e.tag in _OPINIONS):
                source.note("opinions outside any <sentence>, skipped", line=line)
            own, size, by_sentence, by_review = [], 0, False, by_review and not by_sentence
    if not found:
        raise InputError(f"{source.name} has no <sentence> elements")


def _review(review: Element, sentences: list[Element], own: list[Element]) -> Element:
    whole = Element("sentence", review.attrib, id=review.get("rid") or review.get("id", ""))
    texts = [text for part in sentences or own for text in part.iter("text")]
    SubElement(whole, "text").text = " ".join(filter(None, (_text(e).strip() for e in texts)))
    whole.extend([element for element in own if element.tag in _OPINIONS])
    return whole


def _text(element: Element) -> str:
    return "".join(element.itertext())


def _sentence(number: int, element: Element, source: Source) -> Sentence:
    source.line = line = int(element.attrib[_LINE])
    texts = list(map(_text, element.iter("text")))
    if len(texts) != 1:
        raise InputError(f"a <sentence> needs one <text>, and this has {len(texts)}")
    opinions = [child for child in element.iter() if child.tag in _OPINIONS]
    if opinions and not texts[0].strip():
        source.note("opinions on an empty text, skipped", len(opinions))
        opinions = []
    aspects = [_aspect(opinion, texts[0], source) for opinion in opinions]
    source.line = line
    if worded := sum("opinion_phrase" in opinion.attrib for opinion in opinions):
        aspects = without_opinion_words(aspects, worded, source)
    flag = flag_of(element.get("overlapping") or element.get("overlap", ""))
    id = element.get("id") or element.get("sid") or str(number)
    return Sentence(texts[0], aspects, id=id, overlapping=flag)


def _aspect(opinion: Element, text: str, source: Source) -> Aspect:
    source.line = int(opinion.attrib[_LINE])
    term, span = opinion.get("term") or opinion.get("target"), None
    if term and not (opinion.tag == "opinion" and term == "NULL"):
        prefix = "target_" if "target_from" in opinion.attrib else ""
        start, end = (number_of(opinion.get(prefix + name, ""), name) for name in ("from", "to"))
        # OATS gives the last character, or the one after it, so there the start alone counts.
        span = span_at(text, term, start, None if prefix else end, source)
    category, label = opinion.get("category", ""), opinion.get("polarity", "")
    return Aspect(category=category_of(category), span=span, label=label_of(label))


def _elements(source: Source) -> Iterator[Element]:
    """Each element as it closes, a <sentence> or <text> whole, with plain lower-case names.

    ElementTree's own parsers give no line numbers, and expand entities.
    """
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parents: list[Element] = []
    closed: list[Element] = []
    skipped = pending = 0

    def refuse(problem: str) -> NoReturn:
        raise source.error(problem, parser.CurrentLineNumber + skipped)

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(parents) == _MAX_DEPTH:
            refuse(f"elements are nested over {_MAX_DEPTH} deep")
        attributes = {_local(key): value.strip() for key, value in attributes.items()}
        attributes[_LINE] = str(parser.CurrentLineNumber + skipped)
        parents.append(builder.start(_local(name), attributes))

    def end(_: str) -> None:
        element = builder.end(parents.pop().tag)
        if not any(parent.tag in ("sentence", "text") for parent in parents):
            closed.append(element)
            if parents:
                parents[-1].remove(element)

    def entity(name: str, *_: object) -> None:
        refuse(f"XML entities are not expanded; write out &{name};")

    def attribute(element: str, name: str, kind: str, default: str | None, required: int) -> None:
        if default:  # it is copied into every element, which multiplies it as an entity would
            refuse(f"XML attribute defaults are not expanded; write out {name}")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.AttlistDeclHandler = builder.data, attribute
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    begun = False
    for piece in chain(filter(None, source.pieces), [""]):
        body = piece if begun else piece.lstrip()  # editors leave blanks before the declaration
        skipped += piece.count("\n", 0, len(piece) - len(body))
        begun = bool(body)
        try:
            parser.Parse(body, not piece)
        except expat.ExpatError as error:
            refuse(f"malformed XML ({expat.ErrorString(error.code)})")
        except UnicodeEncodeError:
            refuse("malformed XML (half of a surrogate pair)")
        pending = 0 if closed else pending + len(body)
        if pending > MAX_RECORD:
            refuse(f"an XML element is over the limit of {MAX_RECORD:,} characters")
        yield from closed
        closed.clear()


@lru_cache(256)
def _local(name: str) -> str:
    return name.rpartition(":")[2].lower()
