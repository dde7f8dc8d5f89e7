"""The Python state that a step can reach: attributes, containers, globals and closures.

Only the names that its functions mention are followed, so that the rest of a program's objects cost
nothing.
"""

import collections
import functools
import operator
import sys
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from absa_kernels.backends import internals
from absa_kernels.ops.scan.guard import SCALARS, Guard, are_same
from absa_kernels.ops.scan.refusal import is_library

IMMUTABLE = (*SCALARS, range, slice, type(...), CodeType)
COLLECTIONS = (list, set, collections.deque)
_STATELESS = ("builtins", "functools", "numpy", "operator", "torch")  # their callables in C are
_ABSENT = object()


class _Item(NamedTuple):
    """Something that can change: `read` gives its values, and `undo` puts the first ones back."""

    name: str
    read: Collection[Any]
    first: list[Any]
    undo: Callable[[], object]
    keys: tuple[Collection[Any], list[Any]] | None = None  # of a dict: now, and at first


class _One(Collection[Any]):
    """A live view of one value."""

    def __init__(self, get: Callable[[], Any]) -> None:
        self.get = get

    def __iter__(self) -> Iterator[Any]:
        return iter((self.get(),))

    def __len__(self) -> int:
        return 1

    def __contains__(self, value: object) -> bool:
        return value is self.get()


