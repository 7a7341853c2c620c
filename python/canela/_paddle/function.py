"""The callable that `to_static` makes of a function or a method."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import Layer
from paddle.static import InputSpec

from canela._core import Dispatcher, current_capture
from canela._paddle import internals, nested
from canela._paddle.arguments import Parameters
from canela._paddle.capture import Capture, run_captured
from canela._paddle.compiler import Compiler
from canela._paddle.frozen import FrozenWeights
from canela._paddle.journal import Journal
from canela._paddle.options import Options
from canela._paddle.route import Prover, Route
from canela._report import Report

METHODS = "_canela_methods"
"""The attribute in which an object keeps its decorated methods."""
_NOT_REWRITTEN = internals.TransformOptions(internals.TransformOptions.ToStaticMode.AST)


class Function(Dispatcher):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        super().__init__()
        self.function, self.options = function, options
        owner = getattr(function, "__self__", None)
        self.layer = owner if isinstance(owner, Layer) else None
        self.example: Any = None
        """The first call's arguments, with specs for tensors, which `paddle.jit.save` may need."""
        functools.update_wrapper(self, function, updated=())
        # Paddle's own tracer must call this object, and not rewrite its source.
        setattr(self, internals.TransformOptions.TRANSFORM_OPTIONS_ATTR_NAME, _NOT_REWRITTEN)
        self._parameters = Parameters(function, options.input_spec)
        journal = Journal(getattr(function, "__qualname__", type(function).__name__))
        self._compiler = Compiler(options, FrozenWeights(options.freeze, self._forget), journal)
        self._prover = Prover(function, self._forget)

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs a call for which the dispatcher has no route."""
        if not paddle.in_dynamic_mode():
            return internals.convert_call(self.function)(*args, **kwargs)
        if any(isinstance(item, np.ndarray) for item in (*args, *kwargs.values())):
            args, kwargs = nested.replaced((args, kwargs), np.ndarray, paddle.to_tensor)
        declared = self._parameters.check(args, kwargs)
        if capture := current_capture():
            return self._call_within(capture, declared, args, kwargs)
        if self.example is None:
            self._note_first_call(args, kwargs)
        names = functools.cache(functools.partial(self._parameters.names, args, kwargs))
        if self.options.freeze:
            self._compiler.frozen.arguments |= {
                id(x) for x in (*args, *kwargs.values()) if isinstance(x, internals.Parameter)
            }
        attempt = self._prover.attempt(args, kwargs)
        following = attempt.execution.following() if attempt else contextlib.nullcontext()
        capture = Capture(self._compiler, names, declared)
        self._latest = capture.call
        with capture, following:
            result = run_captured(capture, attempt is not None, self.function, args, kwargs)
        if attempt and (route := self._prover.conclude(attempt, capture, result)):
            self._remember(args, kwargs, route)
        return result

    def _call_within(self, capture: Capture, declared: Any, args: Any, kwargs: Any) -> Any:
        """Runs a call from another compiled function, whose capture takes the ops."""
        self._latest = capture.call
        capture.declared |= declared
        was_strict = capture.is_strict
        capture.is_strict |= self.options.strict
        try:
            return self.function(*args, **kwargs)
        finally:
            capture.is_strict = was_strict

    def _note_first_call(self, args: Any, kwargs: Any) -> None:
        self.example = nested.replaced(
            (args, kwargs), Tensor, lambda x: InputSpec(x.shape, x.dtype)
        )
        if self.options.freeze and self.layer is not None:
            self._compiler.frozen.add_buffers(self.layer.buffers())

    def _explain(self) -> Report:
        latest, journal = self._latest, self._compiler.journal
        if isinstance(latest, Route):
            return journal.report(latest.call, "was skipped: what it reads is unchanged")
        failure = self._prover.failure
        return journal.report(latest, failure and f"runs in each call: {failure}")

    # The rest lets a Function stand in for Paddle's own wrapper.

    def train(self) -> None:
        if self.layer is not None:
            self.layer.train()

    def eval(self) -> None:
        if self.layer is not None:
            self.layer.eval()

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __get__(self, instance: Any, owner: type | None = None) -> Self:
        if instance is None or not inspect.isfunction(self.function):
            return self
        method: Self | None = vars(instance).get(METHODS, {}).get(self)
        # A shallow copy of an object starts with the original's methods.
        if method is None or getattr(method.function, "__self__", None) is not instance:
            method = type(self)(self.function.__get__(instance), self.options)
            vars(instance)[METHODS] = {**vars(instance).get(METHODS, {}), self: method}
        return method

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not inspect.ismethod(self.function):
            return self
        return type(self)(copy.deepcopy(self.function, memo), self.options)
