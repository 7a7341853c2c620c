"""Decides when a call needs a new trace, and when a trace needs a new compilation.

Python may branch on sizes, so a trace serves other sizes only if the input spec says so, or if the
function never looked at them. Otherwise each size is traced. Traces that differ only in sizes and
small constants share one plan, which takes those constants as inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import paddle
from paddle.nn import Layer

from canela._core import device_of
from canela._paddle import internals
from canela._paddle.arguments import Arguments, Sizes, fits, wanted_gradients
from canela._paddle.eager import constant_tensor
from canela._paddle.freezer import Freezer
from canela._paddle.options import Options
from canela._paddle.place import place_of
from canela._paddle.plan import Plan
from canela._paddle.program import merge_sizes
from canela._paddle.refusal import Refusal
from canela._paddle.trace import Traced, trace, trace_as_written
from canela._paddle.watch import Guard, Watch

# For one kind of call. Past any of these, calls that would need another trace run in Paddle.
MAX_TRACES = 256
MAX_PLANS = 16
MAX_REFUSALS = 8


@dataclass
class Variant:
    """The result of one trace."""

    outcome: Plan | Refusal
    guard: Guard = field(default_factory=Guard)
    weights: list[paddle.Tensor] = field(default_factory=list)
    """The plan's inputs after the arguments."""
    recipe: Any = None
    sizes: list[Sizes] = field(default_factory=list)
    least_size: int = 0
    """For a dim whose size is -1."""
    numbers: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._weight_types = _types(self.weights)
        self._wanted = wanted_gradients(self.weights)

    def is_current(self) -> bool:
        return self.guard.has_same_contents() and _types(self.weights) == self._weight_types

    def serves(self, arguments: Arguments) -> bool:
        return (
            self.numbers == arguments.numbers
            and all(map(fits, arguments.sizes, self.sizes))
            and _smallest(arguments.sizes, self.sizes) >= self.least_size
            and self.guard.in_same_mode()
            and wanted_gradients(self.weights) == self._wanted
        )


def _types(tensors: list[paddle.Tensor]) -> list[Any]:
    return [(tensor.dtype, tensor.shape, device_of(tensor)) for tensor in tensors]


def _smallest(sizes: list[Sizes], patterns: list[Sizes]) -> float:
    """The smallest size that stands for a -1."""
    pairs = (p for pair in zip(sizes, patterns, strict=True) for p in zip(*pair, strict=True))
    return min((size for size, pattern in pairs if pattern == -1), default=float("inf"))


class Planner:
    """Makes plans, and shares them between traces."""

    def __init__(self, options: Options, layer: Layer | None) -> None:
        self.plans: list[Plan] = []
        self._options = options
        self._by_structure: dict[Hashable, Plan] = {}
        self._freezer = None
        self._live: dict[int, paddle.Tensor] = {}
        """The weights that any trace has written to, by id. No trace may keep them frozen."""
        if options.freeze:
            # A layer that is being deep-copied has no members yet.
            is_whole = hasattr(layer, internals.MEMBERS[-1])
            self._freezer = Freezer(
                layer.sublayers(include_self=True) if layer is not None and is_whole else []
            )

    def variant_of(self, traced: Traced, watch: Watch, arguments: Arguments) -> Variant:
        program, weights = traced.program, list(traced.weights)
        first = len(program.inputs) - len(weights)
        frozen, originals = {}, set()
        if self._freezer:
            for i, snapshot in enumerate(self._freezer.snapshots(weights, watch.layers())):
                if program.inputs[first + i] in program.written:
                    self._live[id(weights[i])] = weights[i]
                elif id(weights[i]) not in self._live:
                    originals.add(id(weights[i]))
                    weights[i] = frozen[program.inputs[first + i]] = snapshot

        place = place_of(program, arguments.tensors + weights, frozen, self._options)
        wanted = tuple(compress(program.inputs, wanted_gradients(arguments.tensors + weights)))
        key = program.structure, place, wanted, tuple(map(id, frozen.values()))
        plan = self._by_structure.get(key)
        widened = program if plan is None else plan.program.widened(program)
        if plan is None or widened is not plan.program:
            plan = Plan(widened, frozen, wanted, place, self._options.strict)
            self._by_structure[key] = plan
            self.plans.append(plan)
        weights += [constant_tensor(program.constants[tensor]) for tensor in widened.lifted]
        guard = watch.guard(originals)
        if frozen:
            guard.lengths.append((self._live, len(self._live)))
        return Variant(plan, guard, weights, traced.recipe)


