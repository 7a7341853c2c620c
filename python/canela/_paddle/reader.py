"""Reads a `pir.Program` that Paddle has traced."""

from __future__ import annotations

import bisect
import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from canela._paddle import internals, signals, traits
from canela._paddle.program import Block, Op, Program, Slot, Type, flatten
from canela._paddle.refusal import Refusal


def read(
    source: Any, inputs: list[Any], names: list[str], outputs: list[Any], switches: Sequence[int]
) -> Program:
    """Reads it between the given values, without dead ops. `switches` are `gradient_marks`."""
    sources = source.global_block().ops
    reader = _Reader(switches)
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
    return traits.CONTIGUOUS if op.has_attr(traits.CONTIGUOUS) else op.name().removeprefix("pd_op.")


def _all_names(ops: list[Any]) -> list[str]:
    plumbing = ("data", *traits.CONSTANTS)
    names = (_name(op) for op in ops if not op.name().startswith("builtin."))
    return list(dict.fromkeys(name for name in names if name not in plumbing))


def _serialize(source: Any) -> list[Any]:
    with tempfile.TemporaryDirectory(prefix="canela-") as folder:
        path = Path(folder, "program.json")
        try:
            internals.serialize_program(source, str(path), trainable=False)
        except Exception as error:  # Paddle maps its C++ errors onto many types.
            if signals.is_from_a_handler(error):
                raise
            raise Refusal(f"Paddle cannot save its program: {error}") from None
        return json.loads(path.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]


class _Reader:
    def __init__(self, switches: Sequence[int]) -> None:
        self._switches = switches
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
        slots = tuple(operands), tuple(results), writes
        self.ops.append(Op(len(self.ops), _name(op), *slots, [], op, self._is_tracked(op), blocks))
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
        attributes = [a for a in attributes if a["N"] not in ("struct_name", traits.CONTIGUOUS)]
        slots = tuple(operands), tuple(results), writes
        self.ops.append(Op(len(self.ops), name, *slots, attributes, op, self._is_tracked(op)))
        return results

    def _is_tracked(self, op: Any) -> bool:
        return bisect.bisect(self._switches, op.id()) % 2 == 0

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
