"""Compiles a program for all that has varied among its calls, and for no more.

Python computes with plain numbers, so nothing tells which of them follow from a size. Instead the
calls are compared. A size or a number that was the same in all of them is a constant. A number
that always equalled a size, or a product of sizes, is tied to those. Any other is an input. Each
call is checked against these guesses, and one that breaks them costs a compilation.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from paddle import Tensor

from canela._core import Executable, compile_ops, tensor_of
from canela._paddle.builder import Op, variable_attributes
from canela._paddle.program import Example, Program
from canela._paddle.sites import Site
from canela._paddle.tensors import Number, Shape

# After this many compilations of a program, its ties have proved wrong too often.
MAX_TIED_COMPILATIONS = 4

_SHAPED = ("reshape", "expand", "full_with_tensor")

Placement = tuple[str, bool, bool, bool]
"""The kernels' device, whether a call copies CPU tensors there and back, `allow_tf32`, `tune`."""


class Constant(NamedTuple):
    spelling: str


class Tie(NamedTuple):
    """A number that equals the product of the sizes `start:end` of a value's shape."""

    value: int
    start: int
    end: int

    def of(self, example: Example) -> int:
        return math.prod(example.shapes[self.value][self.start : self.end])


class Input(NamedTuple):
    leader: int
    """The position of the first of the numbers that were always equal, and share this input."""


Binding = Constant | Tie | Input


class Hints(NamedTuple):
    """The names and declared shapes of a program's inputs, by position."""

    names: Mapping[int, str]
    declared: Mapping[int, Sequence[int]]
    """The shape of each input that is expected to vary, with -1 for a varying size."""


class Variant:
    """A program compiled for one guess of which sizes and numbers are constant, tied or inputs."""

    def __init__(
        self,
        program: Program,
        examples: list[Example],
        hints: Hints,
        frozen: Mapping[int, Tensor],
        placement: Placement,
    ) -> None:
        self._sizes = [
            [
                sizes[0] if len(set(sizes)) == 1 else -1
                for sizes in zip(
                    *(example.shapes[i] for example in examples),
                    hints.declared.get(i, program.shapes[i]),
                    strict=True,
                )
            ]
            for i in range(len(program.inputs))
        ]
        self._bindings = list(_bindings(program, examples, hints))
        self._leaders = sorted({b.leader for b in self._bindings if isinstance(b, Input)})
        inputs = [
            (hints.names.get(i, f"tensor{i}"), dtype, sizes, frozen.get(i))
            for i, (dtype, sizes) in enumerate(zip(program.dtypes, self._sizes, strict=True))
        ]
        for i in self._leaders:
            dtype = "float64" if isinstance(program.numbers[i], float) else "int64"
            inputs.append((f"number {i}", dtype, [], None))
        writer = _Writer(program, self._bindings, self._leaders)
        self.sites = writer.sites
        self.has_run = False
        self._output_shapes: list[list[int]] | None = None
        self.operands = [i for i in range(len(program.inputs)) if i not in frozen]
        self.executable: Executable = compile_ops(
            inputs,
            writer.ops,
            program.draws > 0,
            [writer.values[value] for value in program.outputs],
            [(first, writer.values[last]) for first, last in program.writes],
            *placement,
        )

    def output_shapes(self) -> list[list[int]]:
        """After a run, returns the shape of each output, with -1 for a size that varies."""
        if self._output_shapes is None:
            shapes = (shape for _, _, shape in self.executable.outputs())
            self._output_shapes = [[n if isinstance(n, int) else -1 for n in s] for s in shapes]
        return self._output_shapes

    def misfit(self, example: Example) -> tuple[str, int] | None:
        """Returns ("size", input) or ("number", position) for a guess that the example breaks."""
        for i, (sizes, shape) in enumerate(zip(self._sizes, example.shapes, strict=False)):
            if any(expected not in (-1, size) for expected, size in zip(sizes, shape, strict=True)):
                return "size", i
        for i, (binding, number) in enumerate(zip(self._bindings, example.numbers, strict=True)):
            match binding:
                case Constant(spelling):
                    expected = spelling
                case Tie():
                    expected = repr(binding.of(example))
                case Input(leader):
                    expected = repr(example.numbers[leader])
            if repr(number) != expected:
                return "number", i
        return None

    def number_inputs(self, example: Example) -> list[Tensor]:
        return [tensor_of(example.numbers[i]) for i in self._leaders]


