"""Runs a segment: kernels compute the tensors that own memory, and Paddle remakes their views."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import paddle
from paddle import Tensor

from canela._core import Executable, Joiner
from canela._paddle import internals
from canela._paddle.derivative import Forward
from canela._paddle.program import Example, Program
from canela._paddle.segment import Ending, Segment
from canela._paddle.variants import Variant


class Action(NamedTuple):
    """What is left to do for one value after the kernels. `SegmentRunner.run` defines positions."""

    value: int
    position: int
    base: int | None
    """The position of the tensor that the value is a view of, or None if a kernel computes it."""
    target: int | None
    """The position of the input that the value overwrites, if any."""
    variables: list[int]


class SegmentRunner:
    """Runs all the segments that have the same steps, the same input types and the same ending."""

    def __init__(
        self,
        segment: Segment,
        ending: Ending,
        variant_for: Callable[[Program], Variant],
        derive: Callable[..., list[Tensor]],
    ) -> None:
        self._kept, self._derive = ending.kept, derive
        self._homes = {last: first for first, last in ending.written}
        """Maps the last value of each overwritten input to its first."""
        self._views: dict[int, int] = {}
        """Maps each view that Paddle remakes after the kernels to its base. Both are values."""
        self._outputs = self._plan_views(segment, ending)
        # Autograd must see these writes, or they change a shape. So they become results, which
        # Paddle then assigns.
        types = segment.types
        assigned = {
            last: first
            for first, last in ending.written
            if types[last].is_tracked or types[first][:2] != types[last][:2]
        }
        self._outputs += assigned
        self._is_tracked = any(types[value].is_tracked for value in (*self._outputs, *self._kept))
        writes = [(first, last) for first, last in ending.written if last not in assigned]
        self._program = program = Program(segment, self._outputs, writes, {*self._kept, *assigned})

        self.draws = program.draws
        self.variant = variant_for(program) if self._outputs or writes else None
        self.numbers: list[Tensor] = []
        self.operands: list[int] = []
        """The positions of the inputs of `run` that the compiled code takes."""
        positions = {value: i for i, value in enumerate(segment.inputs)}
        if self.variant:
            self.numbers = self.variant.number_inputs(Example(program.shapes, program.numbers))
            self.operands = [positions[program.inputs[i]] for i in self.variant.operands]
            self.operands += range(len(positions), len(positions) + len(self.numbers))
        frozen = {positions[value] for value in program.inputs}.difference(self.operands)
        self._recorded = [*self.operands, *sorted(frozen)]
        self.written = [positions[first] for first, _ in ending.written]
        self.viewed = [positions[base] for base in self._views.values() if base in positions]
        self._plan_actions(positions, assigned)
        self._adopt(segment)

    def _plan_actions(self, positions: dict[int, int], assigned: dict[int, int]) -> None:
        variables = collections.defaultdict(list)
        for variable, value in enumerate(self._program.variables):
            variables[value].append(variable)
        self._links = [(i, positions[value]) for value in positions for i in variables[value]]
        self._first_output = len(positions) + len(self.numbers)
        made = {v: i for i, v in enumerate([*self._outputs, *self._views], self._first_output)}
        overwritten = {last: positions[first] for last, first in self._homes.items()}
        positions = positions | made | overwritten
        self._actions = [
            Action(
                value,
                made[value],
                positions[self._views[value]] if value in self._views else None,
                positions[assigned[value]] if value in assigned else None,
                variables[value],
            )
            for value in sorted(made)
            if self._program.variables or value in self._views or value in assigned
        ]
        self._returned = [positions[value] for value in self._kept]

    def _adopt(self, segment: Segment) -> None:
        """Takes the segment's view ops and derivative, which depend on its sizes and numbers."""
        self._view_makers = {value: segment.maker(value).step.make_view for value in self._views}
        if self._program.variables:
            values = [*segment.inputs, *[None] * len(self.numbers)]
            inputs = [values[position] for position in self._recorded]
            steps = segment.entries, segment.types, segment.device
            forward = Forward(self._program, *steps, inputs, self._outputs)
            self._derivative = functools.partial(self._derive, forward)

    def resized(self, segment: Segment) -> SegmentRunner | None:
        """Returns a copy for a segment of the same outline, or None if the variant does not fit."""
        runner = copy.copy(self)
        if self.variant:
            if self.variant.misfit(example := self._program.example_in(segment)):
                return None
            runner.numbers = self.variant.number_inputs(example)
        runner._adopt(segment)
        return runner

    def _plan_views(self, segment: Segment, ending: Ending) -> list[int]:
        """Decides which views Paddle remakes, and returns the values that kernels must compute."""
        views = {entry.first: entry for entry in segment.entries if entry.step.is_view}
        owners: dict[int, int] = {}
        for value, entry in views.items():
            owners[value] = owners.get(entry.operands[0], entry.operands[0])
        sharers = collections.Counter(owners.get(value, value) for value in ending.kept)
        outputs: dict[int, None] = {}
        remade = set()
        for value in ending.kept:
            owner = owners.get(value, value)
            is_real = owner in segment.inputs or owner in self._homes
            # A view whose memory nothing else reaches may as well be a tensor of its own.
            if not is_real and sharers[owner] == 1:
                owner = value if ending.is_last or segment.types[value].is_dense else owner
            if not is_real:
                outputs[owner] = None
            while value != owner:
                remade.add(value)
                value = views[value].operands[0]
        self._views = {value: views[value].operands[0] for value in sorted(remade)}
        return list(outputs)

    def direct(self) -> Executable | None:
        """Returns the compiled code if `run` would only call it, so the dispatcher can instead."""
        is_plain = not self._is_tracked and tuple(self._outputs) == self._kept
        return self.variant.executable if self.variant and is_plain else None

    def declared_sizes(self) -> dict[int, list[int]]:
        """After a run, returns the shape of each output that varies, with -1 for such a size."""
        shapes = self.variant.output_shapes() if self.variant else ()
        return {v: shape for v, shape in zip(self._outputs, shapes, strict=False) if -1 in shape}

    def run(self, inputs: Sequence[Tensor], seed: int | None = None) -> list[Tensor]:
        """Takes the segment's inputs and then `numbers`, and returns a tensor for each kept value.

        A position counts `inputs`, then the outputs of the compiled code, then the remade views.
        """
        if self._is_tracked and not internals.is_grad_enabled():
            with paddle.enable_grad():
                return self.run(inputs, seed)
        joiner, results = None, []
        if self.variant and self._program.variables:
            recorded, count = [inputs[i] for i in self._recorded], len(self.operands)
            joiner = Joiner(self.variant.executable, recorded, count, seed, self._derivative)
            results = joiner.outputs
            for variable, position in self._links:
                joiner.link(variable, inputs[position])
        elif self.variant:
            operands = [inputs[i] for i in self.operands]
            results = self.variant.executable.run_on_paddle(operands, seed)
        if not self._actions:
            return results
        real = [*inputs, *results, *[None] * len(self._views)]
        for value, position, base, target, variables in self._actions:
            if base is not None:
                real[position] = self._view_makers[value](real[base])
            elif joiner:
                real[position] = joiner.attach(position - self._first_output)
            if target is not None:
                _assign(real[position], real[target])
            for variable in variables:
                assert joiner is not None
                joiner.link(variable, real[position if target is None else target])
        return [real[i] for i in self._returned]


def _assign(new: Tensor, old: Tensor) -> None:
    if (new.dtype, new.shape) != (old.dtype, old.shape):
        internals.mark_written(old)
        internals.become(old, new)
    elif old.is_contiguous():
        # Assigning a constant would leave the old elements their gradient.
        paddle.assign(new, old.zero_() if new.stop_gradient else old)
    else:
        old[...] = new
