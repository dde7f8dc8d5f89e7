"""The Python state that a step reads: attributes, containers, globals and closures.

A trace holds for as long as all of that stays the same, but for the values in tensors. A step that
changes any of it has a side effect, which is undone and refused.

As the step runs, a profile hook sees each function that it enters. Only the names in those
functions are followed, so that the rest of a program's objects cost nothing.
"""

import collections
import contextlib
import dis
import enum
import functools
import gc
import itertools
import numbers
import operator
import re
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from absa_kernels.backends import internals
from absa_kernels.ops.scan.refusal import Line, Unfusable, is_library, name_of, package_of

_ABSENT = object()
_COLLECTOR = threading.Lock()  # held while the garbage collector is off
SCALARS = (type(None), numbers.Number, str, bytes, torch.dtype, torch.device, enum.Enum)
_IMMUTABLE = (*SCALARS, range, slice, type(...), Tensor)
_COLLECTIONS = (list, set, collections.deque)
_PURE_PACKAGES = {"builtins", "math", "_operator", "_functools", "itertools", "_abc", "numpy"}
_IMPURE_BUILTINS = {"print", "input", "open", "exec", "eval", "breakpoint", "globals"}
_DYNAMIC = {"getattr", "vars", "__dict__"}  # which can reach attributes that no code names
_NAMED_GETATTR = re.compile(r"getattr (LOAD\w+ |PUSH_NULL )+'name' (LOAD\w+ )?(PRE)?CALL")
_STATELESS = ("builtins", "functools", "numpy", "operator", "torch")  # their callables in C are
_OLD_HOOKS = " (as the hooks of weight_norm and prune do, but no parametrization)"
_ESCAPES = {  # of a tensor's values or its gradient, past the dispatcher
    *("tolist", "numpy", "__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__"),
    *("data_ptr", "untyped_storage", "storage", "__deepcopy__", "__set__", "apply_", "map_"),
    *("register_hook", "retain_grad", "requires_grad", "requires_grad_", "grad", "grad_fn"),
    *("backward", "detach_"),
}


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


class Guard:
    """Tests that the state is as a trace found it. It keeps no tensor alive."""

    def __init__(self, views: Sequence[Collection[Any]]) -> None:
        self.views, self.sizes = views, [*map(len, views)]
        values = [*itertools.chain(*views)]
        self.is_tensor = [isinstance(value, Tensor) for value in values]
        self.is_other = [not each for each in self.is_tensor]
        self.others = [*itertools.compress(values, self.is_other)]
        self.kinds = _kinds([*itertools.compress(values, self.is_tensor)])

    def tensors(self) -> list[Tensor] | None:
        """Those that are now where the trace found tensors, or None if it no longer holds."""
        if [*map(len, self.views)] != self.sizes:
            return None
        values = [*itertools.chain(*self.views)]
        if not _are_same([*itertools.compress(values, self.is_other)], self.others):
            return None
        tensors = [*itertools.compress(values, self.is_tensor)]
        return tensors if _kinds(tensors) == self.kinds else None


