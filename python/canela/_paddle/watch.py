"""Notes what a function depends on while it is traced, beyond its arguments."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import paddle
from paddle.nn import Layer

from canela._paddle.internals import HOOKS, MEMBERS, RESPELLED
from canela._paddle.patching import ABSENT, is_users_code, patched
from canela._paddle.refusal import Refusal

# Paddle's code knows that a size of -1 is unknown, but for these, which compute with it.
_NEED_SIZES = ("signbit", "npair_loss")
_WATCHED = frozenset({"shape", "__class__", "stride", "strides", "get_strides"})
METHODS = "_canela_methods"
"""The attribute in which an object keeps its decorated methods."""

Item = tuple[dict[Any, Any], Any, Any]


@dataclass(frozen=True)
class Guard:
    """A trace is valid while each dict has the same object under a key, or the same length."""

    modes: list[Item] = field(default_factory=list)
    """Each layer's `training`, which is expected to come back."""
    contents: list[Item] = field(default_factory=list)
    lengths: list[tuple[dict[Any, Any], int]] = field(default_factory=list)

    def in_same_mode(self) -> bool:
        return _hold(self.modes)

    def has_same_contents(self) -> bool:
        return _hold(self.contents) and all(len(d) == length for d, length in self.lengths)


def _hold(items: list[Item]) -> bool:
    return all(d.get(key, ABSENT) is value for d, key, value in items)


@functools.cache
def _bookkeeping() -> frozenset[str]:
    """The attributes that no result depends on, or that are guarded in another way."""
    with paddle.utils.unique_name.guard():
        return frozenset(vars(Layer())) | {METHODS}


class Watch:
    def __init__(self) -> None:
        self.read_sizes = False
        """The function looked at a shape that has an unknown size."""
        self.saw_placeholder = False
        """It did so in code that Paddle has not converted, and was given -1."""
        self.changed: str | None = None
        """An attribute of a layer that it set. The change has been undone."""
        self._thread = threading.get_ident()
        self._bookkeeping = _bookkeeping()
        self._layers: dict[int, Layer] = {}
        self._temporary: dict[int, Layer] = {}
        self._before: list[tuple[dict[str, Any], dict[str, Any]]] = []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        try:
            with (
                patched(Layer, "__getattribute__", self._layer_getter()),
                patched(paddle.pir.Value, "__getattribute__", self._value_getter()),
            ):
                yield
        finally:
            self._undo_changes()

    def guard(self, frozen: Container[int] = ()) -> Guard:
        """`frozen` holds the ids of tensors that may be replaced unnoticed."""
        guard = Guard()
        for layer in self._layers.values():
            state = vars(layer)
            guard.modes.append((state, "training", state["training"]))
            guard.contents.extend(
                (state, key, value) for key, value in state.items() if key not in self._bookkeeping
            )
            guard.lengths.append((state, len(state)))
            for members in (state[name] for name in MEMBERS + HOOKS):
                guard.lengths.append((members, len(members)))
                guard.contents.extend(
                    (members, key, value)
                    for key, value in members.items()
                    if id(value) not in frozen
                )
        return guard

    def layers(self) -> list[Layer]:
        return list(self._layers.values())

    def _layer_getter(self) -> Callable[[Layer, str], Any]:
        def get(layer: Layer, name: str) -> Any:
            if id(layer) not in self._layers and threading.get_ident() == self._thread:
                self._add(layer)
            return object.__getattribute__(layer, name)

        return get

    def _add(self, layer: Layer) -> None:
        state = object.__getattribute__(layer, "__dict__")
        # A layer that is made during the trace has no state at first, and ends with the trace.
        if HOOKS[-1] not in state:
            self._temporary[id(layer)] = layer
        elif id(layer) not in self._temporary:
            self._layers[id(layer)] = layer
            self._before += [(d, dict(d)) for d in (state, *(state[name] for name in MEMBERS))]

    def _value_getter(self) -> Callable[[Any, str], Any]:
        def get(value: Any, name: str) -> Any:
            attribute = object.__getattribute__(value, name)
            if name not in _WATCHED or threading.get_ident() != self._thread:
                return attribute
            reader = inspect.currentframe().f_back.f_code  # type: ignore[union-attr]
            is_users = is_users_code(reader)
            if name == "__class__":
                # `isinstance(x, paddle.Tensor)` must take the branch that it takes eagerly.
                return paddle.Tensor if is_users else attribute
            if name != "shape":
                if is_users:
                    raise Refusal("it reads a tensor's strides")
            elif -1 in attribute:
                if reader is paddle.take.__code__:
                    # It would add the -1 to negative indices, as if that were the size.
                    return [paddle.shape(value)[axis] for axis in range(len(attribute))]
                if not is_users and reader.co_name in _NEED_SIZES:
                    raise Refusal(f"{reader.co_name} reads a size that only a call tells")
                self.saw_placeholder |= is_users
                self.read_sizes |= is_users or reader.co_name in ("convert_shape", "convert_len")
            return attribute

        return get

    def _undo_changes(self) -> None:
        for state, before in self._before:
            for key in (state.keys() | before.keys()) - (self._bookkeeping - {"training"}):
                old, new = before.get(key, ABSENT), state.get(key, ABSENT)
                if old is new or (key == RESPELLED and isinstance(new, str)):
                    continue
                if not _is_equal(old, new):
                    self.changed = key
                if old is ABSENT:
                    del state[key]
                else:
                    state[key] = old


def _is_equal(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple | list):
        return len(old) == len(new) and all(map(_is_equal, old, new))
    return old is new or (isinstance(old, int | float | str) and old == new)
