"""Decides which gradients the backward pass of a segment gives to Paddle's autograd.

These are its variables. Each stands for some uses of a tensor that Python can see: an input, or a
result that later steps read. The gradient of such a result passes through Paddle, and so through
its hooks, before it comes back as a cotangent.

Paddle runs a node only once. Two outputs that share no step can each have a backward pass, so their
uses of a tensor are different variables.
"""

import collections
import functools
import operator
from collections.abc import Collection, Sequence

from canela._paddle.segment import Segment

Use = tuple[int, int]
"""The position of a step, and of one of its operands."""


def group_uses(
    segment: Segment, positions: Sequence[int], outputs: Sequence[int], visible: Collection[int]
) -> list[list[Use]]:
    """Returns the uses that make up each variable. A set of outputs is a bit mask here."""
    readers = collections.defaultdict(int, {v: 1 << i for i, v in enumerate(outputs)})
    uses: dict[int, dict[int, list[Use]]] = collections.defaultdict(dict)
    sharing = set()
    for position in reversed(positions):
        step, operands, first = segment.entries[position]
        results = (v for v, t in enumerate(step.result_types, first) if t.is_tracked)
        if not (mask := functools.reduce(operator.or_, map(readers.__getitem__, results), 0)):
            continue
        sharing.add(mask)
        for i in step.differentiated:
            if (value := operands[i]) in visible or value in segment.inputs:
                uses[value].setdefault(mask, []).append((position, i))
            else:
                readers[value] |= mask

    @functools.cache
    def all_share_steps(mask: int) -> bool:
        return all(
            functools.reduce(operator.or_, (m for m in sharing if m >> i & 1)) & mask == mask
            for i in range(mask.bit_length())
            if mask >> i & 1
        )

    groups = []
    for by_readers in uses.values():
        if all_share_steps(functools.reduce(operator.or_, by_readers)):
            groups.append([use for group in by_readers.values() for use in group])
        else:
            groups += by_readers.values()
    return sorted(groups, key=min)