def _bindings(program: Program, examples: list[Example], hints: Hints) -> Iterator[Binding]:
    may_tie = len(examples) <= MAX_TIED_COMPILATIONS
    ties: dict[tuple[Number, ...], Tie] = {}
    leaders: dict[str, int] = {}

    def offer(value: int) -> None:
        """Offers products of the value's sizes as ties. Later values and fewer factors win."""
        shapes = [example.shapes[value] for example in examples]
        rank = len(shapes[0]) if may_tie and not any(-1 in shape for shape in shapes) else 0
        for count in range(min(rank, 3), 0, -1):
            for start in range(rank - count + 1):
                history = tuple(math.prod(shape[start : start + count]) for shape in shapes)
                ties[history] = Tie(value, start, start + count)

    position, offered, defined = 0, 0, len(program.inputs)
    for op, site in zip(program.ops, program.sites, strict=True):
        for axis, number in enumerate(op.numbers()):
            history = tuple(example.numbers[position] for example in examples)
            is_suspect = len(examples) == 1 and number in site.suspects
            # A 1 is most often just that, except as the batch size at the start of a shape.
            is_suspect &= number > 1 or 0 < number < 1 or (axis == 0 and op.name in _SHAPED)
            if len(set(map(repr, history))) == 1 and not is_suspect:
                yield Constant(repr(number))
            else:
                operands = [value for slot in op.operands[:1] for value in slot[:1]]
                for value in (*range(offered, defined), *operands):
                    offer(value)
                offered = defined
                tie = ties.get(history) if isinstance(number, int) else None
                # Of equal sizes, a reshape most likely keeps the one on the same axis.
                same = Tie(operands[0], axis, axis + 1) if tie and operands else None
                if same and axis < len(program.shapes[same.value]):
                    tie = same if tuple(map(same.of, examples)) == history else tie
                yield tie or Input(leaders.setdefault(repr(history), position))
            position += 1
        defined += sum(op.result_counts)


class _Writer:
    """Lists the program's ops with tensors in place of the numbers that are not constants."""

    def __init__(self, program: Program, bindings: list[Binding], leaders: list[int]) -> None:
        count = len(program.inputs)
        self.values = list(range(count))
        """Maps each of the program's values to its number in the rewritten ops."""
        self.ops: list[Op] = []
        self.sites: list[Site] = []
        self._count = count + len(leaders)
        self._made: dict[Binding, int] = {Input(i): count + n for n, i in enumerate(leaders)}
        self._remaining = iter(bindings)
        for op, self._site in zip(program.ops, program.sites, strict=True):
            first = self._add_rewritten(op)
            self.values += range(first, self._count)

    def _add_rewritten(self, op: Op) -> int:
        operands = [tuple(self.values[value] for value in slot) for slot in op.operands]
        attributes = list(op.attributes)
        for position, slot in variable_attributes(op.name).items():
            given = attributes[position]
            numbers = given if isinstance(given, tuple) else () if given is None else (given,)
            bindings = [next(self._remaining) for _ in numbers]
            if all(isinstance(binding, Constant) for binding in bindings):
                continue
            values = tuple(map(self._value_of, bindings, numbers))
            if slot is None:
                return self._add("cast", values, attributes=(attributes[2],))
            operands[slot], attributes[position] = values, None
        return self._add(op.name, *operands, attributes=attributes, counts=op.result_counts)

    def _value_of(self, binding: Binding, number: Number) -> int:
        if isinstance(binding, Constant):
            return self._add("full", attributes=((), number, "int64"))
        if binding not in self._made:
            assert isinstance(binding, Tie)
            shape = self._add("shape64", (self.values[binding.value],))
            sizes = [
                self._add("slice", (shape,), attributes=((0,), (axis,), (axis + 1,), (0,)))
                for axis in range(binding.start, binding.end)
            ]
            for size in sizes[1:]:
                sizes[0] = self._add("multiply", (sizes[0],), (size,))
            self._made[binding] = sizes[0]
        return self._made[binding]

    def _add(self, name: str, *operands: Any, attributes: Any = (), counts: Shape = (1,)) -> int:
        self.ops.append(Op(name, operands, tuple(attributes), counts))
        self.sites.append(self._site)
        self._count += sum(counts)
        return self._count - sum(counts)
