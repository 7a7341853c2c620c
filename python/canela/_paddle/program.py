"""A traced program as a list of ops on numbered tensors, which Python can cut into pieces.

An in-place op's result is the tensor it overwrites, and a list of tensors is a tuple of numbers.
"""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from canela._paddle import traits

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
    is_tracked: bool
    """False under a `no_grad` within the function."""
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
        attributes = json.dumps(self.attributes)
        return self.name, self.operands, self.results, attributes, self.is_tracked, blocks

    @cached_property
    def defines(self) -> list[int]:
        return [tensor for tensor in flatten(self.results) if tensor not in self.writes]

    @cached_property
    def gives_gradients(self) -> list[bool]:
        """For each operand, whether Paddle gives it one. It gives none to a label, for one."""
        if self.blocks or self.name in traits.ARRAY_ACCESSES or not self.is_tracked:
            return [self.is_tracked] * len(self.operands)
        return self.source.get_input_grad_semantics()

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
