"""A segment as one list of ops, apart from the sizes and numbers that a call gives it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

from canela._paddle.builder import Op, definition_of
from canela._paddle.segment import Entry, Segment
from canela._paddle.sites import Site, Trace
from canela._paddle.tensors import Number, Shape


@functools.cache
def variable_attributes(name: str) -> dict[int, int | None]:
    """The attributes that compiled code can take at run time, each with its slot of operands."""
    if name == "full":
        return {1: None}
    definition = definition_of(name)
    attributes = enumerate(definition.attributes if definition else ())
    kinds = ("scalar", "dim", "dims")
    return {i: slot for i, (_, kind, slot) in attributes if slot is not None and kind in kinds}


def numbers_of(op: Op) -> Iterator[Number]:
    for position in variable_attributes(op.name):
        given = op.attributes[position]
        yield from given if isinstance(given, tuple) else () if given is None else (given,)


def _form(op: Op) -> tuple[Any, ...]:
    """All of it but its operands, and the values of the numbers that may vary."""
    variable = variable_attributes(op.name)
    attributes = [
        (len(given) if isinstance(given, tuple) else type(given)) if i in variable else repr(given)
        for i, given in enumerate(op.attributes)
    ]
    return op.name, *attributes, *map(len, op.operands), op.result_counts


class Program:
    """Values are numbered anew: the inputs that are needed, and then the results of the ops."""

    def __init__(
        self, segment: Segment, outputs: Sequence[int], writes: Collection[tuple[int, int]]
    ) -> None:
        """These are values of the segment."""
        needed = {*outputs, *(value for pair in writes for value in pair)}
        steps: list[tuple[Entry, Site]] = []
        for entry, site in zip(reversed(segment.entries), reversed(segment.sites), strict=True):
            results = range(entry.first, entry.first + len(entry.step.results))
            # Each draw takes a key, so none may be left out.
            if entry.step.draws or not needed.isdisjoint(results):
                needed.update(entry.operands)
                steps.append((entry, site))

        self.inputs = [value for value in segment.inputs if value in needed]
        self.shapes: list[Shape] = [segment.types[value].shape for value in self.inputs]
        self.dtypes = [segment.types[value].dtype for value in self.inputs]
        self.ops: list[Op] = []
        self.sites: list[Site] = []
        """Of each op."""
        self.trace: Trace = []
        self.draws = sum(entry.step.draws for entry, _ in steps)
        self._numbers = {value: i for i, value in enumerate(self.inputs)}
        self._tracked: set[int] = set()
        self._forms: list[Hashable] = []
        has_history = any(segment.types[value].is_tracked for value in outputs)
        for entry, site in reversed(steps):
            self._add_step(segment, entry, site, has_history)

        self.outputs = [self._numbers[value] for value in outputs]
        self.writes = [(self._numbers[first], self._numbers[last]) for first, last in writes]
        self.differentiated = [
            i for i in range(len(self.inputs)) if has_history and i in self._tracked
        ]
        self.numbers = [number for op in self.ops for number in numbers_of(op)]
        self.key = (
            tuple(zip(self.dtypes, map(len, self.shapes), strict=False)),
            tuple(zip(self._forms, (op.operands for op in self.ops), strict=True)),
            (tuple(self.outputs), tuple(self.writes), tuple(self.differentiated)),
        )
        """Equal for programs that differ only in sizes and numbers."""

    def _add_step(self, segment: Segment, entry: Entry, site: Site, has_gradients: bool) -> None:
        step = entry.step
        numbers: list[Any] = []
        for value, use in zip(entry.operands, step.operands, strict=True):
            numbers.append(self._numbers.get(value))
            if use and use.is_tracked:
                self._tracked.add(numbers[-1])
            elif use and has_gradients and segment.types[value].is_tracked:
                numbers[-1] = len(self.shapes)
                self._add_op(Op("stop_gradient", ((self._numbers[value],),), (), (1,)), site)
                self.shapes.append(use.shape)
        first = len(self._forms)
        numbers += range(len(self.shapes), len(self.shapes) + len(step.types) - len(numbers))
        self.shapes += [type_.shape for type_ in step.types[len(entry.operands) :]]
        for op in step.ops:
            operands = tuple(tuple(numbers[n] for n in slot) for slot in op.operands)
            self._add_op(op._replace(operands=operands), site)
        for value, result in enumerate(step.results, entry.first):
            self._numbers[value] = numbers[result.number]
        kinds = frozenset((t.dtype, len(t.shape), t.is_tracked) for t in step.operands if t)
        self.trace.append((site, kinds, self._forms[first:]))

    def _add_op(self, op: Op, site: Site) -> None:
        self.ops.append(op)
        self.sites.append(site)
        self._forms.append(_form(op))
