"""Runs the segments that have one sequence of steps, one set of sizes and one ending."""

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
    """What is left to do for one value, once the kernels have run. Places are as in `Piece.run`."""

    value: int
    place: int
    base: int | None
    """The place of the tensor that it is a view of. Otherwise it is an output."""
    target: int | None
    """The place of the input that it overwrites."""
    variables: list[int]


class Piece:
    """Kernels compute what owns its memory. Paddle's own view ops then make the views of it."""

    def __init__(
        self,
        segment: Segment,
        ending: Ending,
        variant_for: Callable[[Program], Variant],
        derive: Callable[..., list[Tensor]],
    ) -> None:
        self._kept, self._derive = ending.kept, derive
        self._homes = {last: first for first, last in ending.written}
        self._views: dict[int, int] = {}
        """The base of each view that is made again."""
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
        """The positions of the compiled code's inputs, among those of `run`."""
        places = {value: i for i, value in enumerate(segment.inputs)}
        if self.variant:
            self.numbers = self.variant.number_inputs(Example(program.shapes, program.numbers))
            self.operands = [places[program.inputs[i]] for i in self.variant.operands]
            self.operands += range(len(places), len(places) + len(self.numbers))
        frozen = {places[value] for value in program.inputs}.difference(self.operands)
        self._recorded = [*self.operands, *sorted(frozen)]
        self.written = [places[first] for first, _ in ending.written]
        self.viewed = [places[base] for base in self._views.values() if base in places]
        self._plan_actions(places, assigned)
        self._adopt(segment)

    def _plan_actions(self, places: dict[int, int], assigned: dict[int, int]) -> None:
        variables = collections.defaultdict(list)
        for variable, value in enumerate(self._program.variables):
            variables[value].append(variable)
        self._links = [(i, place) for value, place in places.items() for i in variables[value]]
        self._first_output = len(places) + len(self.numbers)
        made = {v: i for i, v in enumerate([*self._outputs, *self._views], self._first_output)}
        places = places | made | {last: places[first] for last, first in self._homes.items()}
        self._actions = [
            Action(
                value,
                made[value],
                places[self._views[value]] if value in self._views else None,
                places[assigned[value]] if value in assigned else None,
                variables[value],
            )
            for value in sorted(made)
            if self._program.variables or value in self._views or value in assigned
        ]
        self._returned = [places[value] for value in self._kept]

    def _adopt(self, segment: Segment) -> None:
        """Takes what depends on sizes."""
        self._view_makers = {value: segment.maker(value).step.make_view for value in self._views}
        if self._program.variables:
            values = [*segment.inputs, *[None] * len(self.numbers)]
            inputs = [values[place] for place in self._recorded]
            steps = segment.entries, segment.types, segment.device
            forward = Forward(self._program, *steps, inputs, self._outputs)
            self._derivative = functools.partial(self._derive, forward)

    def resized(self, segment: Segment) -> Piece | None:
        """For a segment with the same outline, if its compiled code serves that too."""
        piece = copy.copy(self)
        if self.variant:
            if self.variant.misfit(example := self._program.example_in(segment)):
                return None
            piece.numbers = self.variant.number_inputs(example)
        piece._adopt(segment)
        return piece

    def _plan_views(self, segment: Segment, ending: Ending) -> list[int]:
        """Gives the values that kernels must compute."""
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
            # Nothing else reaches its memory, so it may as well be a tensor of its own.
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
        """Its compiled code, if running that is all that it does."""
        is_plain = not self._is_tracked and tuple(self._outputs) == self._kept
        return self.variant.executable if self.variant and is_plain else None

    def declared_sizes(self) -> dict[int, list[int]]:
        """Once it has run: the sizes of those of its results that vary, with -1 where they do."""
        if self.variant and self.variant.output_sizes is None:
            shapes = (shape for _, _, shape in self.variant.executable.outputs())
            self.variant.output_sizes = [
                [n if isinstance(n, int) else -1 for n in s] for s in shapes
            ]
        sizes = self.variant and self.variant.output_sizes
        return {
            v: shape for v, shape in zip(self._outputs, sizes or (), strict=False) if -1 in shape
        }

    def run(self, inputs: Sequence[Tensor], seed: int | None = None) -> list[Tensor]:
        """Takes the segment's inputs and then `numbers`. Gives a tensor for each kept value.

        A place counts these, then the outputs, then the views.
        """
        if self._is_tracked and not internals.is_grad_enabled():
            with paddle.enable_grad():
                return self.run(inputs, seed)
        joiner, results = None, []
        if self.variant and self._program.variables:
            recorded, count = [inputs[i] for i in self._recorded], len(self.operands)
            joiner = Joiner(self.variant.executable, recorded, count, seed, self._derivative)
            results = joiner.outputs
            for variable, place in self._links:
                joiner.link(variable, inputs[place])
        elif self.variant:
            operands = [inputs[i] for i in self.operands]
            results = self.variant.executable.run_on_paddle(operands, seed)
        if not self._actions:
            return results
        real = [*inputs, *results, *[None] * len(self._views)]
        for value, place, base, target, variables in self._actions:
            if base is not None:
                real[place] = self._view_makers[value](real[base])
            elif joiner:
                real[place] = joiner.attach(place - self._first_output)
            if target is not None:
                _assign(real[place], real[target])
            for variable in variables:
                assert joiner is not None
                joiner.link(variable, real[place if target is None else target])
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
