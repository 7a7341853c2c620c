"""A segment as one list of ops, apart from the sizes and numbers that a call gives it."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from canela._paddle.builder import Op
from canela._paddle.segment import Segment
from canela._paddle.sites import Site, Trace
from canela._paddle.tensors import Number, Shape
from canela._paddle.variables import group_uses


class Example(NamedTuple):
    """The sizes and numbers that one call gives a program."""

    shapes: list[Shape]
    """The shape of each of the program's values."""
    numbers: list[Number]


class Program:
    """Values are numbered anew: the inputs that are needed, and then the results of the ops."""

    def __init__(
        self,
        segment: Segment,
        outputs: Sequence[int],
        writes: Collection[tuple[int, int]],
        visible: Collection[int],
    ) -> None:
        """The collections hold segment values. Python will have a tensor for each `visible` one."""
        needed = {*outputs, *(value for pair in writes for value in pair)}
        positions = []
        for position, (step, operands, first) in reversed(list(enumerate(segment.entries))):
            # Each draw takes a key, so none may be left out.
            if step.draws or not needed.isdisjoint(range(first, first + len(step.results))):
                needed.update(operands)
                positions.append(position)

        self.positions = positions[::-1]
        """The positions in the segment of the steps that are not dead."""
        groups = group_uses(segment, self.positions, outputs, visible)
        self.variable_at = {use: i for i, group in enumerate(groups) for use in group}
        self.variables: list[int] = []
        """For each variable (see `variables.py`), the segment value that gets its gradient."""
        self._variable_numbers: list[int] = []
        self.inputs = [value for value in segment.inputs if value in needed]
        self.dtypes = [segment.types[value].dtype for value in self.inputs]
        self.ops: list[Op] = []
        self.sites: list[Site] = []
        """The site of each op."""
        self.trace: Trace = []
        self.draws = sum(segment.entries[position].step.draws for position in positions)
        self._steps: list[tuple[int, list[int]]] = []
        """Each step's position, and its operands that get a `variable` or `stop_gradient` op."""
        self._numbers = {value: i for i, value in enumerate(self.inputs)}
        self._count = len(self.inputs)
        self._forms: list[Hashable] = []
        has_gradients = bool(groups) or any(segment.entries[p].step.targets for p in positions)
        for position in self.positions:
            self._add_step(segment, position, has_gradients)

        self.outputs = [self._numbers[value] for value in outputs]
        self.writes = [(self._numbers[first], self._numbers[last]) for first, last in writes]
        self.shapes, self.numbers = self.example_in(segment)
        self.key = (
            tuple(zip(self.dtypes, map(len, self.shapes), strict=False)),
            tuple(zip(self._forms, (op.operands for op in self.ops), strict=True)),
            (tuple(self.outputs), tuple(self.writes)),
        )
        """A key that is equal for programs that differ only in sizes and numbers."""

    def example_in(self, segment: Segment) -> Example:
        """Returns the sizes and numbers of any segment that has this program's outline."""
        entries, types = segment.entries, segment.types
        shapes = [types[value].shape for value in self.inputs]
        numbers: list[Number] = []
        for position, marked in self._steps:
            step, operands, _ = entries[position]
            for i in marked:
                shapes.append(types[operands[i]].shape)
            shapes += step.shapes
            numbers += step.numbers
        return Example(shapes, numbers)

    def _add_step(self, segment: Segment, position: int, has_gradients: bool) -> None:
        (step, operands, first), site = segment.entries[position], segment.sites[position]
        numbers: list[Any] = []
        marked: list[int] = []

        def mark(name: str, i: int) -> int:
            self._add_op(Op(name, ((numbers[i],),), (), (1,)), name, site)
            marked.append(i)
            return self._count + len(marked) - 1

        for i, (value, use) in enumerate(zip(operands, step.operands, strict=True)):
            numbers.append(self._numbers.get(value))
            if (variable := self.variable_at.get((position, i))) is not None:
                if variable == len(self.variables):
                    self.variables.append(value)
                    self._variable_numbers.append(mark("variable", i))
                numbers[i] = self._variable_numbers[variable]
            elif has_gradients and use and not use.is_tracked and segment.types[value].is_tracked:
                numbers[i] = mark("stop_gradient", i)
        self._count += len(marked) + len(step.shapes)
        numbers += range(self._count - len(step.shapes), self._count)
        for op, form in zip(step.ops, step.forms, strict=True):
            slots = tuple([tuple([numbers[n] for n in slot]) for slot in op.operands])
            self._add_op(Op(op.name, slots, op.attributes, op.result_counts), form, site)
        for value, result in enumerate(step.results, first):
            self._numbers[value] = numbers[result.number]
        self._steps.append((position, marked))
        self.trace.append((site, step.kinds, step.forms))

    def _add_op(self, op: Op, form: Hashable, site: Site) -> None:
        self.ops.append(op)
        self.sites.append(site)
        self._forms.append(form)
