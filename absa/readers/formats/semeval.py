"""SemEval 2014, 2015 and 2016 XML, which MAMS also uses."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from absa.errors import InputError
from absa.io.files import MAX_RECORD
from absa.readers.records import Aspect, Sentence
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
    found = False
    for element in _elements(source):
        if element.tag == "sentence":
            found = True
            yield element
        elif element.tag in _OPINIONS:  # SemEval 2016 also has opinions on whole reviews
            source.note("opinions outside any <sentence>, skipped", line=int(element.attrib[_LINE]))
    if not found:
        raise InputError(f"{source.name} has no <sentence> elements")


def _sentence(number: int, element: Element, source: Source) -> Sentence:
    source.line = line = int(element.attrib[_LINE])
    texts = ["".join(text.itertext()) for text in element.iter("text")]
    if len(texts) != 1:
        raise InputError(f"a <sentence> needs one <text>, and this has {len(texts)}")
    aspects = [_aspect(e, texts[0], source) for e in element.iter() if e.tag in _OPINIONS]
    source.line = line
    flag = flag_of(element.get("overlapping") or element.get("overlap", ""))
    return Sentence(texts[0], aspects, id=element.get("id") or str(number), overlapping=flag)


def _aspect(opinion: Element, text: str, source: Source) -> Aspect:
    source.line = int(opinion.attrib[_LINE])
    term, span = opinion.get("term") or opinion.get("target"), None
    if term and not (opinion.tag == "opinion" and term == "NULL"):
        start, end = (number_of(opinion.get(name, ""), name) for name in ("from", "to"))
        span = span_at(text, term, start, end, source)
    category, label = opinion.get("category", ""), opinion.get("polarity", "")
    return Aspect(category=category_of(category), span=span, label=label_of(label))


def _elements(source: Source) -> Iterator[Element]:
    """Each element as it closes, and a <sentence> whole. Names are in lower case, unprefixed.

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
        if not any(parent.tag == "sentence" for parent in parents):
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