class Family:
    """The variants for calls that differ only in sizes, numbers and the state of the layers."""

    def __init__(self, function: Callable[..., Any], planner: Planner, strict: bool) -> None:
        self._function = function
        self._planner = planner
        self._strict = strict
        self._variants: list[Variant] = []
        self._seen: list[Sizes] | None = None
        self._traces = self._plans = self._refusals = 0
        self._spec_fails = self._reads_sizes = False
        self._op_names: list[str] = []

    def find(self, arguments: Arguments) -> Variant | None:
        serving = (variant for variant in reversed(self._variants) if variant.serves(arguments))
        return next((variant for variant in serving if variant.is_current()), None)

    def drop_outdated(self) -> bool:
        """Lets go of replaced weights. True if there were any."""
        before = len(self._variants)
        self._variants = [variant for variant in self._variants if variant.is_current()]
        return len(self._variants) < before

    def add(self, arguments: Arguments) -> Variant:
        is_spent = self._traces >= MAX_TRACES or self._plans >= MAX_PLANS
        if self._refusals >= MAX_REFUSALS or (is_spent and not self._strict):
            reason = "its sizes, arguments or attributes keep changing what it computes"
            return Variant(Refusal(reason, self._op_names))
        self._traces += 1
        plans_before = len(self._planner.plans)
        variant = self._trace_as_declared(arguments) or self._trace_as_called(arguments)
        self._plans += len(self._planner.plans) - plans_before
        self._refusals += isinstance(variant.outcome, Refusal) and not self._strict
        outcome = variant.outcome
        self._op_names = outcome.ops if isinstance(outcome, Refusal) else outcome.program.op_names()
        variant.numbers = arguments.numbers
        self._variants.append(variant)
        return variant

    def _trace_as_declared(self, arguments: Arguments) -> Variant | None:
        if self._spec_fails or arguments.declared_sizes == arguments.sizes:
            return None
        watch = Watch()
        try:
            traced = trace(self._function, arguments, arguments.declared_sizes, watch)
        except Refusal:
            self._spec_fails = True
            return None
        return self._variant(traced, watch, arguments, arguments.declared_sizes)

    def _trace_as_called(self, arguments: Arguments) -> Variant:
        watch = Watch()
        try:
            traced = trace(self._function, arguments, arguments.sizes, watch)
        except Refusal as refusal:
            return Variant(refusal.detached(), watch.guard(), sizes=arguments.sizes)
        self._seen = list(map(merge_sizes, self._seen or arguments.sizes, arguments.sizes))
        general = self._trace_for_any_size(arguments, self._seen, traced)
        return general or self._variant(traced, watch, arguments, arguments.sizes)

    def _trace_for_any_size(
        self, arguments: Arguments, sizes: list[Sizes], exact: Traced
    ) -> Variant | None:
        # Paddle's own functions treat sizes of 0 and 1 specially, so those are always traced.
        least_size = 2
        if self._reads_sizes or sizes == arguments.sizes:
            return None
        if _smallest(arguments.sizes, sizes) < least_size:
            return None
        watch = Watch()
        try:
            traced = trace_as_written(self._function, arguments, sizes, watch)
        except Refusal:
            traced = None
        if (
            traced is None
            or watch.read_sizes
            or traced.program.structure != exact.program.structure
            or traced.program.differing_constants(exact.program)
        ):
            self._reads_sizes = True
            return None
        variant = self._variant(traced, watch, arguments, sizes)
        variant.least_size = least_size
        return variant

    def _variant(
        self, traced: Traced, watch: Watch, arguments: Arguments, sizes: list[Sizes]
    ) -> Variant:
        try:
            variant = self._planner.variant_of(traced, watch, arguments)
        except Refusal as refusal:
            variant = Variant(refusal.detached(), watch.guard())
        variant.sizes = sizes
        return variant
