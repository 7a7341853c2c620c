"""Finds all the Python state that some code can reach, and guards it."""

import builtins
import collections
import dis
import enum
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import paddle

from canela._core import Dispatcher, StateGuard, is_diverted, layout_of
from canela._paddle import internals
from canela._paddle.purity import Execution, Impure, is_pure_builtin, is_trusted

# Past this many objects, checking them would cost what running the code does.
MAX_OBJECTS = 100_000

_IMMUTABLE = (
    *(type(None), type(...), type(NotImplemented), int, float, complex, str, bytes, range),
    *(np.generic, np.dtype, np.ufunc, enum.Enum, types.CodeType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType),
    *(types.GenericAlias, types.UnionType, paddle.dtype, internals.LegacyType),
    *(paddle.CPUPlace, paddle.CUDAPlace, internals.Place, paddle.finfo("float32").__class__),
)
_CONTAINERS = (list, set, collections.deque, collections.OrderedDict)
# Instances of these, and of Python classes that derive from them, hide nothing.
_TRANSPARENT = (
    *(object, dict, tuple, frozenset, *_CONTAINERS, collections.defaultdict, paddle.Tensor),
    *(types.SimpleNamespace, functools.partial, property, classmethod, staticmethod, slice),
    *(types.MethodType, types.CellType, paddle.Size),
)
# Code with these names may read an attribute that it does not name.
_REFLECTION = frozenset({"getattr", "vars", "dir", "__dict__", "attrgetter", "__getattribute__"})
_CLASS_OF = vars(object)["__class__"]
_IS_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE.


