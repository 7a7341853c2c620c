"""`full_graph=False`: Paddle's bytecode tracer finds the graphs, and Canela runs each."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import paddle

from canela._paddle import internals, trace
from canela._paddle.arguments import Parameters
from canela._paddle.function import Function
from canela._paddle.options import Options
from canela._paddle.plan import Plan
from canela._paddle.refusal import Refusal
from canela._paddle.wrapper import Wrapper, report_on
from canela._report import Report

# Paddle shares its graphs between all callers of a function, whatever their back end. So the
# caller, not the graph, decides who runs it.
_caller: contextvars.ContextVar[tuple[BytecodeFunction, list[Plan | Refusal]] | None] = (
    contextvars.ContextVar("caller", default=None)
)
_run_in_paddle = getattr(*internals.RUN_GRAPH)


def _run_graph(graph: Any, *args: Any, **kwargs: Any) -> Any:
    if (caller := _caller.get()) is None:
        return _run_in_paddle(graph, *args, **kwargs)
    function, outcomes = caller
    compiled = function.compiled(graph)
    results = compiled(*args, **kwargs)
    outcomes.append(compiled._latest.outcome)
    return results


setattr(*internals.RUN_GRAPH, _run_graph)


class BytecodeFunction(Wrapper):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._wrap(function, options)
        self._parameters = Parameters(function, options.input_spec)
        self._planner, self._announcer = self._new_state()
        self._graphs: dict[Any, Function] = {}
        self._latest: list[Plan | Refusal] = []

    @functools.cached_property
    def _translated(self) -> Callable[..., Any]:
        return paddle.jit.to_static(self.function, backend=None, full_graph=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not paddle.in_dynamic_mode():
            return trace.converted(self.function)(*args, **kwargs)
        self._parameters.check(args, kwargs)
        if self.example is None:
            self._note_example(args, kwargs)
        outcomes: list[Plan | Refusal] = []
        token = _caller.set((self, outcomes))
        try:
            with internals.graphs_of_any_size():
                return self._translated(*args, **kwargs)
        finally:
            _caller.reset(token)
            self._latest = outcomes

    def compiled(self, graph: Any) -> Function:
        """Traces it again: Paddle's own trace has no gradients if it was made under `no_grad`."""
        if graph not in self._graphs:
            source, specs = internals.source_of(graph)
            options = dataclasses.replace(self.options, input_spec=specs)
            self._graphs[graph] = Function(source, options, (self._planner, self._announcer))
        return self._graphs[graph]

    def _explain(self) -> Report:
        return report_on(self._latest, self._planner.plans)
