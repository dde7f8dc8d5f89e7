"""SemEval 2014, 2015 and 2016 XML, which MAMS also uses."""

from collections.abc import Iterable, Iterator

from absa.errors import InputError
from absa.io.files import Place
from absa.readers.markup import Element, elements
from absa.readers.records import Aspect, Sentence
from absa.readers.spans import span_at
from absa.readers.values import category_of, flag_of, label_of, number_of

_OPINIONS = ("aspectterm", "aspectcategory", "opinion")


def read_semeval(pieces: Iterable[str], place: Place) -> Iterator[Sentence]:
    place.layout = "SemEval XML"
    count = 0
    for element in elements(pieces, place, "sentence", *_OPINIONS):
        place.line = element.line
        if element.name != "sentence":  # SemEval 2016 also has opinions on whole reviews
            place.note("opinions outside any <sentence>, skipped")
            continue
        count += 1
        try:
            sentence = _sentence(element, str(count), place)
        except InputError as error:
            raise place.error(error) from None
        yield sentence
    if not count:
        raise InputError(f"{place.name} has no <sentence> elements")


def _sentence(element: Element, number: str, place: Place) -> Sentence:
    texts = [text.text for text in element.find("text")]
    if len(texts) != 1:
        raise InputError(f"a <sentence> needs one <text>, and this has {len(texts)}")
    aspects = [_aspect(opinion, texts[0], place) for opinion in element.find(*_OPINIONS)]
    place.line = element.line
    flag = flag_of(element.get("overlapping") or element.get("overlap") or "")
    return Sentence(texts[0], aspects, id=element.get("id") or number, overlapping=flag)


def _aspect(opinion: Element, text: str, place: Place) -> Aspect:
    place.line = opinion.line
    term, span = opinion.get("term") or opinion.get("target"), None
    if term and not (opinion.name == "opinion" and term == "NULL"):
        start, end = (number_of(opinion.get(name) or "", name) for name in ("from", "to"))
        span = span_at(text, term, start, end, place)
    category, label = opinion.get("category") or "", opinion.get("polarity") or ""
    return Aspect(category=category_of(category), span=span, label=label_of(label))
