"""Writes a piece of a traced program as PIR JSON, which the front end reads."""

from __future__ import annotations

import json
from typing import Any

import paddle

from canela._paddle import traits
from canela._paddle.program import Block, Op, Program, Slot, Type, flatten, merge_sizes


class Writer:
    def __init__(self, program: Program, has_gradients: bool) -> None:
        self._has_gradients = has_gradients
        self.origins: list[Op | None] = []
        self._program = program
        self._entries: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._names: set[str] = set()
        self._count = 0

    def text(self) -> str:
        block = {"ops": self._entries}
        header = {"magic": "pir", "version": 4}
        return json.dumps({"base_code": header, "program": {"regions": [{"blocks": [block]}]}})

    def add_input(self, tensor: int, value: paddle.Tensor) -> str:
        # Paddle's static shapes are not always the ones that its kernels give.
        traced, actual = self._program.types[tensor].sizes, value.shape
        sizes = merge_sizes(traced, actual) if len(traced) == len(actual) else (-1,) * len(actual)
        name = self._program.names.get(tensor, f"value{tensor}")
        while name in self._names:
            name += "'"
        self._names.add(name)
        result = self._result(tensor, Type(traits.ELEMENTS[value.dtype], sizes))
        self._add(None, "1.data", [], [result], [_attribute("name", "0.a_str", name)])
        return name

    def add_copy(self, tensor: int) -> None:
        """Later ops read and write the copy."""
        original = self._numbers[tensor]
        self._add(None, "1.assign", [original], [self._result(tensor)])

    def add_op(self, op: Op) -> None:
        flows = op.gives_gradients if self._has_gradients else [True] * len(op.operands)
        operands = [self._operand(op, *pair) for pair in zip(op.operands, flows, strict=True)]
        if op.blocks:
            self._add_control_flow(op, operands)
            return
        results = [
            self._list(slot) if isinstance(slot, tuple) else self._result(slot)
            for slot in op.results
        ]
        self._add(op, f"1.{op.name}", operands, results, op.attributes)
        for slot, result in zip(op.results, results, strict=True):
            if isinstance(slot, tuple):
                self._add(op, "0.split", [result["%"]], [self._result(item) for item in slot])

    def _add_control_flow(self, op: Op, operands: list[int]) -> None:
        entry = self._add(op, f"1.{op.name}", operands, [])
        entry["regions"] = [{"blocks": [self._block(op, block)]} for block in op.blocks]
        entry["O"] = [self._result(tensor) for tensor in flatten(op.results)]

    def _block(self, owner: Op, block: Block) -> dict[str, Any]:
        outer = self._entries, self._numbers
        self._entries, self._numbers = [], dict(self._numbers)
        arguments = [{"#": self._result(tensor)["%"]} for tensor in block.arguments]
        for op in block.ops:
            self.add_op(op)
        yields = [self._operand(owner, tensor, owner.is_tracked) for tensor in block.yields]
        self._add(owner, "2.yield", yields, [])
        entries, (self._entries, self._numbers) = self._entries, outer
        return {"args": arguments, "ops": entries}

    def add_output(self, column: int, tensor: int) -> None:
        self._add(
            None, "1.fetch", [self._numbers[tensor]], [], [_attribute("col", "0.a_i32", column)]
        )

    def _operand(self, user: Op, slot: Slot, gets_gradient: bool) -> int:
        if slot is None:
            return 0
        if isinstance(slot, tuple):
            items = [self._operand(user, item, gets_gradient) for item in slot]
            combined = self._list(slot)
            self._add(user, "0.combine", items, [combined])
            return combined["%"]
        if slot not in self._numbers:
            self.add_op(self._program.constants[slot])
        declared = self._program.types[slot]
        is_variable = declared.element in traits.FLOATS and slot not in self._program.constants
        if gets_gradient or not is_variable or slot in user.writes:
            return self._numbers[slot]
        self._count += 1
        detached = {"%": self._count, "TT": _type(declared)}
        self._add(user, f"1.{traits.DETACH}", [self._numbers[slot]], [detached])
        return self._count

    def _result(self, tensor: int | None, declared: Type | None = None) -> dict[str, Any]:
        if tensor is None:
            return {"%": 0, "TT": {"#": "NULL"}}
        self._count += 1
        self._numbers[tensor] = self._count
        return {"%": self._count, "TT": _type(declared or self._program.types[tensor])}

    def _list(self, tensors: tuple[int, ...]) -> dict[str, Any]:
        self._count += 1
        types = [_type(self._program.types[tensor]) for tensor in tensors]
        return {"%": self._count, "TT": {"#": "0.t_vec", "D": types}}

    def _add(
        self, origin: Op | None, kind: str, operands: list[int], results: Any, attributes: Any = ()
    ) -> dict[str, Any]:
        self.origins.append(origin)
        self._entries.append(
            {"#": kind, "I": [{"%": number} for number in operands], "O": results, "A": attributes}
        )
        return self._entries[-1]


def _type(declared: Type) -> dict[str, Any]:
    return {"#": "0.t_dtensor", "D": [{"#": declared.element}, declared.sizes]}


def _attribute(name: str, kind: str, data: Any) -> dict[str, Any]:
    return {"N": name, "AT": {"#": kind, "D": data}}
