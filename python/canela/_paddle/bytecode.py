"""`full_graph=False`: Paddle's bytecode tracer finds the graphs, and Canela runs each."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import paddle
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer
from paddle.jit.sot.utils.envs import min_graph_size_guard

from canela._core import device_of
from canela._paddle import trace
from canela._paddle.arguments import Arguments, Parameters
from canela._paddle.callee import NEEDS_GRADIENTS, Callee, needs_gradients
from canela._paddle.function import Wrapper, name_of, report_on, tracing
from canela._paddle.options import Options
from canela._paddle.plan import Plan
from canela._paddle.refusal import Announcer, Refusal
from canela._paddle.variants import Planner, Variant
from canela._paddle.watch import Watch
from canela._report import Report

# Paddle shares its graphs between all callers of a function, whatever their back end. So the
# caller, not the graph, decides who runs it.
_caller: contextvars.ContextVar[tuple[BytecodeFunction, list[Plan | Refusal]] | None] = (
    contextvars.ContextVar("caller", default=None)
)
_paddle_call = PartialProgramLayer.sot_call


def _call_graph(layer: PartialProgramLayer, inputs: Any) -> Any:
    if (caller := _caller.get()) is None:
        return _paddle_call(layer, inputs)
    function, outcomes = caller
    graph = function.graph_for(layer)
    results = graph(inputs)
    outcomes.append(graph._latest.outcome)
    return results


PartialProgramLayer.sot_call = _call_graph


class Graph(Callee):
    def __init__(self, layer: PartialProgramLayer, planner: Planner, announcer: Announcer) -> None:
        in_paddle = functools.partial(_paddle_call, layer)
        super().__init__(in_paddle, Parameters(in_paddle, None), announcer)
        self._layer = layer
        self._planner = planner
        self._variants: dict[tuple[str | None, ...], Variant] = {}

    def _variant_for(self, arguments: Arguments) -> Variant:
        devices = tuple(map(device_of, [*arguments.tensors, *self._layer._params]))
        with tracing:
            if devices not in self._variants:
                self._variants[devices] = self._read(arguments)
            return self._variants[devices]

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
            return self._planner.variant_of(traced, Watch(), arguments)
        except Refusal as refusal:
            return Variant(refusal.detached())


class BytecodeFunction(Wrapper):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._wrap(function, options)
        self._parameters = Parameters(function, options.input_spec)
        self._planner = Planner(options, self.layer)
        self._graphs: dict[PartialProgramLayer, Graph] = {}
        self._announcer = Announcer(name_of(function), options.strict)
        self._latest: list[Plan | Refusal] = []

    @functools.cached_property
    def _translated(self) -> Callable[..., Any]:
        return paddle.jit.to_static(self.function, backend=None, full_graph=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not paddle.in_dynamic_mode():
            return trace.converted(self.function)(*args, **kwargs)
        self._parameters.check(args, kwargs)
        # Paddle would reuse a graph traced under `no_grad`, and the gradients would be lost.
        if needs_gradients(self._tensors(args, kwargs)):
            self._latest = [refusal := Refusal(NEEDS_GRADIENTS)]
            self._announcer.announce(refusal)
            return self.function(*args, **kwargs)
        outcomes: list[Plan | Refusal] = []
        token = _caller.set((self, outcomes))
        try:
            # Paddle would leave a graph of under ten ops to its eager kernels.
            with min_graph_size_guard(0):
                return self._translated(*args, **kwargs)
        finally:
            _caller.reset(token)
            self._latest = outcomes

    def _tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[paddle.Tensor]:
        leaves = paddle.utils.flatten((args, kwargs))
        yield from (leaf for leaf in leaves if isinstance(leaf, paddle.Tensor))
        if self.layer is not None and not self.options.freeze:
            yield from self.layer.parameters()

    def graph_for(self, layer: PartialProgramLayer) -> Graph:
        if layer not in self._graphs:
            self._graphs[layer] = Graph(layer, self._planner, self._announcer)
        return self._graphs[layer]

    def _explain(self) -> Report:
        return report_on(self._latest, self._planner.plans)
