"""Streaming XML, one record at a time, without expanding entities."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from xml.parsers import expat

from absa.io.files import MAX_RECORD, Place

_MAX_DEPTH = 100


@dataclass(slots=True)
class Element:
    """An XML element that knows its line. Names are lower-cased and lose their namespace."""

    name: str
    attributes: dict[str, str]
    line: int
    content: list["Element | str"]

    def find(self, *names: str) -> Iterator["Element"]:
        for child in self.content:
            if isinstance(child, Element):
                if child.name in names:
                    yield child
                else:
                    yield from child.find(*names)

    def get(self, name: str) -> str | None:
        return self.attributes.get(name, "").strip() or None

    @property
    def text(self) -> str:
        return "".join([part if isinstance(part, str) else part.text for part in self.content])


def elements(pieces: Iterable[str], place: Place, *names: str) -> Iterator[Element]:
    """Each outermost element with one of these names, whole. Nothing else is kept."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    stack: list[Element] = []  # the record being read, and its open descendants
    finished: list[Element] = []
    depth = skipped = pending = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        line, name = parser.CurrentLineNumber + skipped, _local(name)
        if depth > _MAX_DEPTH:
            raise place.error(f"elements are nested over {_MAX_DEPTH} deep", line)
        if stack or name in names:
            attributes = attributes and {_local(key): value for key, value in attributes.items()}
            element = Element(name, attributes, line, [])
            if stack:
                stack[-1].content.append(element)
            stack.append(element)

    def end(_: str) -> None:
        nonlocal depth, pending
        depth -= 1
        if stack:
            element = stack.pop()
            if not stack:
                finished.append(element)
        if not stack:
            pending = 0

    def characters(data: str) -> None:
        if stack:
            stack[-1].content.append(data)

    def refuse(problem: str) -> None:
        raise place.error(problem, parser.CurrentLineNumber + skipped)

    def entity(name: str, *_: object) -> None:
        refuse(f"XML entities are not expanded; write out &{name};")

    def attribute(element: str, name: str, kind: str, default: str | None, required: int) -> None:
        if default:  # copied into every element, which multiplies it as an entity would
            refuse(f"XML attribute defaults are not expanded; write out {name}")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = characters
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    parser.AttlistDeclHandler = attribute
    begun = False
    for piece in chain(filter(None, pieces), [""]):
        final = not piece
        if not begun:  # XML allows nothing before its declaration, but editors leave blanks
            body = piece.lstrip()
            skipped += piece.count("\n", 0, len(piece) - len(body))
            piece, begun = body, bool(body)
        pending += len(piece)
        try:
            parser.Parse(piece, final)
        except expat.ExpatError as error:
            problem = f"malformed XML ({expat.ErrorString(error.code)})"
            raise place.error(problem, error.lineno + skipped) from None
        except UnicodeEncodeError:
            refuse("malformed XML (half of a surrogate pair)")
        if pending > MAX_RECORD:
            refuse(f"an XML element is over the limit of {MAX_RECORD:,} characters")
        yield from finished
        finished.clear()


@lru_cache(256)
def _local(name: str) -> str:
    return name.rpartition(":")[2].lower()
