"""A traced program as a list of ops on numbered tensors, which Python can cut into pieces.

An in-place op's result is the tensor it overwrites, and a list of tensors is a tuple of numbers.
"""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from paddle.base import core

from canela._paddle import traits
from canela._paddle.refusal import Refusal

Slot = int | tuple[int, ...] | None


class Type(NamedTuple):
    element: str
    """As PIR JSON spells it."""
    sizes: tuple[int, ...]


def flatten(slots: Iterable[Slot]) -> Iterator[int]:
    for slot in slots:
        if isinstance(slot, tuple):
            yield from slot
        elif slot is not None:
            yield slot


class Block(NamedTuple):
    arguments: tuple[int, ...]
    ops: list[Op]
    yields: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Op:
    position: int
    name: str
    operands: tuple[Slot, ...]
    results: tuple[Slot, ...]
    writes: tuple[int, ...]
    attributes: list[Any]
    """As PIR JSON."""
    source: Any
    """The `pir.Operation`."""
    blocks: tuple[Block, ...] = ()

    @cached_property
    def reads(self) -> list[int]:
        """Its operands, then what its blocks take from around them."""
        reads = list(flatten(self.operands))
        for block in self.blocks:
            own = {*block.arguments, *(tensor for op in block.ops for tensor in op.defines)}
            used = [*(tensor for op in block.ops for tensor in op.reads), *block.yields]
            reads += [tensor for tensor in dict.fromkeys(used) if tensor not in own]
        return reads

    def with_inner_ops(self) -> Iterator[Op]:
        yield self
        for block in self.blocks:
            for op in block.ops:
                yield from op.with_inner_ops()

    @cached_property
    def structure(self) -> Hashable:
        blocks = tuple(
            (arguments, tuple(op.structure for op in ops), yields)
            for arguments, ops, yields in self.blocks
        )
        return self.name, self.operands, self.results, json.dumps(self.attributes), blocks

    @cached_property
    def defines(self) -> list[int]:
        return [tensor for tensor in flatten(self.results) if tensor not in self.writes]

    @cached_property
    def is_view(self) -> bool:
        return traits.is_view(self.name, self.source)

    @cached_property
    def takes_key(self) -> bool:
        return any(traits.takes_key(op.name, op.source) for op in self.with_inner_ops())

    @cached_property
    def has_effect(self) -> bool:
        if self.blocks:
            return any(op.has_effect for block in self.blocks for op in block.ops)
        return traits.has_effect(self.name, self.source)


@dataclass
class Program:
    ops: list[Op]
    types: dict[int, Type]
    inputs: list[int]
    outputs: list[int]
    names: dict[int, str]
    """Of the inputs."""
    source: Any
    """The `pir.Program`, which owns the ops' sources."""
    lifted: list[int] = field(default_factory=list)
    """Constants that have become inputs, after the others."""

    @cached_property
    def all_ops(self) -> list[Op]:
        """With those inside branches and loops."""
        return [inner for op in self.ops for inner in op.with_inner_ops()]

    @cached_property
    def has_flow(self) -> bool:
        is_array = any(element == traits.ARRAY for element, _ in self.types.values())
        return is_array or any(op.blocks for op in self.ops)

    @cached_property
    def written(self) -> set[int]:
        return {tensor for op in self.ops for tensor in op.writes}

    @cached_property
    def constants(self) -> dict[int, Op]:
        """The tensors that an op makes from nothing, and that never change."""
        return {
            op.defines[0]: op
            for op in self.ops
            if op.name in traits.CONSTANTS
            and op.defines[0] not in self.written
            and op.defines[0] not in self.lifted
        }

    @cached_property
    def small_constants(self) -> dict[int, Op]:
        """Those that spell a number, a shape or a list of axes."""
        return {
            tensor: op
            for tensor, op in self.constants.items()
            if op.name == traits.INTEGER_LIST or math.prod(self.types[tensor].sizes) == 1
        }

    @cached_property
    def owners(self) -> dict[int, int]:
        """For each possible view, the tensor whose memory it shares."""
        owners: dict[int, int] = {}
        for op in self.all_ops:
            if op.is_view:
                base = op.reads[0]
                owners.update(dict.fromkeys(flatten(op.results[:1]), owners.get(base, base)))
        return owners

    def owner(self, tensor: int) -> int:
        return self.owners.get(tensor, tensor)

    def op_names(self) -> list[str]:
        names = [op.name for op in self.all_ops]
        return list(dict.fromkeys([n for n in names if n not in traits.CONSTANTS] or names))

    @cached_property
    def structure(self) -> Hashable:
        """Equal for programs that differ only in sizes and in the values of small constants."""
        small = set(self.small_constants.values())
        ops = tuple(
            (op.name, op.operands, op.results, self.types[op.defines[0]])
            if op in small
            else op.structure
            for op in self.ops
        )
        types = tuple((element, len(sizes)) for element, sizes in self.types.values())
        return ops, types, tuple(self.inputs), tuple(self.outputs)

    def differing_constants(self, other: Program) -> list[int]:
        return [
            tensor
            for tensor, op in self.small_constants.items()
            if json.dumps(op.attributes) != json.dumps(other.small_constants[tensor].attributes)
        ]

    def widened(self, other: Program) -> Program:
        """A program that also serves `other`, of the same structure. Itself, if it already does."""
        types = {
            tensor: Type(element, merge_sizes(sizes, other.types[tensor].sizes))
            for tensor, (element, sizes) in self.types.items()
        }
        differing = self.differing_constants(other)
        if types == self.types and not differing:
            return self
        return replace(self, types=types, lifted=self.lifted + differing)


