"""One call's arguments, named and checked against the input specs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec

from canela._core import Error, device_of
from canela._paddle import nested
from canela._paddle.refusal import Refusal

Sizes = tuple[int, ...]
"""-1 is any size."""

UNREADABLE = "is not a dense CPU or GPU tensor of a dtype that Canela has"


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("paddle.")


def wanted_gradients(tensors: Sequence[paddle.Tensor]) -> tuple[bool, ...]:
    """Whether each wants a gradient. Empty under `no_grad`."""
    return tuple(not x.stop_gradient for x in tensors) if paddle.is_grad_enabled() else ()


class Parameters:
    """The names that a function gives its arguments, and the specs that go with them."""

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        if not isinstance(input_spec, tuple | list | None):
            raise Error(f"input_spec: expected a list, got {type(input_spec).__name__}")
        self._specs = input_spec or ()
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        self._names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]

    def name(self, key: int | str) -> str:
        """Of the argument at a position or under a keyword."""
        if isinstance(key, str):
            return key
        return self._names[key] if key < len(self._names) else f"arg{key}"

    def _spec(self, key: int | str) -> Any:
        if isinstance(key, str):
            key = self._names.index(key) if key in self._names else len(self._specs)
        return self._specs[key] if key < len(self._specs) else None

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for key, argument in _keyed(args, kwargs) if self._specs else ():
            self.specs_within(key, argument)

    def specs_within(self, key: int | str, argument: Any) -> dict[tuple[Any, ...], InputSpec]:
        """Checks an argument, and gives each InputSpec by its path."""
        return dict(_match(self.name(key), self._spec(key), argument, ()))


def _keyed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[int | str, Any]]:
    return [*enumerate(args), *kwargs.items()]


class Arguments:
    def __init__(
        self, parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.args, self.kwargs = args, kwargs
        self.tensors: list[paddle.Tensor] = []
        self.names: list[str] = []
        self.sizes: list[Sizes] = []
        self.declared_sizes: list[Sizes] = []
        """The spec's sizes where there is one, else the tensor's."""
        self.numbers: list[str] = []
        self.objects: list[Any] = []
        """The leaves and container types that the dispatcher knows by address."""
        kind: list[object] = []
        for key, argument in _keyed(args, kwargs):
            name = parameters.name(key)
            specs = parameters.specs_within(key, argument)
            for path, node in nested.walk(argument):
                label = name + "".join(f"[{step!r}]" for step in path)
                kind.append((key, path, self._add(label, node, specs.get(path))))
                self.objects += path
        self.wanted = wanted_gradients(self.tensors)
        self.kind = tuple(kind), paddle.is_grad_enabled(), self.wanted
        """All but the tensors' sizes and the numbers' values."""

    def _add(self, name: str, node: Any, spec: InputSpec | None) -> object:
        if isinstance(node, paddle.Tensor):
            if not (device := device_of(node)):
                raise Refusal(f"input '{name}' {UNREADABLE}")
            self.tensors.append(node)
            self.names.append(name)
            self.sizes.append(tuple(node.shape))
            self.declared_sizes.append(tuple(node.shape if spec is None else spec.shape))
            return node.dtype, node.ndim, device
        self.objects.append(type(node))
        if isinstance(node, tuple | list | dict):
            return type(node)
        self.objects.append(node)
        if isinstance(node, int | float | np.number) and not isinstance(node, bool):
            self.numbers.append(repr(node))
            return type(node)
        if not isinstance(node, (*nested.IMMUTABLE, paddle.nn.Layer)):
            raise Refusal(f"input '{name}' is a {type(node).__name__}, which cannot be traced")
        return type(node), node


def fits(sizes: Sequence[int], pattern: Sequence[int]) -> bool:
    return len(sizes) == len(pattern) and all(
        expected in (-1, size) for size, expected in zip(sizes, pattern, strict=True)
    )


def _match(
    name: str, spec: Any, argument: Any, path: tuple[Any, ...]
) -> Iterator[tuple[tuple[Any, ...], InputSpec]]:
    """Checks an argument against its spec, and yields each InputSpec with its path."""
    if isinstance(spec, InputSpec):
        _check(name, spec, argument)
        yield path, spec
    elif (specs := nested.children(spec)) is not None:
        items = dict(nested.children(argument) or ())
        for key, child in specs:
            if key not in items:
                raise Error(
                    f"input '{name}': expected a {type(spec).__name__} with the item {key!r}, "
                    f"got a {type(argument).__name__} without it"
                )
            yield from _match(f"{name}[{key!r}]", child, items[key], (*path, key))


def _check(name: str, spec: InputSpec, argument: Any) -> None:
    label = f"input '{name}'" + (f" (spec '{spec.name}')" if spec.name not in (None, name) else "")
    expected = f"{dtype_name(spec.dtype)}{list(spec.shape)}"
    if not isinstance(argument, paddle.Tensor):
        raise Error(f"{label}: expected a tensor {expected}, got {type(argument).__name__}")
    shape = list(argument.shape)
    if dtype_name(argument.dtype) != dtype_name(spec.dtype):
        problem = "dtype"
    elif len(shape) != len(spec.shape):
        problem = "rank"
    elif not fits(shape, spec.shape):
        axis = next(i for i, size in enumerate(shape) if spec.shape[i] not in (-1, size))
        problem = f"size on axis {axis}"
    else:
        return
    raise Error(
        f"{label} has the wrong {problem}: "
        f"expected {expected}, got {dtype_name(argument.dtype)}{shape}"
    )
