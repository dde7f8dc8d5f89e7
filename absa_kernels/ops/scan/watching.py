"""Watches a step as it runs, for the Python state that it reads and for side effects.

A profile hook sees each function that the step enters, and tells an `Inventory` of its names. A
step that changes anything in there has a side effect, which is undone and refused.
"""

import contextlib
import dis
import gc
import itertools
import operator
import re
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import BackwardHook

from absa_kernels.backends import internals
from absa_kernels.backends.internals import tree_leaves
from absa_kernels.ops.scan.inventory import COLLECTIONS, IMMUTABLE, Inventory
from absa_kernels.ops.scan.refusal import (
    READS_VALUES,
    Line,
    Unfusable,
    is_library,
    name_of,
    package_of,
)

_COLLECTOR = threading.Lock()  # held while the garbage collector is off
_PURE_PACKAGES = {"builtins", "math", "_operator", "_functools", "itertools", "_abc", "numpy"}
_IMPURE_BUILTINS = {"print", "input", "open", "exec", "eval", "breakpoint", "globals"}
# These can reach attributes that no code names.
_DYNAMIC = {"getattr", "vars", "__dict__", "__getattribute__", "attrgetter", "methodcaller"}
_NAMED_GETATTR = re.compile(r"getattr (LOAD\w+ |PUSH_NULL )+'name' (LOAD\w+ )?(PRE)?CALL")
_OLD_HOOKS = " (as the hooks of weight_norm and prune do, but no parametrization)"
_ESCAPES = {  # of a tensor's values or its gradient, past the dispatcher
    *("tolist", "numpy", "__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__"),
    *("data_ptr", "untyped_storage", "storage", "__deepcopy__", "__set__", "apply_", "map_"),
    *("register_hook", "retain_grad", "requires_grad", "requires_grad_", "grad", "grad_fn"),
    *("backward", "detach_"),
}
_NUMBERS = {"__float__", "__int__", "__index__", "__bool__", "__complex__"}
_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new", "new_tensor"}
_OWN_DERIVATIVE = "it uses an autograd.Function, a backward hook or a checkpoint"


class Watch:
    def __init__(self, *roots: Any) -> None:
        self.roots = roots
        self.inventory = Inventory(lambda reason, name: self.refuse(reason, self.line_of(name)))
        self.codes: dict[CodeType, bool] = {}  # whether each is the user's
        self.refusal: Unfusable | None = None  # kept, since the cell may catch it

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        """Raises `Unfusable` if the code inside has a side effect."""
        self.inventory.add_roots(*self.roots, *internals.GLOBAL_HOOKS)
        with _without_collection(), _Escapes(self):
            sys.setprofile(self._notice)
            try:
                yield
            finally:
                sys.setprofile(None)
                names = self.inventory.restore()
        if self.refusal:
            raise self.refusal
        if names:
            hint = _OLD_HOOKS if names[0].startswith("weight") else ""
            raise Unfusable(f"it has a side effect on {names[0]}{hint}", self.line_of(names[0]))

    def refuse(self, reason: str, line: Line | None = None) -> None:
        self.refusal = self.refusal or Unfusable(reason, line)
        raise self.refusal

    def _notice(self, frame: FrameType, event: str, function: Any) -> None:
        if event in ("call", "c_call") and _changes_gradients(function or frame.f_code):
            self.refuse(_OWN_DERIVATIVE)
        if event == "c_call" and isinstance(getattr(function, "__self__", None), torch.Generator):
            self.refuse("it sets or reads the state of a random generator")
        if event == "call" and frame.f_code not in self.codes:
            self._enter(frame)
        elif event == "c_call" and self.codes.get(frame.f_code) and not _is_pure(function):
            self.refuse(f"it calls {function.__name__}, which may have a side effect")

    def _enter(self, frame: FrameType) -> None:
        code, package = frame.f_code, package_of(frame)
        for_user = frame.f_back and self.codes.get(frame.f_back.f_code)
        if package in sys.stdlib_module_names and not for_user:
            return
        self.codes[code] = own = not is_library(package)
        if own and not self.inventory.follows_all and _computes_names(code):
            self.inventory.add_all_names()
        if own and package not in sys.stdlib_module_names:
            for name in code.co_names:
                self.inventory.add_global(frame.f_globals, name)
            self.inventory.add_roots(*_imported(frame))
        strings = [each for each in code.co_consts if isinstance(each, str)]
        self.inventory.add_names({code.co_name, *code.co_names, *strings})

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
            name, own = name_of(function), self.watch.codes.get(sys._getframe(1).f_code, True)
            if own and name in _ESCAPES:
                self.watch.refuse(f"it uses a tensor's {name}, which no trace can follow")
            if name == "grad_fn":  # by which a module finds where its old kind of hook goes
                self.watch.refuse(_OWN_DERIVATIVE)
            if (own and name in _NUMBERS) or _reads_unseen(name, [*arguments], named or {}):
                self.watch.refuse(READS_VALUES)
            return function(*arguments, **named or {})
        finally:
            sys.setprofile(hook)


def _reads_unseen(name: str, arguments: list[Any], named: dict[str, Any]) -> bool:
    """Whether PyTorch takes numbers out of a tensor with no operator that shows it."""
    if name == "tensor_split":
        holders = [arguments[1:], {key: x for key, x in named.items() if key != "input"}]
    elif name in _FROM_LISTS:
        holders = [*arguments, *named.values()]
    elif name in ("__getitem__", "__setitem__"):
        holders = [*index] if isinstance(index := arguments[1], tuple) else [index]
    else:
        return False
    listed = tree_leaves([each for each in holders if not isinstance(each, Tensor)])
    return any(isinstance(each, Tensor) for each in listed)


def _changes_gradients(called: Any) -> bool:
    """A module's hook applies its function only if a tensor has a gradient, as none here does."""
    is_hook = called is BackwardHook.__init__.__code__ and torch.is_grad_enabled()
    return is_hook or internals.applies_function(called)


def _imported(frame: FrameType) -> list[ModuleType]:
    """The modules that its own `import` statements may reach."""
    code = frame.f_code
    if all(each.opname != "IMPORT_NAME" for each in dis.get_instructions(code)):
        return []
    words = {*".".join([*code.co_names, frame.f_globals.get("__package__") or ""]).split(".")}
    return [module for name, module in [*sys.modules.items()] if words >= {*name.split(".")}]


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


def _is_pure(function: Any) -> bool:
    """Whether a function in C changes at most the containers that are watched."""
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType | type):
        known = (*IMMUTABLE, *COLLECTIONS, Tensor, dict, tuple, frozenset)
        package = type(owner).__module__.partition(".")[0]
        return isinstance(owner, known) or package in ("builtins", "torch", "numpy")
    package = str(function.__module__ or getattr(owner, "__module__", "torch")).partition(".")[0]
    return package in {*_PURE_PACKAGES, "torch"} and function.__name__ not in _IMPURE_BUILTINS