class Watch:
    def __init__(self, *roots: Any) -> None:
        self.items: list[_Item] = []
        self.names = {"__call__", *internals.MODULE_TABLES}
        self.namespaces: list[Mapping[str, Any]] = []
        self.seen: dict[Any, Any] = {}  # by id, with the object, which keeps that id taken
        self.codes: dict[CodeType, bool] = {}  # whether each is the user's
        self.follows_all = False  # since some code computes the name of an attribute
        self.roots = roots
        self.refusal: Unfusable | None = None  # kept, since the cell may catch it

    def guard(self) -> Guard:
        return Guard([item.read for item in self.items])

    def tensors(self) -> list[Tensor]:
        """As the guard will give them. The list only grows."""
        return [v for item in self.items for v in item.first if isinstance(v, Tensor)]

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        """Raises `Unfusable` if the code inside has a side effect."""
        for root in (*self.roots, *internals.GLOBAL_HOOKS):
            self._visit("the cell", root)
        self._follow(self.names)
        with _without_collection(), _Escapes(self):
            sys.setprofile(self._notice)
            try:
                yield
            finally:
                sys.setprofile(None)
                changed = [i for i in self.items if not _are_same([*i.read], i.first)]
                names = [*map(_changed_name, changed)]
                for item in changed:
                    item.undo()
        if self.refusal:
            raise self.refusal
        if names:
            hint = _OLD_HOOKS if names[0].startswith("weight") else ""
            raise Unfusable(f"it has a side effect on {names[0]}{hint}", self.line_of(names[0]))

    def refuse(self, reason: str, line: Line | None = None) -> None:
        self.refusal = self.refusal or Unfusable(reason, line)
        raise self.refusal

    def _notice(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call" and frame.f_code not in self.codes:
            self._enter(frame)
        elif event == "c_call" and self.codes.get(frame.f_code) and not _is_pure(function):
            self.refuse(f"it calls {function.__name__}, which may have a side effect")

    def _enter(self, frame: FrameType) -> None:
        code, package = frame.f_code, package_of(frame)
        if code is internals.FUNCTION_APPLY:
            self.refuse("it uses an autograd.Function, a backward hook or a checkpoint")
        for_user = frame.f_back and self.codes.get(frame.f_back.f_code)
        if package in sys.stdlib_module_names and not for_user:
            return
        self.codes[code] = own = not is_library(package)
        names = {*code.co_names, *[each for each in code.co_consts if isinstance(each, str)]}
        if own and not self.follows_all and _computes_names(code):
            self.follows_all = True
            self._follow(names)
        names -= self.names
        self.names |= names
        if own and package not in sys.stdlib_module_names:
            for name in code.co_names:
                self._add_name(frame.f_globals, name)
        self._follow(names)

    def _follow(self, names: Collection[str], namespaces: Any = None) -> None:
        for namespace in list(namespaces or self.namespaces):
            is_module = "__spec__" in namespace
            followed = namespace.keys() & names
            if self.follows_all and not (is_module and _is_standard(namespace["__name__"])):
                followed |= {name for name, x in namespace.items() if _is_setting(name, x)}
            for name in sorted(followed):
                self._add_name(namespace, name) if is_module else self._visit(name, namespace[name])

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, _IMMUTABLE) or id(value) in self.seen:
            return
        self.seen[id(value)] = value
        parts: Any = ()
        if isinstance(value, dict):
            self._add_dict(name, value)
            self.items.append(_Item(name, value.keys(), [*value], tuple))
            parts = value.values()
        elif isinstance(value, _COLLECTIONS):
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
        elif isinstance(value, functools.partial):
            parts = value.func, value.args, value.keywords
        elif isinstance(value, property | staticmethod | classmethod):
            parts = [value.fget if isinstance(value, property) else value.__func__]
        elif hasattr(type(value), "__self__"):  # a method, or a function in C
            parts = value.__self__, getattr(value, "__func__", None)
        elif hasattr(type(value), "__array_interface__"):
            undo = functools.partial(value.__setitem__, ..., value.copy())
            self.items.append(_Item(name, _One(value.tobytes), [value.tobytes()], undo))
        else:
            self._visit_object(name, value)
        for each in [*parts]:
            self._visit(name, each)
        if isinstance(value, (dict, *_COLLECTIONS)) and getattr(value, "__dict__", None):
            self._visit_object(name, value)

    def _visit_object(self, name: str, value: Any) -> None:
        kind = type(value)
        if isinstance(value, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
            self.refuse(f"{name} is compiled by TorchScript", self.line_of(name))
        slots = [each for base in kind.__mro__ for each in vars(base).get("__slots__", ())]
        if _hides_its_state(value, slots):
            reason = f"it uses {name}, a {kind.__name__} whose changes cannot be seen"
            self.refuse(reason, self.line_of(name))
        for slot in slots:
            self._add_attribute(slot, value, slot)
        if hasattr(value, "__dict__"):
            self._add_dict(name, vars(value))
            self._add_namespace(vars(value))
        self._visit(name, kind)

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
        for each in function.__defaults__, function.__kwdefaults__:
            self._visit(function.__name__, each)
        self._add_dict(function.__name__, vars(function))
        self._add_namespace(vars(function))

    def _add_namespace(self, namespace: Mapping[str, Any]) -> None:
        self.namespaces.append(namespace)
        self._follow(self.names, [namespace])

    def _add_dict(self, name: str, own: dict[Any, Any]) -> None:
        first = dict(own)

        def undo() -> None:
            own.clear()
            own.update(first)

        self.items.append(_Item(name, own.values(), [*own.values()], undo, (own, [*own])))

    def _add_name(self, namespace: Any, name: str) -> None:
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

    def line_of(self, *names: str) -> Line | None:
        """A line of the cell that assigns to one of the names, or else mentions one."""
        found = [
            (not each.opname.startswith("STORE"), code.co_filename, line or 0)
            for code in itertools.compress(self.codes, self.codes.values())
            for each in dis.get_instructions(code)
            if isinstance(each.argval, str) and each.argval in names
            for start, end, line in code.co_lines()
            if start <= each.offset < end
        ]
        return min(found, key=operator.itemgetter(0))[1:] if found else None


def _changed_name(item: _Item) -> str:
    """The key that changed, if the item is a dict with names for keys."""
    if item.keys is None:
        return item.name
    first = dict(zip(item.keys[1], item.first, strict=True))
    now = zip(item.keys[0], item.read, strict=True)
    key = next((key for key, value in now if first.get(key, _ABSENT) is not value), None)
    return key if isinstance(key, str) and key.isidentifier() else item.name


class _Escapes(TorchFunctionMode):
    """Refuses what the tracer would not see. It also spares PyTorch's own code the profile hook."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        hook = sys.getprofile()
        sys.setprofile(None)
        try:
            name = name_of(function)
            if name in _ESCAPES and self.watch.codes.get(sys._getframe(1).f_code, True):
                self.watch.refuse(f"it uses a tensor's {name}, which no trace can follow")
            return function(*arguments, **named or {})
        finally:
            sys.setprofile(hook)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector's callbacks and finalisers would pass for the cell's own code."""
    with _COLLECTOR:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in (*sys.stdlib_module_names, "numpy")


def _is_setting(name: str, value: Any) -> bool:
    return not (name.startswith("_") or isinstance(value, ModuleType | type))


def _computes_names(code: CodeType) -> bool:
    """Whether it may read an attribute whose name is not among its own."""
    if _DYNAMIC.isdisjoint(code.co_names):
        return False

    def word(each: dis.Instruction) -> str:
        if not isinstance(each.argval, str):
            return each.opname
        if each.opname == "LOAD_CONST":
            return "'name'"
        return each.argval if each.argval in _DYNAMIC else each.opname

    text = " ".join(map(word, dis.get_instructions(code)))
    return not _DYNAMIC.isdisjoint(_NAMED_GETATTR.sub("", text).split())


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
    known = object, dict, *_COLLECTIONS, collections.OrderedDict, SimpleNamespace
    makers = [vars(base).get("__new__") for base in kind.__mro__ if base not in known]
    in_c = any(isinstance(each, BuiltinFunctionType) for each in makers)
    return in_c or not (kind is object or hasattr(value, "__dict__") or slots)


def _is_pure(function: Any) -> bool:
    """Whether a function in C changes at most the containers that are watched."""
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType | type):
        known = (*_IMMUTABLE, *_COLLECTIONS, dict, tuple, frozenset)
        package = type(owner).__module__.partition(".")[0]
        return isinstance(owner, known) or package in ("builtins", "torch", "numpy")
    package = str(function.__module__ or getattr(owner, "__module__", "torch")).partition(".")[0]
    return package in {*_PURE_PACKAGES, "torch"} and function.__name__ not in _IMPURE_BUILTINS


def _are_same(values: Sequence[Any], first: Sequence[Any]) -> bool:
    return len(values) == len(first) and (
        all(map(operator.is_, values, first)) or all(map(_is_same, values, first))
    )


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, SCALARS) and a == b)


def _kinds(tensors: Sequence[Any]) -> list[Any]:
    """All that a trace depends on, which includes whether two are the same tensor."""
    first: dict[int, int] = {}
    return [
        isinstance(t, Tensor)
        and t.layout == torch.strided
        and (first.setdefault(id(t), i), t.shape, t.stride(), t.dtype, t.device)
        for i, t in enumerate(tensors)
    ]
