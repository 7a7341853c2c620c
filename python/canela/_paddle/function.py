"""The callable that `to_static` makes of a whole function."""

from __future__ import annotations

import copy
import functools
import inspect
import logging
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np
import paddle
from paddle.jit.dy2static.utils import TransformOptions
from paddle.nn import Layer

from canela import _core
from canela._paddle import nested
from canela._paddle.arguments import Arguments, Parameters
from canela._paddle.options import Options
from canela._paddle.plan import Plan
from canela._paddle.refusal import Refusal
from canela._paddle.route import Route
from canela._paddle.trace import converted
from canela._paddle.variants import Family, Planner, Variant
from canela._paddle.watch import METHODS
from canela._report import Report

log = logging.getLogger("canela")

MAX_FAMILIES = 64
_NOT_REWRITTEN = TransformOptions(TransformOptions.ToStaticMode.AST)

# Paddle traces into one default program for the whole process. A fork waits for a trace to end.
tracing = threading.RLock()
os.register_at_fork(
    before=tracing.acquire, after_in_parent=tracing.release, after_in_child=tracing.release
)


class Callee(_core.Dispatcher):
    """Runs a call that the dispatcher has not seen, and tells it how to run the next."""

    def __init__(
        self, name: str, in_paddle: Callable[..., Any], parameters: Parameters, strict: bool
    ) -> None:
        super().__init__()
        self._name = name
        self._in_paddle = in_paddle
        self._parameters = parameters
        self._strict = strict
        self._logged: set[str] = set()

    def _variant_for(self, arguments: Arguments) -> Variant:
        raise NotImplementedError

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Route | None]:
        if not paddle.in_dynamic_mode():
            return converted(self._in_paddle)(*args, **kwargs), None
        try:
            if any(isinstance(leaf, np.ndarray) for leaf in nested.leaves((args, kwargs))):
                args, kwargs = nested.map_leaves(_from_numpy, (args, kwargs))
                return self(*args, **kwargs), None
            arguments = Arguments(self._parameters, args, kwargs)
        except Refusal as refusal:
            outcome: Plan | Refusal = refusal.detached()
        else:
            return self._run(arguments, self._variant_for(arguments))
        self._latest = Route(outcome, self._in_paddle, in_paddle=True)
        return self._hand_over(self._latest, args, kwargs), None

    def _run(self, arguments: Arguments, variant: Variant) -> tuple[Any, Route | None]:
        tensors = arguments.tensors + variant.weights
        needs_gradients = paddle.is_grad_enabled() and not all(t.stop_gradient for t in tensors)
        route = functools.partial(
            Route,
            items=variant.guard.modes + variant.guard.contents,
            lengths=variant.guard.lengths,
            weights=variant.weights,
            needs_gradients=needs_gradients,
            objects=arguments.objects,
        )
        outcome, repeats = variant.outcome, True
        if isinstance(outcome, Plan):
            plan = outcome
            if needs_gradients:
                outcome = Refusal("it needs gradients", plan.program.op_names())
            elif paddle.core._get_amp_attrs()._amp_level != paddle.core.AmpLevel.O0:
                outcome = Refusal("it is under auto_cast", plan.program.op_names())
            elif _core.writes_overlap(tensors, plan.written):
                reason = "it writes to an input that shares memory"
                outcome, repeats = Refusal(reason, plan.program.op_names()), False
            else:
                try:
                    result = _core.assemble(variant.recipe, plan.run(tensors))
                except Refusal as refusal:
                    outcome = variant.outcome = refusal.detached()
                else:
                    self._latest = route(
                        plan,
                        plan.run,
                        in_paddle=False,
                        written=plan.written,
                        recipe=variant.recipe,
                        direct=plan.direct(),
                    )
                    return result, self._latest
        self._latest = taken = route(outcome, self._in_paddle, in_paddle=True)
        return self._hand_over(taken, arguments.args, arguments.kwargs), taken if repeats else None

    def _hand_over(self, route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reason = str(route.outcome)
        if self._strict:
            raise _core.Error(
                f"{self._name} would run in Paddle, which strict=True forbids: {reason}"
            )
        if reason not in self._logged:
            self._logged.add(reason)
            log.warning("%s runs in Paddle, not Canela: %s", self._name, reason)
        return self._in_paddle(*args, **kwargs)


def _from_numpy(leaf: Any) -> Any:
    return paddle.to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf


def report_on(latest: Iterable[Route | None], plans: Iterable[Plan]) -> Report:
    kernels, fallback_ops, details = 0, [], []
    for outcome in (route.outcome for route in latest if route is not None):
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

    def _wrap(self, function: Callable[..., Any], options: Options) -> None:
        self.function, self.options = function, options
        owner = getattr(function, "__self__", None)
        self.layer = owner if isinstance(owner, Layer) else None
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        # When Paddle traces through it, it must call it rather than rewrite it.
        setattr(self, TransformOptions.TRANSFORM_OPTIONS_ATTR_NAME, _NOT_REWRITTEN)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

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


class Function(Wrapper, Callee):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        parameters = Parameters(function, options.input_spec)
        Callee.__init__(self, name_of(function), function, parameters, options.strict)
        self._wrap(function, options)
        self._planner = Planner(options, self.layer)
        self._families: dict[Hashable, Family] = {}

    def _variant_for(self, arguments: Arguments) -> Variant:
        kind = arguments.kind, self.layer is not None and self.layer.training
        with tracing:
            if kind not in self._families:
                if len(self._families) >= MAX_FAMILIES and not self._strict:
                    return Variant(Refusal("it is called with too many kinds of arguments"))
                self._families[kind] = Family(self.function, self._planner, self._strict)
            family = self._families[kind]
            if variant := family.find(arguments):
                return variant
            if family.drop_outdated():
                self._forget()
            return family.add(arguments)

    def _explain(self) -> Report:
        return report_on([self._latest], self._planner.plans)
