"""The names of a function's arguments, and the input specs that go with them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import paddle
from paddle.static import InputSpec

from canela._core import Error
from canela._paddle import nested
from canela._paddle.tensors import dtype_name


class Parameters:
    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        if not isinstance(input_spec, tuple | list | None):
            raise Error(f"input_spec: expected a list, got {type(input_spec).__name__}")
        self._specs = input_spec or ()
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        self._names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for i, argument in enumerate(args):
            yield self._names[i] if i < len(self._names) else f"arg{i}", argument
        yield from kwargs.items()

    def names(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[int, str]:
        """Returns a name for each tensor among the arguments, by its id."""
        return {
            id(item): name + "".join(f"[{key!r}]" for key in path)
            for name, argument in reversed(list(self._named(args, kwargs)))
            for path, item in nested.walk(argument)
            if isinstance(item, paddle.Tensor)
        }

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[int, Sequence[int]]:
        """Checks the arguments, and returns each spec's shape that has a -1, by tensor id."""
        declared: dict[int, Sequence[int]] = {}
        for i, (name, argument) in enumerate(self._named(args, kwargs) if self._specs else ()):
            if i >= len(args):
                i = self._names.index(name) if name in self._names else len(self._specs)
            if i < len(self._specs):
                matches = _match(name, self._specs[i], argument)
                declared |= {id(x): spec.shape for x, spec in matches if -1 in spec.shape}
        return declared


def _match(name: str, spec: Any, argument: Any) -> Iterator[tuple[Any, InputSpec]]:
    """Checks an argument against its spec, and yields each InputSpec with its tensor."""
    if isinstance(spec, InputSpec):
        _check(name, spec, argument)
        yield argument, spec
    elif (specs := nested.children(spec)) is not None:
        items = dict(nested.children(argument) or ())
        for key, child in specs:
            if key not in items:
                raise Error(
                    f"input '{name}': expected a {type(spec).__name__} with the item {key!r}, "
                    f"got a {type(argument).__name__} without it"
                )
            yield from _match(f"{name}[{key!r}]", child, items[key])


def _check(name: str, spec: InputSpec, argument: Any) -> None:
    if not isinstance(argument, paddle.Tensor):
        problem = None
    elif argument.dtype is not spec.dtype and dtype_name(argument.dtype) != dtype_name(spec.dtype):
        problem = "dtype"
    elif len(shape := argument.shape) != len(spec.shape):
        problem = "rank"
    elif wrong := [i for i, size in enumerate(shape) if spec.shape[i] not in (-1, size)]:
        problem = f"size on axis {wrong[0]}"
    else:
        return
    label = f"input '{name}'" + (f" (spec '{spec.name}')" if spec.name not in (None, name) else "")
    expected = f"{dtype_name(spec.dtype)}{list(spec.shape)}"
    if problem is None:
        raise Error(f"{label}: expected a tensor {expected}, got {type(argument).__name__}")
    raise Error(
        f"{label} has the wrong {problem}: "
        f"expected {expected}, got {dtype_name(argument.dtype)}{list(argument.shape)}"
    )
