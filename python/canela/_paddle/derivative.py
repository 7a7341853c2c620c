"""The backward pass of a segment as a segment, so that it can be differentiated in turn.

It repeats the forward pass, with the same random keys, and ends in one `grad` step.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import paddle
from paddle import Tensor

from canela._core import Error
from canela._paddle import nested
from canela._paddle.leaf import LEAVES
from canela._paddle.program import Program
from canela._paddle.segment import Ending, Entry, Segment
from canela._paddle.sites import Site
from canela._paddle.step import Operand, Step, step_for
from canela._paddle.tensors import Type


class Forward(NamedTuple):
    """A segment that has run, without its tensors."""

    program: Program
    entries: list[Entry]
    types: list[Type]
    device: str | None
    inputs: Sequence[int | None]
    """The value of each tensor that the call's recording holds. None stands for a number input."""
    outputs: Sequence[int]


def segment_for(
    forward: Forward,
    inputs: Sequence[Tensor | None],
    cotangents: Mapping[int, Tensor],
    wanted: Sequence[int],
    creates_graph: bool,
) -> tuple[Segment, Ending]:
    """Builds the backward segment. `cotangents` are by output, and `wanted` indexes variables."""
    if any(tensor is None for tensor in inputs):
        raise Error(
            "create_graph=True needs the inputs of a compiled function, but one has changed since "
            "an earlier backward pass through it; give that one retain_graph=True"
        )
    segment, site = Segment({}, None), Site(set())
    segment.device = forward.device

    def add(step: Step, operands: Sequence[Any]) -> int:
        segment.entries.append(Entry(step, tuple(operands), len(segment.types)))
        segment.sites.append(site)
        segment.types.extend(step.result_types)
        return segment.entries[-1].first

    def call(name: str, *args: Any) -> int:
        values = [int(item) for _, item in nested.walk(args) if isinstance(item, Operand)]
        positions = itertools.count()
        args = nested.replaced(args, Operand, lambda _: Operand(next(positions)))
        types = tuple(segment.types[value] for value in values)
        step = step_for(LEAVES[name], (args, {}), repr(args), types, False, lambda _: None)
        assert isinstance(step, Step)
        return add(step, values)

    renumbered = {
        value: segment.add_input(tensor, forward.types[value])
        for value, tensor in zip(forward.inputs, inputs, strict=True)
        if value is not None
    }
    with paddle.enable_grad():
        seeds = [Operand(segment.add_input(c, segment.type_of(c))) for c in cotangents.values()]
    variables: dict[int, int] = {}
    for position in forward.program.positions:
        step, values, first = forward.entries[position]
        operands = [renumbered.get(value) for value in values]
        for i in step.differentiated:
            if (variable := forward.program.variable_at.get((position, i))) is not None:
                if variable not in variables:
                    variables[variable] = call("assign", Operand(renumbered[values[i]]))
                operands[i] = variables[variable]
        renumbered.update(
            zip(range(first, first + len(step.results)), itertools.count(add(step, operands)))
        )

    ys = [Operand(renumbered[forward.outputs[output]]) for output in cotangents]
    xs, stops = [Operand(variables[i]) for i in wanted], [*map(Operand, variables.values())]
    first = call("run_partial_grad", ys, xs, seeds, True, creates_graph, True, True, stops, None)
    return segment, Ending(tuple(range(first, first + len(xs))), (), True)
