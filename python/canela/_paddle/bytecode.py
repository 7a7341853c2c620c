"""`full_graph=False`: Paddle's bytecode tracer finds the graphs, and Canela runs each."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import paddle
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer
from paddle.jit.sot.utils.envs import min_graph_size_guard

from canela._paddle import trace
from canela._paddle.arguments import Arguments, Parameters
from canela._paddle.function import Callee, Wrapper, name_of, report_on, tracing
from canela._paddle.options import Options
from canela._paddle.refusal import Refusal
from canela._paddle.variants import Planner, Variant
from canela._paddle.watch import Watch
from canela._report import Report

# Paddle shares its graphs between all callers of a function, whatever their back end. So the
# caller, not the graph, decides who runs it.
_caller: contextvars.ContextVar[tuple[BytecodeFunction, list[Graph]] | None] = (
    contextvars.ContextVar("caller", default=None)
)
_paddle_call = PartialProgramLayer.sot_call


def _call_graph(layer: PartialProgramLayer, inputs: Any) -> Any:
    if (caller := _caller.get()) is None:
        return _paddle_call(layer, inputs)
    function, called = caller
    graph = function.graph_for(layer)
    called.append(graph)
    return graph(inputs)


PartialProgramLayer.sot_call = _call_graph


class Graph(Callee):
    def __init__(
        self, layer: PartialProgramLayer, name: str, planner: Planner, strict: bool
    ) -> None:
        in_paddle = functools.partial(_paddle_call, layer)
        super().__init__(f"a graph of {name}", in_paddle, Parameters(in_paddle, None), strict)
        self._layer = layer
        self._planner = planner
        self._variant: Variant | None = None

    def _variant_for(self, arguments: Arguments) -> Variant:
        with tracing:
            if self._variant is None:
                self._variant = self._read(arguments)
            return self._variant

    def _read(self, arguments: Arguments) -> Variant:
        layer = self._layer
        outputs = layer._outputs.quick_restore(layer._outputs.var_list)
        try:
            traced = trace.read(
                layer._origin_main_program,
                layer._inputs.var_list,
                arguments.names,
                layer._params,
                layer._param_values,
                outputs,
            )
            return self._planner.variant_of(traced, Watch())
        except Refusal as refusal:
            return Variant(refusal.detached())


class BytecodeFunction(Wrapper):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._wrap(function, options)
        self._parameters = Parameters(function, options.input_spec)
        self._planner = Planner(options, self.layer)
        self._graphs: dict[PartialProgramLayer, Graph] = {}
        self._called: list[Graph] = []

    @functools.cached_property
    def _translated(self) -> Callable[..., Any]:
        return paddle.jit.to_static(self.function, backend=None, full_graph=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not paddle.in_dynamic_mode():
            return trace.converted(self.function)(*args, **kwargs)
        self._parameters.check(args, kwargs)
        called: list[Graph] = []
        token = _caller.set((self, called))
        try:
            # Paddle would leave a graph of under ten ops to its eager kernels.
            with min_graph_size_guard(0):
                return self._translated(*args, **kwargs)
        finally:
            _caller.reset(token)
            self._called = called

    def graph_for(self, layer: PartialProgramLayer) -> Graph:
        if layer not in self._graphs:
            name = name_of(self.function)
            self._graphs[layer] = Graph(layer, name, self._planner, self.options.strict)
        return self._graphs[layer]

    def _explain(self) -> Report:
        return report_on((graph._latest for graph in self._called), self._planner.plans)
