"""Runs the segments that have one sequence of steps, one set of sizes and one ending."""

from __future__ import annotations

import collections
import copy
from collections.abc import Callable, Sequence

import paddle
from paddle import Tensor

from canela._core import Executable
from canela._paddle import autograd, internals
from canela._paddle.program import Example, Program
from canela._paddle.segment import Ending, Entry, Segment
from canela._paddle.variants import Variant


class Piece:
    """Kernels compute what owns its memory. Paddle's own view ops then make the views of it."""

    def __init__(
        self, segment: Segment, ending: Ending, variant_for: Callable[[Program], Variant]
    ) -> None:
        self._kept = ending.kept
        self._inputs = list(segment.inputs)
        self._homes = {last: first for first, last in ending.written}
        self._views: list[Entry] = []
        self._outputs = self._plan_views(segment, ending)
        # Autograd must see these writes, or they change a shape. So they become results, which
        # Paddle then assigns.
        types = segment.types
        self._assigned = [
            (first, last)
            for first, last in ending.written
            if types[last].is_tracked or types[first][:2] != types[last][:2]
        ]
        self._outputs += [last for _, last in self._assigned]
        self._is_tracked = any(types[value].is_tracked for value in (*self._outputs, *self._kept))
        writes = [pair for pair in ending.written if pair not in self._assigned]
        self._program = program = Program(segment, self._outputs, writes)

        self.draws = program.draws
        self.variant = variant_for(program) if self._outputs or writes else None
        self.numbers: list[Tensor] = []
        self.operands: list[int] = []
        """The positions of the compiled code's inputs, among those of `run`."""
        positions = {value: i for i, value in enumerate(self._inputs)}
        if self.variant:
            self.numbers = self.variant.number_inputs(Example(program.shapes, program.numbers))
            self.operands = [positions[program.inputs[i]] for i in self.variant.operands]
            self.operands += range(len(self._inputs), len(self._inputs) + len(self.numbers))
        count = len(positions) + len(self.numbers)
        places = positions | {value: i for i, value in enumerate(self._outputs, count)}
        self._assignments = [(places[first], places[last]) for first, last in self._assigned]
        places |= {last: places[first] for last, first in self._homes.items()}
        places |= {view.first: i for i, view in enumerate(self._views, count + len(self._outputs))}
        self._view_makers = [(step.make_view, places[base]) for step, (base, *_), _ in self._views]
        self._returned = [places[value] for value in self._kept]
        self.written = [positions[first] for first, _ in ending.written]
        self.viewed = [positions[v] for view in self._views if (v := view.operands[0]) in positions]

    def resized(self, segment: Segment) -> Piece | None:
        """For a segment with the same outline, if its compiled code serves that too."""
        piece = copy.copy(self)
        if self.variant:
            if self.variant.misfit(example := self._program.example_in(segment)):
                return None
            piece.numbers = self.variant.number_inputs(example)
        piece._view_makers = [
            (segment.maker(view.first).step.make_view, base)
            for view, (_, base) in zip(self._views, self._view_makers, strict=True)
        ]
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
        self._views = [views[value] for value in sorted(remade)]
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
        """Takes the segment's inputs and then `numbers`. Gives a tensor for each kept value."""
        if self._is_tracked and not internals.is_grad_enabled():
            with paddle.enable_grad():
                return self.run(inputs, seed)
        results = self._compute(self.variant, inputs, seed) if self.variant else []
        if not self._views and not self._assigned:
            return results
        real = [*inputs, *results]
        for old, new in self._assignments:
            _assign(real[new], real[old])
        for make_view, base in self._view_makers:
            real.append(make_view(real[base]))
        return [real[i] for i in self._returned]

    def _compute(
        self, variant: Variant, inputs: Sequence[Tensor], seed: int | None
    ) -> list[Tensor]:
        operands = [inputs[i] for i in self.operands]
        if not variant.differentiated:
            return variant.executable.run_on_paddle(operands, seed)
        for first, _ in self._assigned:  # The backward pass may read what is about to be replaced.
            if (position := self._inputs.index(first)) in self.operands:
                operands[self.operands.index(position)] = inputs[position].clone()
        results, tape = variant.executable.record_on_paddle(operands, seed)
        autograd.join(tape, operands, variant.names, variant.differentiated, results)
        return results


def _assign(new: Tensor, old: Tensor) -> None:
    if (new.dtype, new.shape) != (old.dtype, old.shape):
        internals.mark_written(old)
        internals.become(old, new)
    elif old.is_contiguous():
        # Assigning a constant would leave the old elements their gradient.
        paddle.assign(new, old.zero_() if new.stop_gradient else old)
    else:
        old[...] = new