def merge_sizes(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    return tuple(x if x == y else -1 for x, y in zip(a, b, strict=True))


def read(source: Any, inputs: list[Any], names: list[str], outputs: list[Any]) -> Program:
    """Reads a `pir.Program` between the given values. Dead ops are dropped."""
    sources = source.global_block().ops
    reader = _Reader()
    try:
        for op, entry in zip(sources, _serialize(source), strict=True):
            reader.read(op, entry)
        input_tensors = [reader.tensor_of(value) for value in inputs]
        output_tensors = [reader.tensor_of(value) for value in outputs]
        if reader.external - set(input_tensors):
            raise Refusal("it creates a parameter")
        named = dict(zip(input_tensors, names, strict=True))
        program = Program(reader.ops, reader.types, input_tensors, output_tensors, named, source)
        if any(program.types[tensor].element == traits.ARRAY for tensor in output_tensors):
            raise Refusal("it returns a list whose length only a call tells")
        _check_aliasing(program)
    except Refusal as refusal:
        raise Refusal(refusal.reason, _all_names(sources)) from None
    return _without_dead_ops(program)


def _name(op: Any) -> str:
    return op.name().removeprefix("pd_op.")


def _all_names(ops: list[Any]) -> list[str]:
    plumbing = ("data", *traits.CONSTANTS)
    names = (_name(op) for op in ops if not op.name().startswith("builtin."))
    return list(dict.fromkeys(name for name in names if name not in plumbing))


def _serialize(source: Any) -> list[Any]:
    with tempfile.TemporaryDirectory(prefix="canela-") as folder:
        path = Path(folder, "program.json")
        try:
            core.serialize_pir_program(source, str(path), trainable=False)
        except Exception as error:  # Paddle maps its C++ errors onto many types.
            raise Refusal(f"Paddle cannot save its program: {error}") from None
        return json.loads(path.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]


class _Reader:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.types: dict[int, Type] = {}
        self.external: set[int] = set()
        self._slots: dict[int, Any] = {0: None}
        self._results: dict[int, list[Any]] = {}

    def tensor_of(self, value: Any) -> int:
        op = value.get_defining_op()
        index = next(i for i, result in enumerate(op.results()) if result.is_same(value))
        tensor = self._results[op.id()][index]
        if not isinstance(tensor, int):
            raise Refusal("it returns a value that is not one tensor")
        return tensor

    def read(self, op: Any, entry: dict[str, Any]) -> None:
        name = _name(op)
        declared = [entry["O"]] if isinstance(entry["O"], dict) else entry["O"]
        operands = [self._slots[operand["%"]] for operand in entry.get("I", ())]
        results: list[Any]
        if name in ("data", "builtin.parameter"):
            results = [self._declare(declared[0]["TT"])]
            self.external.add(results[0])
        elif name == "builtin.combine":
            results = [tuple(operands)]
        elif name == "builtin.split":
            results = list(operands[0])
        elif name == "builtin.slice":
            results = [operands[0][op.attrs()["index"]]]
        elif name == "builtin.shadow_output":
            results = []
        elif op.num_regions():
            results = self._read_control_flow(op, operands, declared, entry["regions"])
        else:
            results = self._read_computation(op, operands, declared, entry["A"])
        self._results[op.id()] = results
        for result, slot in zip(declared, results, strict=True):
            if result["%"]:
                self._slots[result["%"]] = slot

    def _read_control_flow(
        self, op: Any, operands: list[Slot], declared: list[Any], regions: list[Any]
    ) -> list[Slot]:
        if _name(op) not in ("if", "while"):
            raise Refusal(f"it has control flow ({_name(op)})")
        outer = set(self.types)
        entries = (region["blocks"][0] for region in regions)
        blocks = tuple(map(self._read_block, op.blocks(), entries))
        written = {t for block in blocks for inner in block.ops for t in inner.writes}
        # A loop that overwrites its argument overwrites what it was given.
        carried = zip(blocks[0].arguments, flatten(operands[1:]), strict=True)
        written |= {initial for argument, initial in carried if argument in written}
        results = [self._declare(result["TT"]) for result in declared]
        writes = tuple(sorted(written & outer))
        self.ops.append(
            Op(len(self.ops), _name(op), tuple(operands), tuple(results), writes, [], op, blocks)
        )
        return results

    def _read_block(self, block: Any, entry: dict[str, Any]) -> Block:
        outer_ops, self.ops = self.ops, []
        self._slots |= {argument["#"]: self._declare(argument["TT"]) for argument in entry["args"]}
        yields: list[Slot] = []
        for op, inner in zip(block.ops, entry["ops"], strict=True):
            if _name(op) == "cf.yield":
                yields = [self._slots[operand["%"]] for operand in inner["I"]]
            else:
                self.read(op, inner)
        if not all(isinstance(slot, int) for slot in yields):
            raise Refusal("a branch or a loop gives a value that is not one tensor")
        arguments = tuple(self._slots[argument["#"]] for argument in entry["args"])
        ops, self.ops = self.ops, outer_ops
        return Block(arguments, ops, tuple(flatten(yields)))

    def _read_computation(
        self, op: Any, operands: list[Slot], declared: list[Any], attributes: list[Any]
    ) -> list[Slot]:
        name, overwrites = traits.mutation(_name(op), op)
        overwrites = {i: j for i, j in overwrites.items() if operands[j] is not None}
        results = [
            operands[overwrites[i]] if i in overwrites else self._declare(result["TT"])
            for i, result in enumerate(declared)
        ]
        for i in overwrites:
            target = results[i]
            if not isinstance(target, int) or traits.is_view(name, op):
                raise Refusal(f"{name} changes a shape or a list in place")
            (element, sizes), old = _type_of(declared[i]["TT"]), self.types[target]
            if (element, len(sizes)) != (old.element, len(old.sizes)):
                raise Refusal(f"{name} changes a dtype or a rank in place")
        writes = tuple(flatten(results[i] for i in overwrites))
        # The layer's name would keep equal programs apart.
        attributes = [attribute for attribute in attributes if attribute["N"] != "struct_name"]
        self.ops.append(
            Op(len(self.ops), name, tuple(operands), tuple(results), writes, attributes, op)
        )
        return results

    def _declare(self, declared: dict[str, Any]) -> Slot:
        if declared["#"] == "NULL":
            return None
        if declared["#"] == "0.t_vec":
            return tuple(flatten(self._declare(item) for item in declared["D"]))
        self.types[len(self.types)] = _type_of(declared)
        return len(self.types) - 1


def _type_of(declared: dict[str, Any]) -> Type:
    if declared["#"] == traits.ARRAY:
        return Type(traits.ARRAY, ())
    if declared["#"] != "0.t_dtensor":
        raise Refusal(f"it uses a value that is not a dense tensor ({declared['#']})")
    return Type(declared["D"][0]["#"], tuple(max(size, -1) for size in declared["D"][1]))


def _check_aliasing(program: Program) -> None:
    """Refuses a write that a view could see.

    The C++ reader does so within a piece, but cannot see views that Paddle or another piece makes.
    """
    if not program.written:
        return
    last_write: dict[int, Op] = {}
    seen: dict[int, Op | None] = {}

    def check(tensors: Iterable[int]) -> None:
        for tensor in tensors:
            writer = last_write.get(program.owner(tensor))
            if writer and seen.get(tensor) is not writer:
                raise Refusal(f"{writer.name} overwrites memory that is later read through a view")

    for op in (op for op in program.all_ops if not op.blocks):
        check(op.reads)
        for tensor in op.writes:
            if program.owners.get(tensor) in program.inputs:
                raise Refusal(f"{op.name} overwrites a view of an input")
            last_write[program.owner(tensor)] = op
        for tensor in flatten(op.results):
            seen[tensor] = last_write.get(program.owner(tensor))
    check(program.outputs)


def _without_dead_ops(program: Program) -> Program:
    live = set(program.outputs)
    ops = []
    for op in reversed(program.ops):
        if op.writes or op.has_effect or live.intersection(op.defines):
            live.update(op.reads)
            ops.append(op)
    return replace(program, ops=ops[::-1])
