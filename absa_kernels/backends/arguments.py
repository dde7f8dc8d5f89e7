"""Passes arguments to C++ by name.

A kernel takes one struct, which is declared once, with `ABSA_STRUCT` (see csrc/arguments.h). The
library holds the text of that declaration. `packer` matches its fields with Python's arguments
when the library is loaded, and writes a function that has nothing left to look up.
"""

import ctypes
import functools
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_type_hints

from torch import Tensor

Gradients = dict[str, Tensor]  # by the name of their input; an absent one is passed as null

_NUMBERS = {"int64_t": ctypes.c_int64, "int32_t": ctypes.c_int32, "double": ctypes.c_double}
_INTEGERS = ctypes.c_int64, ctypes.c_int32
_ADDRESS = "(0 if (t := {}) is None else t.data_ptr())"

# For each Python annotation, the C types that it can fill and the expression for its value.
_CONVERSIONS: dict[Any, tuple[tuple[Any, ...], str]] = {
    Tensor: ((ctypes.c_void_p,), "{}.data_ptr()"),
    Tensor | None: ((ctypes.c_void_p,), _ADDRESS),
    int: (_INTEGERS, "{}"),
    bool: (_INTEGERS, "{}"),
    int | None: (_INTEGERS, "(-1 if (n := {}) is None else n)"),
    float: ((ctypes.c_double,), "{}"),
}


@functools.cache
def declared(library: ctypes.CDLL, name: str) -> Any:
    """The ctypes type of `name`. A pair `x[2]` becomes the fields `x` and `x_reverse`."""
    if name in _NUMBERS:
        return _NUMBERS[name]
    read = getattr(library, f"absa_declaration_{name}", None)
    if read is None:
        raise TypeError(f"{name} is not declared with ABSA_STRUCT or ABSA_ENUM")
    read.restype = ctypes.c_char_p
    base, _, body = read().decode().strip(": ").partition("{")
    if not body:  # an enum, whose text is its integer type
        return declared(library, base)

    body = body[:-1]
    while "{" in body:  # the bodies of methods and nested enums
        body = re.sub(r"\{[^{}]*\}", ";", body)
    fields = list(declared(library, base.strip())._fields_) if base else []
    for member in body.split(";"):
        if match := re.fullmatch(r"\s*(?!enum |static |using )(?:const )?(\w+)([^(]+)", member):
            for declarator in match[2].split(","):
                kind = ctypes.c_void_p if "*" in declarator else declared(library, match[1])
                field = declarator.strip("* ").removesuffix("[2]")
                if not field.isidentifier():
                    raise TypeError(f"{name} has a field that Python cannot pass: {member.strip()}")
                suffixes = ("", "_reverse") if "[2]" in declarator else ("",)
                fields += [(field + suffix, kind) for suffix in suffixes]
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def packer(
    library: ctypes.CDLL,
    name: str,
    parameters: Mapping[str, Any],
    unused: str = "",
    renamed: Mapping[str, str] = {},
) -> Callable[..., bytes]:
    """A function of `parameters` that returns the bytes of the struct `name`.

    A field takes the value that has its name. A nested field such as `layout.tokens.rows` also
    answers to `tokens.rows` and to `rows`. No value may fill two fields. The caller keeps each
    tensor alive for as long as the bytes are in use.

    Args:
        library: holds the declaration.
        name: of the struct.
        parameters: the annotation of each. A NamedTuple gives its members, by their own names.
            `Gradients` gives `d_NAME` for each tensor NAME that another parameter gives.
        unused: the values that the struct is known to leave out, separated by spaces.
        renamed: the name of a field's value, where the two differ.

    Raises:
        TypeError: a field has no value, a value has no field, or their types disagree.
    """
    values: dict[str, tuple[str, Any]] = {}
    for parameter, hint in parameters.items():
        if hint != Gradients:
            values |= _values(parameter, hint, "" if hasattr(hint, "_fields") else parameter)
    optional = set(unused.split())
    for parameter in (p for p, hint in parameters.items() if hint == Gradients):
        for input in [v for v in values if f"d_{v}" not in values]:
            values[f"d_{input}"] = f"{parameter}.get({input!r})", Tensor | None
            optional.add(f"d_{input}")

    layout, expressions, end = "=", [], 0
    for path, kind, offset in _fields(declared(library, name)):
        suffixes = [path.split(".", depth)[-1] for depth in range(path.count(".") + 1)]
        value = next((v for s in suffixes if (v := renamed.get(s, s)) in values), None)
        if value is None:
            raise TypeError(f"Python gives no value for {name}.{path}")
        expression, hint = values.pop(value)
        kinds, template = _CONVERSIONS.get(hint, ((), ""))
        if kind not in kinds:
            raise TypeError(f"{name}.{path} is a {kind.__name__}, but Python gives {hint}")
        expressions.append(template.format(expression))
        code = {ctypes.c_void_p: "Q", ctypes.c_int64: "q"}.get(kind, kind._type_)
        layout, end = f"{layout}{offset - end}x{code}", offset + ctypes.sizeof(kind)
    if spare := [value for value in values if value not in optional]:
        raise TypeError(f"{name} has no field for Python's {', '.join(spare)}")

    pack = struct.Struct(f"{layout}{ctypes.sizeof(declared(library, name)) - end}x").pack
    return eval(f"lambda {', '.join(parameters)}: pack({', '.join(expressions)})", {"pack": pack})


def pointers(library: ctypes.CDLL, name: str, packed: bytes) -> dict[int, int]:
    """Those in the bytes of a struct that are not null, by their offsets."""
    found = {at: struct.unpack_from("Q", packed, at)[0] for at in _pointer_offsets(library, name)}
    return {at: address for at, address in found.items() if address}


@functools.cache
def _pointer_offsets(library: ctypes.CDLL, name: str) -> list[int]:
    return [at for _, kind, at in _fields(declared(library, name)) if kind is ctypes.c_void_p]


def _values(expression: str, hint: Any, name: str) -> dict[str, tuple[str, Any]]:
    """The expression and the annotation of each value in an argument, by the value's name."""
    if not hasattr(hint, "_fields"):
        return {name: (expression, hint)}
    values: dict[str, tuple[str, Any]] = {}
    for member, inner in get_type_hints(hint).items():
        values |= _values(f"{expression}.{member}", inner, f"{name}.{member}".lstrip("."))
    return values


def _fields(kind: Any, path: str = "", offset: int = 0) -> Iterator[tuple[str, Any, int]]:
    """The path, type and offset of each number and pointer in a struct."""
    if not hasattr(kind, "_fields_"):
        yield path[1:], kind, offset
        return
    for field, inner in kind._fields_:
        yield from _fields(inner, f"{path}.{field}", offset + getattr(kind, field).offset)
