"""The Python half of the dispatcher."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from canela import _core
from canela._paddle import internals, nested
from canela._paddle.arguments import Arguments, Parameters, wanted_gradients
from canela._paddle.refusal import Announcer, Refusal
from canela._paddle.route import Route
from canela._paddle.trace import converted
from canela._paddle.variants import Variant


class Callee(_core.Dispatcher):
    """Runs a call that the dispatcher has not seen, and tells it how to run the next."""

    def __init__(
        self, in_paddle: Callable[..., Any], parameters: Parameters, announcer: Announcer
    ) -> None:
        super().__init__()
        self._in_paddle = in_paddle
        self._parameters = parameters
        self._announcer = announcer

    def _variant_for(self, arguments: Arguments) -> Variant:
        raise NotImplementedError

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Route | None]:
        """Gives the result, and the route if an equal call may take it too."""
        if not paddle.in_dynamic_mode():
            return converted(self._in_paddle)(*args, **kwargs), None
        try:
            if any(isinstance(leaf, np.ndarray) for leaf in nested.leaves((args, kwargs))):
                args, kwargs = nested.map_leaves(_from_numpy, (args, kwargs))
                return self(*args, **kwargs), None
            arguments = Arguments(self._parameters, args, kwargs)
        except Refusal as error:
            refusal = error.detached()
        else:
            return self._run(arguments, self._variant_for(arguments))
        self._latest = Route(refusal, self._in_paddle, in_paddle=True)
        self._announcer.announce(refusal)
        return self._in_paddle(*args, **kwargs), None

    def _run(self, arguments: Arguments, variant: Variant) -> tuple[Any, Route | None]:
        tensors = arguments.tensors + variant.weights
        route = functools.partial(
            Route,
            items=variant.guard.modes + variant.guard.contents,
            lengths=variant.guard.lengths,
            weights=variant.weights,
            wanted=wanted_gradients(tensors) if paddle.is_grad_enabled() else None,
            objects=arguments.objects,
        )

        def hand_over(refusal: Refusal) -> tuple[Any, Route]:
            self._latest = taken = route(refusal, self._in_paddle, in_paddle=True)
            self._announcer.announce(refusal)
            return self._in_paddle(*arguments.args, **arguments.kwargs), taken

        plan = variant.outcome
        if isinstance(plan, Refusal):
            return hand_over(plan)
        if internals.casts_automatically():
            return hand_over(Refusal("it is under auto_cast", plan.program.op_names()))
        if _core.writes_overlap(tensors, plan.written):
            reason = "it writes to an input that shares memory"
            return hand_over(Refusal(reason, plan.program.op_names()))[0], None
        try:
            outputs = plan.run(tensors)
        except Refusal as error:
            variant.outcome = refusal = error.detached()
        else:
            self._latest = taken = route(
                plan,
                plan.run,
                in_paddle=False,
                written=plan.written,
                recipe=variant.recipe,
                direct=plan.direct(),
            )
            return _core.assemble(variant.recipe, outputs), taken
        return hand_over(refusal)


def _from_numpy(leaf: Any) -> Any:
    return paddle.to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf
