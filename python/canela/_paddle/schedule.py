"""Cuts a program into as few compiled pieces as the ops left to Paddle allow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from canela._paddle.program import Op, Program


@dataclass(frozen=True)
class Cut:
    """The ops of one compiled piece, or one op for Paddle."""

    ops: list[Op]
    in_paddle: bool
    inputs: list[int]
    outputs: list[int]
    last_uses: list[int]
    """The tensors that nothing needs afterwards."""


def schedule(program: Program, ops: list[Op], refused: Container[Op]) -> list[Cut]:
    """Orders `ops`, which with the constants are all of the program that has yet to run."""
    needs = _needs(program, ops, refused)
    after = _dependencies(program, needs, refused)
    stages = _stages(after, refused)

    groups: dict[tuple[int, int], list[Op]] = defaultdict(list)
    for op, stage in stages.items():
        groups[stage, op.position if op in refused else -1].append(op)

    cuts = []
    live = set(program.outputs)
    for _, group in sorted(groups.items(), reverse=True):
        defined = [tensor for op in group for tensor in op.defines]
        read = dict.fromkeys(tensor for op in group for tensor in needs[op])
        inputs = sorted(read.keys() - set(defined))
        outputs = [tensor for tensor in defined if tensor in live]
        last_uses = [tensor for tensor in inputs if tensor not in live]
        cuts.append(Cut(group, group[0] in refused, inputs, outputs, last_uses))
        live.update(inputs)
    return cuts[::-1]


def _needs(program: Program, ops: list[Op], refused: Container[Op]) -> dict[Op, list[int]]:
    """The ops to run, in order, each with the tensors it must be given.

    A piece repeats the constants it uses, and Paddle is handed small ones directly.
    """

    def is_built_in(tensor: int, user: Op) -> bool:
        if user in refused:
            return tensor in program.small_constants and not (
                user.is_view and tensor == user.reads[0]
            )
        return tensor in program.constants and program.constants[tensor] not in refused

    made_elsewhere = program.constants.keys() | program.lifted
    needs = {
        op: [tensor for tensor in op.reads if not is_built_in(tensor, op)]
        for op in ops
        if made_elsewhere.isdisjoint(op.defines)
    }
    wanted = set(program.outputs).union(*needs.values())
    needs.update({op: [] for tensor, op in program.constants.items() if tensor in wanted})
    return dict(sorted(needs.items(), key=lambda item: item[0].position))


def _dependencies(
    program: Program, needs: dict[Op, list[int]], refused: Container[Op]
) -> dict[Op, list[Op]]:
    """For each op, those that must run before it."""
    after: dict[Op, list[Op]] = {}
    producer: dict[int, Op] = {}
    last_writer: dict[int, Op] = {}
    readers: dict[int, list[Op]] = defaultdict(list)
    last_effect: list[Op] = []
    for op, tensors in needs.items():
        memory = {program.owner(tensor) for tensor in tensors}
        after[op] = [producer[tensor] for tensor in tensors if tensor in producer]
        after[op] += [last_writer[owner] for owner in memory if owner in last_writer]
        for tensor in op.writes:
            after[op] += readers.pop(program.owner(tensor), [])
            last_writer[program.owner(tensor)] = op
        if op.has_effect:
            after[op] += last_effect
            last_effect = [op]
        for owner in memory:
            readers[owner].append(op)
        producer.update(dict.fromkeys(op.defines, op))
    return after


def _stages(after: dict[Op, list[Op]], refused: Container[Op]) -> dict[Op, int]:
    """Each stage is one piece, and then ops for Paddle."""

    def earliest(first_piece: int) -> dict[Op, int]:
        stages: dict[Op, int] = {}
        for op, before in after.items():
            if op in refused:
                stages[op] = max((stages[other] for other in before), default=0)
            else:
                ready = (stages[other] + (other in refused) for other in before)
                stages[op] = max([first_piece, *ready])
        return stages

    # Starting with Paddle's ops saves a piece, if it makes the program no longer.
    stages = min(earliest(1), earliest(0), key=lambda stages: max(stages.values(), default=0))

    # A compiled op waits for its first user, so that it fuses with it rather than being stored.
    latest: dict[Op, int] = {}
    for op in reversed(after):
        if op not in refused:
            stages[op] = latest.get(op, stages[op])
        for other in after[op]:
            latest[other] = min(latest.get(other, stages[op]), stages[op])
    return stages