class Inventory:
    """`refuse` is given a reason and a name for each object whose changes cannot be seen."""

    def __init__(self, refuse: Callable[[str, str], None]) -> None:
        self.refuse = refuse
        self.items: list[_Item] = []
        self.names = {"__call__", *internals.MODULE_TABLES}
        self.namespaces: list[Mapping[str, Any]] = []
        self.seen: dict[Any, Any] = {}  # by id, with the object, which keeps that id taken
        self.follows_all = False  # since some code computes the name of an attribute

    def guard(self) -> Guard:
        return Guard([item.read for item in self.items])

    def tensors(self) -> list[Tensor]:
        """As the guard will give them. The list only grows."""
        return [v for item in self.items for v in item.first if isinstance(v, Tensor)]

    def add_roots(self, *roots: Any) -> None:
        for root in roots:
            self._visit("the cell", root)
        self._follow(self.names)

    def add_names(self, names: set[str]) -> None:
        """Follows attributes of those names, on all objects that are known or will be."""
        new = names - self.names
        self.names |= new
        self._follow(new)

    def add_all_names(self) -> None:
        self.follows_all = True
        self._follow(())

    def restore(self) -> list[str]:
        """Undoes every change, and returns the names of what had changed."""
        changed = [item for item in self.items if not are_same([*item.read], item.first)]
        names = [*map(_changed_name, changed)]
        for item in changed:
            item.undo()
        return names

    def _follow(self, names: Collection[str], namespaces: Any = None) -> None:
        for namespace in list(namespaces or self.namespaces):
            is_module = "__spec__" in namespace
            followed = namespace.keys() & names
            if self.follows_all and not (is_module and _is_standard(namespace["__name__"])):
                followed |= {name for name, x in namespace.items() if _is_setting(name, x)}
            for name in sorted(followed):
                self.add_global(namespace, name) if is_module else self._visit(
                    name, namespace[name]
                )

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, IMMUTABLE) or id(value) in self.seen:
            return
        self.seen[id(value)] = value
        parts: Any = ()
        if isinstance(value, Tensor):
            self._add_attributes(name, value)
        elif isinstance(value, dict):
            self._add_dict(name, value)
            self.items.append(_Item(name, value.keys(), [*value], tuple))
            parts = value.values()
        elif isinstance(value, COLLECTIONS):
            first = parts = [*value]
            refill = value.update if isinstance(value, set) else value.extend
            self.items.append(_Item(name, value, first, lambda: (value.clear(), refill(first))))
        elif isinstance(value, tuple | frozenset):
            if any(isinstance(each, Tensor) for each in value):
                self.items.append(_Item(name, value, [*value], tuple))
            parts = value
        elif isinstance(value, ModuleType):
            if not is_library(value.__name__.partition(".")[0]):
                self._add_namespace(vars(value))
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, weakref.ref):
            parts = [value()]
        elif isinstance(value, operator.attrgetter | operator.methodcaller):
            self.add_all_names()
        elif isinstance(value, functools.partial):
            parts = value.func, value.args, value.keywords
        elif isinstance(value, property | staticmethod | classmethod):
            parts = [value.fget if isinstance(value, property) else value.__func__]
        elif hasattr(type(value), "__self__"):  # a method, or a function in C
            parts = value.__self__, getattr(value, "__func__", None)
        elif hasattr(type(value), "__array_interface__"):
            undo = functools.partial(operator.setitem, value, ..., value.copy())
            self.items.append(_Item(name, _One(value.tobytes), [value.tobytes()], undo))
        else:
            self._visit_object(name, value)
        for each in [*parts]:
            self._visit(name, each)
        if isinstance(value, (dict, *COLLECTIONS)) and getattr(value, "__dict__", None):
            self._visit_object(name, value)

    def _visit_object(self, name: str, value: Any) -> None:
        kind = type(value)
        if isinstance(value, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
            self.refuse(f"{name} is compiled by TorchScript", name)
        slots = [each for base in kind.__mro__ for each in vars(base).get("__slots__", ())]
        if _hides_its_state(value, slots):
            reason = f"it uses {name}, a {kind.__name__} whose changes cannot be seen"
            self.refuse(reason, name)
        for slot in slots:
            self._add_attribute(slot, value, slot)
        if hasattr(value, "__dict__"):
            self._add_attributes(name, value)
        self._add_attribute(name, value, "__class__")

    def _visit_class(self, kind: type) -> None:
        if _is_standard(kind.__module__):
            return
        own, first = vars(kind), dict(vars(kind))

        def undo() -> None:
            for key in own.keys() - first.keys():
                delattr(kind, key)
            for key in [key for key in first if own.get(key) is not first[key]]:
                setattr(kind, key, first[key])

        if kind is not nn.Module:
            self.items.append(_Item(kind.__name__, own.values(), [*own.values()], undo))
        if not is_library(kind.__module__.partition(".")[0]):
            self._add_namespace(own)
        for base in kind.__bases__:
            self._visit(base.__name__, base)

    def _visit_function(self, function: FunctionType) -> None:
        if is_library(str(function.__globals__.get("__name__")).partition(".")[0]):
            return
        closure = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, variable in closure:
            self._add_attribute(name, variable, "cell_contents")
        for part in "__code__", "__defaults__", "__kwdefaults__":  # as IPython's autoreload sets
            self._add_attribute(function.__name__, function, part)
        self._add_attributes(function.__name__, function)

    def _add_attributes(self, name: str, owner: Any) -> None:
        self._add_dict(name, vars(owner))
        self._add_namespace(vars(owner))

    def _add_namespace(self, namespace: Mapping[str, Any]) -> None:
        self.namespaces.append(namespace)
        self._follow(self.names, [namespace])

    def _add_dict(self, name: str, own: dict[Any, Any]) -> None:
        first = dict(own)

        def undo() -> None:
            own.clear()
            own.update(first)

        self.items.append(_Item(name, own.values(), [*own.values()], undo, (own, [*own])))

    def add_global(self, namespace: Any, name: str) -> None:
        if (id(namespace), name) in self.seen or name.startswith("__"):
            return
        self.seen[id(namespace), name] = namespace
        view = _One(functools.partial(namespace.get, name, _ABSENT))
        first = view.get()

        def undo() -> None:
            namespace.pop(name) if first is _ABSENT else namespace.update({name: first})

        self.items.append(_Item(name, view, [first], undo))
        if first is not _ABSENT:
            self._visit(name, first)

    def _add_attribute(self, name: str, owner: Any, attribute: str) -> None:
        def get() -> Any:
            try:
                return getattr(owner, attribute)
            except (AttributeError, ValueError):  # it has no value yet
                return _ABSENT

        def undo() -> None:
            delattr(owner, attribute) if first is _ABSENT else setattr(owner, attribute, first)

        self.items.append(_Item(name, _One(get), [first := get()], undo))
        if first is not _ABSENT:
            self._visit(name, first)


def _changed_name(item: _Item) -> str:
    """The key that changed, if the item is a dict with names for keys."""
    if item.keys is None:
        return item.name
    first = dict(zip(item.keys[1], item.first, strict=True))
    now = zip(item.keys[0], item.read, strict=True)
    key = next((key for key, value in now if first.get(key, _ABSENT) is not value), None)
    return key if isinstance(key, str) and key.isidentifier() else item.name


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in (*sys.stdlib_module_names, "numpy")


def _is_setting(name: str, value: Any) -> bool:
    return not (name.startswith(("__", "_abc_")) or isinstance(value, ModuleType | type))


def _hides_its_state(value: Any, slots: Collection[str]) -> bool:
    """Whether it can change while its attributes do not, as objects that are made in C can."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if hasattr(kind, "__next__"):
        return True
    if (
        is_library(package)
        or hasattr(kind, "__get__")
        or (callable(value) and package in _STATELESS)
    ):
        return False
    known = object, dict, *COLLECTIONS, collections.OrderedDict, SimpleNamespace
    makers = [vars(base).get("__new__") for base in kind.__mro__ if base not in known]
    in_c = any(isinstance(each, BuiltinFunctionType) for each in makers)
    return in_c or not (kind is object or hasattr(value, "__dict__") or slots)
