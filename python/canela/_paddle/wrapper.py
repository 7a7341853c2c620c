"""What the callables of both modes of `to_static` share."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Self

from paddle import Tensor
from paddle.nn import Layer
from paddle.static import InputSpec

from canela._paddle import nested
from canela._paddle.internals import TransformOptions
from canela._paddle.options import Options
from canela._paddle.plan import Plan
from canela._paddle.refusal import Announcer, Refusal
from canela._paddle.variants import Planner
from canela._paddle.watch import METHODS
from canela._report import Report

_NOT_REWRITTEN = TransformOptions(TransformOptions.ToStaticMode.AST)


def report_on(latest: Iterable[Plan | Refusal], plans: Iterable[Plan]) -> Report:
    kernels, fallback_ops, details = 0, [], []
    for outcome in latest:
        if isinstance(outcome, Refusal):
            fallback_ops += outcome.ops
            details.append(f"Paddle runs all of it: {outcome.reason}")
        else:
            kernels += outcome.kernels()
            fallback_ops += outcome.fallback_ops()
            details.append(outcome.describe())
    pieces = [
        piece.executable.report() for plan in plans for piece in plan.pieces if piece.executable
    ]
    return Report(
        kernels,
        list(dict.fromkeys(fallback_ops)),
        sum(piece.compilations for piece in pieces),
        sum(piece.compile_ms for piece in pieces),
        "\n".join(details) if details else "no graph has run yet",
    )


class Wrapper:
    """What makes a compiled callable stand in for a function or a method."""

    function: Callable[..., Any]
    layer: Layer | None
    options: Options
    example: Any = None
    """The arguments of an earlier call, with specs for tensors."""

    def _wrap(self, function: Callable[..., Any], options: Options) -> None:
        self.function, self.options = function, options
        owner = getattr(function, "__self__", None)
        self.layer = owner if isinstance(owner, Layer) else None
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        # When Paddle traces through it, it must call it rather than rewrite it.
        setattr(self, TransformOptions.TRANSFORM_OPTIONS_ATTR_NAME, _NOT_REWRITTEN)

    def _new_state(self) -> tuple[Planner, Announcer]:
        announcer = Announcer(name_of(self.function), self.options.strict)
        return Planner(self.options, self.layer), announcer

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def _note_example(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        def spec(leaf: Any) -> Any:
            return InputSpec(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf

        self.example = nested.map_leaves(spec, (args, kwargs))

    def _like(self, function: Callable[..., Any]) -> Self:
        return type(self)(function, self.options)  # type: ignore[call-arg]

    def __get__(self, instance: Any, owner: type | None = None) -> Self:
        if instance is None or not inspect.isfunction(self.function):
            return self
        methods = vars(instance).setdefault(METHODS, {})
        method = methods.get(self)
        # A shallow copy of an object starts with the original's methods.
        if method is None or method.function.__self__ is not instance:
            method = self._like(self.function.__get__(instance))
            vars(instance)[METHODS] = {**methods, self: method}
        return method

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not inspect.ismethod(self.function):
            return self
        return self._like(copy.deepcopy(self.function, memo))


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)
