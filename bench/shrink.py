"""Cuts a case's inputs down, for a device that is slow to simulate."""

import dataclasses
import sys
from collections.abc import Iterator

import paddle
from paddle.static import InputSpec

from bench.contender import Contender
from bench.loaders import Case

# Positions of an input and of its axis.
Axes = frozenset[tuple[int, int]]


def shrunk(case: Case, max_elements: int) -> Case:
    """Halves axes, the longest first, until the inputs fit or eager Paddle rejects every cut."""
    eager, inputs = Contender(case), case.inputs
    rejected: set[Axes] = set()
    while axes := next((a for a in _cuts(inputs, max_elements) if a not in rejected), None):
        halved = [_halved(x, [axis for j, axis in axes if j == i]) for i, x in enumerate(inputs)]
        if _gives_values(eager, halved):
            inputs = halved
        else:
            rejected.add(axes)
    if inputs is case.inputs:
        return case
    specs = case.specs and [
        InputSpec([-1 if n == -1 else m for n, m in zip(spec.shape, x.shape, strict=True)], x.dtype)
        for spec, x in zip(case.specs, inputs, strict=True)
    ]
    cuts = (
        f"{list(a.shape)} to {list(b.shape)}"
        for a, b in zip(case.inputs, inputs, strict=True)
        if a is not b
    )
    notes = [*case.notes, f"inputs cut from {', '.join(cuts)}"]
    return dataclasses.replace(
        case, inputs=inputs, specs=specs, other_inputs=None, flops=None, notes=notes
    )


def _gives_values(eager: Contender, inputs: list[paddle.Tensor]) -> bool:
    """Looks inside the call too: Paddle pools an image down to nothing, and then averages that."""
    saw_empty = False

    def note(_frame: object, event: str, result: object) -> None:
        nonlocal saw_empty
        saw_empty |= event == "return" and isinstance(result, paddle.Tensor) and 0 in result.shape

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        values = eager.observe(inputs).values()
    except Exception:  # Paddle maps its C++ errors onto many types.
        return False
    finally:
        sys.setprofile(previous)
    return not saw_empty and all(value.data.size for value in values)


def _cuts(inputs: list[paddle.Tensor], max_elements: int) -> Iterator[Axes]:
    """Equal sizes usually have to stay equal: all of them, or else those on the same axis. In a
    feature pyramid, that axis of every input has to shrink together."""
    sizes = {(i, axis): n for i, x in enumerate(inputs) for axis, n in enumerate(x.shape)}
    for (i, axis), size in sorted(sizes.items(), key=lambda item: -item[1]):
        if size > 2 and inputs[i].size > max_elements:
            equal = frozenset(where for where, n in sizes.items() if n == size)
            yield equal
            yield frozenset(where for where in equal if where[1] == axis)
            yield frozenset(where for where, n in sizes.items() if where[1] == axis and n > 1)


def _halved(x: paddle.Tensor, axes: list[int]) -> paddle.Tensor:
    ends = [(x.shape[axis] + 1) // 2 for axis in axes]
    return paddle.slice(x, axes, [0] * len(axes), ends).contiguous().clone() if axes else x
