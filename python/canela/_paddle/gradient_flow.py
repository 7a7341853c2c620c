"""Finds the tensors of a program that gradients may pass through."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import compress

from canela._paddle import traits
from canela._paddle.program import Op, Program, flatten
from canela._paddle.refusal import Refusal

Edge = tuple[list[int], list[int]]
"""Gradients may pass to any of the first tensors from any of the second."""


def differentiated(program: Program, wanted: Iterable[int]) -> set[int]:
    """Those between the `wanted` inputs and what a call leaves behind. It may name too many."""
    floats = {tensor for tensor, (element, _) in program.types.items() if element in traits.FLOATS}
    edges = [
        ([t for t in sources if t in floats], [t for t in targets if t in floats])
        for op in program.all_ops
        for sources, targets in _edges(op)
    ]
    carrying = _reached(set(wanted) & floats, edges)
    for op in program.all_ops:
        if op.name.endswith("_grad") and carrying.intersection(op.reads):
            raise Refusal("it takes gradients itself", program.op_names())
        if not op.is_tracked and carrying.intersection(overwritten(op)):
            reason = f"{op.name} overwrites a tensor that needs gradients, under no_grad"
            raise Refusal(reason, program.op_names())
    written = {tensor for op in program.ops for tensor in overwritten(op)}
    left = {*program.outputs, *written.intersection(program.inputs)}
    return carrying & _reached(left, [(targets, sources) for sources, targets in edges[::-1]])


def overwritten(op: Op) -> list[int]:
    """Its writes, but for running statistics, which autograd does not see."""
    unseen = {tensor for inner in op.with_inner_ops() for tensor in _statistics(inner)}
    return [tensor for tensor in op.writes if tensor not in unseen]


def _statistics(op: Op) -> list[int]:
    is_norm = op.name.removesuffix("_") in traits.BATCH_NORMS
    return list(flatten(op.operands[1:3])) if is_norm else []


def _edges(op: Op) -> Iterator[Edge]:
    if not op.is_tracked:
        return
    sources = list(flatten(compress(op.operands, op.gives_gradients)))
    targets = op.defines + overwritten(op)
    for block in op.blocks:
        sources += block.yields
        targets += block.arguments
    yield sources, targets


def _reached(start: set[int], edges: list[Edge]) -> set[int]:
    """Writes and loops lead back to earlier ops, so one sweep may not be enough."""
    reached, before = set(start), -1
    while before < len(reached):
        before = len(reached)
        for sources, targets in edges:
            if not reached.isdisjoint(sources):
                reached.update(targets)
    return reached