class State:
    """Guards what the executed code can reach. Raises Impure if some of it could change unseen."""

    def __init__(self, execution: Execution, roots: Iterable[Any]) -> None:
        self.guard = StateGuard()
        self.tensors: list[paddle.Tensor] = []
        self.execution = execution
        self.reached: dict[int, Any] = {}
        self._users_names = {name for code in execution.users for name in _names(code)}
        self.names = self._users_names.union(*map(_names, execution.trusted))
        self._is_reflective = not _REFLECTION.isdisjoint(self._users_names)
        self._found_code: set[types.CodeType] = set()

        self.guard.add_attributes(internals.DEFAULT_DTYPE_OWNER)
        module, name = internals.DEFAULT_PLACE
        self.guard.add_entry(module.__dict__, name)
        pending = list(roots)
        for code, scope in execution.users.items():
            pending += self._globals(code, scope)
        while pending:
            item = pending.pop()
            if id(item) not in self.reached and not isinstance(item, _IMMUTABLE):
                self.reached[id(item)] = item
                pending += self._visit(item)
                if len(self.reached) > MAX_OBJECTS:
                    raise Impure("it can reach too many objects")
        # Code whose function was not found has a closure and defaults that no guard covers.
        if lost := execution.users.keys() - self._found_code:
            raise Impure(f"Canela cannot tell how it reaches {lost.pop().co_qualname}")

    def reads(self, name: str) -> bool:
        """Whether the user's own code may read an attribute of this name."""
        return self._is_reflective or name in self._users_names

    def _globals(self, code: types.CodeType, scope: dict[str, Any]) -> Iterator[Any]:
        for opname, name in _global_names(code):
            if opname == "IMPORT_NAME":
                if name not in sys.modules:
                    raise Impure(f"it imports {name or 'from its own package'}")
                yield from (sys.modules[name], sys.modules[name.partition(".")[0]])
            else:
                self.guard.add_entry(scope, name)
                yield scope.get(name, vars(builtins).get(name))

    def _visit(self, item: Any) -> Iterable[Any]:
        """Guards the item, and returns what the code may reach through it."""
        if isinstance(item, types.FunctionType):
            return self._function(item)
        if isinstance(item, types.ModuleType):
            return self._module(item)
        if isinstance(item, type):
            return self._class(item)
        if isinstance(item, Dispatcher):
            return [vars(item)["function"]]
        if isinstance(item, types.BuiltinFunctionType | types.MethodDescriptorType):
            owner = getattr(item, "__self__", None)
            if is_diverted(item):
                return [owner] if isinstance(owner, paddle.Tensor) else []
            if not is_pure_builtin(item):
                raise Impure(f"it uses {item.__qualname__}")
            return [] if isinstance(owner, types.ModuleType) or _is_capsule(owner) else [owner]
        if isinstance(item, type(np.prod)):
            return []
        return self._instance(item)

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        code = function.__code__
        if is_trusted(code) and is_trusted(getattr(inspect.unwrap(function), "__code__", code)):
            return
        if is_trusted(code):
            yield vars(function)["__wrapped__"]
        elif code not in self.execution.users and not vars(function):
            return
        self._found_code.update(_with_inner_code(code))
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self.guard.add_slot(function, vars(types.FunctionType)[name])
        yield from (function.__defaults__, function.__kwdefaults__, *(function.__closure__ or ()))
        yield from self._named(vars(function))

    def _module(self, module: types.ModuleType) -> Iterator[Any]:
        if module is np.random:
            raise Impure("it uses numpy.random")
        scope = vars(module)
        if self._is_reflective:
            self.guard.add_entries(scope)
        is_library = module.__name__.partition(".")[0] in ("paddle", "numpy")
        names = scope if self._is_reflective and not is_library else self._users_names
        for name in scope.keys() & names:
            self.guard.add_entry(scope, name)
            yield scope[name]

    def _class(self, kind: type) -> Iterator[Any]:
        if kind.__flags__ & _IS_IMMUTABLE_TYPE:
            if not is_pure_builtin(kind):
                raise Impure(f"it uses {kind.__qualname__}")
            return
        self.guard.add_attributes(kind)
        for base in kind.__mro__:
            package = base.__module__.partition(".")[0]
            is_library = package in ("paddle", "builtins", "abc", "typing")
            for name, member in vars(base).items():
                code = getattr(getattr(member, "__func__", member), "__code__", None)
                if code in self.execution.users or (
                    not is_library
                    and not name.startswith("_abc")
                    and (
                        name in self.names or self._is_reflective or hasattr(member, "__wrapped__")
                    )
                    and (callable(member) or not name.startswith("__"))
                ):
                    yield member

    def _instance(self, item: Any) -> Iterator[Any]:
        kind: Any = type(item)
        base = next(b for b in kind.__mro__ if b in _TRANSPARENT or not _is_pythons(b))
        if base not in _TRANSPARENT:
            raise Impure(f"it can reach a {kind.__qualname__}, which may change unseen")
        if isinstance(item, paddle.Tensor) and (layout_of(item) or internals.has_memory(item)):
            self.tensors.append(item)
        elif isinstance(item, paddle.Tensor):  # Such as the dropout state of an LSTM.
            for getter in (property(internals.has_memory), *internals.TYPE_GETTERS):
                self.guard.add_value(item, getter)
        if isinstance(item, dict):
            self.guard.add_entries(item)
            yield from (*dict.keys(item), *dict.values(item))
        if isinstance(item, list | set | collections.deque) or (
            base is collections.OrderedDict and len(item) > 1
        ):
            self.guard.add_items(item, base)
        if isinstance(item, tuple | frozenset | list | set | collections.deque):
            yield from base.__iter__(item)
        if kind is not base:
            self.guard.add_slot(item, _CLASS_OF)
            yield kind
        for slot in _slots(kind):
            self.guard.add_slot(item, slot)
            try:
                value = slot.__get__(item)
            except (AttributeError, ValueError):  # It is empty.
                continue
            yield from self._named(value) if slot.__name__ == "__dict__" else [value]

    def _named(self, attributes: dict[str, Any]) -> Iterator[Any]:
        self.guard.add_entries(attributes)
        for name, value in attributes.items():
            if self._is_reflective or name in self.names or name == "__wrapped__":
                yield value


def _is_capsule(item: Any) -> bool:
    return type(item).__name__ == "PyCapsule"


def _is_pythons(kind: type) -> bool:
    """Whether a `class` statement made the type, and not C code."""
    constructor = vars(kind).get("__new__")
    return (
        not kind.__flags__ & _IS_IMMUTABLE_TYPE
        and not isinstance(constructor, types.BuiltinFunctionType)
        and type(kind).__name__ != "pybind11_type"
    )


@functools.lru_cache(1024)
def _slots(kind: type) -> list[Any]:
    """The descriptors of all that an instance holds, beside a container's items."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return [
        member
        for member in members
        if (
            isinstance(member, types.MemberDescriptorType)
            and member.__name__ != "__vectorcalloffset__"
        )
        or (
            isinstance(member, types.GetSetDescriptorType)
            and member.__name__ in ("__dict__", "cell_contents")
        )
    ]


def _names(code: types.CodeType) -> list[str]:
    return [*code.co_names, *(item for item in code.co_consts if isinstance(item, str))]


def _with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for item in code.co_consts:
        if isinstance(item, types.CodeType):
            yield from _with_inner_code(item)


@functools.lru_cache(1024)
def _global_names(code: types.CodeType) -> set[tuple[str, str]]:
    uses = ((each.opname, each.argval) for each in dis.get_instructions(code))
    return {use for use in uses if use[0].endswith(("_GLOBAL", "_NAME"))}
