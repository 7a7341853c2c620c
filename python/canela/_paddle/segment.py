"""The steps that a call has deferred, and the placeholders that wait for their results."""

import bisect
import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from paddle import Tensor

from canela._core import Recorder, overlaps_itself
from canela._paddle import internals
from canela._paddle.builder import MISSING
from canela._paddle.footprint import Footprint, Region
from canela._paddle.sites import Site
from canela._paddle.step import Elements, Step, elements_of, steps
from canela._paddle.tensors import template

# Given bad data, these ops raise. Paddle's other kernels may read or write out of bounds.
_CHECKED_BY_PADDLE = frozenset(
    """bce_loss clip cross_entropy_with_softmax embedding floor_divide gather gather_nd index_add
    index_sample index_select nll_loss one_hot put_along_axis remainder scatter scatter_nd_add
    take_along_axis""".split()  # noqa: SIM905
)


class Entry(NamedTuple):
    step: Step
    operands: tuple[Any, ...]
    """The value of each operand. None stands for a tensor that has no elements."""
    first: int
    """The value of the step's first result. Its other results have the values that follow."""


class Ending(NamedTuple):
    """The effects of a segment that Python can see once it has run."""

    kept: tuple[int, ...]
    """The values of the placeholders that Python still refers to."""
    written: tuple[tuple[int, int], ...]
    """The first and the last value of each input that is overwritten."""
    is_last: bool


class Segment(Recorder):
    """The steps deferred since the last flush. `python/paddle/recorder.h` documents the fields."""

    def __init__(self, sites: dict[Any, Site], is_frozen: Callable[[Tensor], bool] | None) -> None:
        super().__init__(steps, sites, is_frozen)
        self._footprint = Footprint()

    def add_writing(self, step: Step, tensors: list[Tensor], site: Site) -> Any:
        """Adds a step as `add` does, and gives each operand that it overwrites a new value."""
        for position, _ in step.writes:
            if id(tensors[position]) not in self.values:
                self.add_input(tensors[position], step.operands[position])
        returned = self.add(step, tensors, site)
        for position, result in step.writes:
            self._overwrite(tensors[position], self.entries[-1].first + result)
        self.watches_shapes |= step.is_sized_by_data
        return returned

    def _overwrite(self, tensor: Tensor, value: int) -> None:
        key, type_ = id(tensor), self.types[value]
        self.sharers.pop(key, None)
        if key not in self.placeholders and key not in self.written:
            self.written[key] = self.values[key]
            for region in self._regions_of(tensor):
                region.is_written = True
        elif key in self.placeholders and type_[:3] != self.types[self.values[key]][:3]:
            _become(tensor, internals.detach(template(*type_[:3])))
        if type_.is_tracked:
            tensor.stop_gradient = False
        self.values[key] = value

    def position_of(self, value: int) -> int:
        """Returns the position in `entries` of the step that defines the value."""
        return bisect.bisect(self.entries, value, key=lambda entry: entry.first) - 1

    def maker(self, value: int) -> Entry:
        return self.entries[self.position_of(value)]

    def rebind(self, placeholder: Tensor, other: Tensor) -> None:
        """Turns `placeholder` into `other`, for an op that changes a shape or strides in place."""
        key = id(placeholder)
        _become(placeholder, other)
        self.values[key] = self.values.pop(id(other))
        del self.placeholders[id(other)]
        if sharers := self.sharers.pop(id(other), None):
            sharers.remove(id(other))
        elif sharers := self.sharers.pop(key, None):
            sharers.remove(key)

    def _is_live(self, key: int) -> bool:
        # `placeholders` holds one reference, and the argument of `getrefcount` is another.
        return key not in self.placeholders or sys.getrefcount(self.placeholders[key]) > 2

    def is_shared(self, tensor: Tensor) -> bool:
        """Whether a write to the tensor could show through another one that the segment knows."""
        key = id(tensor)
        if any(other != key and self._is_live(other) for other in self.sharers.get(key, ())):
            return True
        if key in self.placeholders:
            return self.types[self.values[key]].strides is not None
        return key not in self.written and (
            overlaps_itself(tensor)
            or any(region.ids != {key} for region in self._regions_of(tensor))
        )

    def _regions_of(self, tensor: Tensor) -> list[Region]:
        """Returns the regions that the tensor overlaps. They are built late: writes are rare."""
        if missing := len(self.inputs) - self._footprint.count:
            for new in itertools.islice(reversed(self.inputs.values()), missing):
                self._footprint.add(new)
        return self._footprint.around(tensor)

    def is_view(self, placeholder: Tensor) -> bool:
        return self.maker(self.values[id(placeholder)]).step.is_view

    def is_detached(self, tensor: Tensor) -> bool:
        """Whether the tensor is the operand or the result of a deferred `detach`."""
        value = self.values.get(id(tensor))
        return value is not None and any(
            step.leaf.op == "detach" and value in (first, *operands)
            for step, operands, first in self.entries
        )

    def history_of(self, tensors: Iterable[Tensor], stops: Iterable[Tensor]) -> set[int]:
        """Returns the values of `tensors` and all that their gradients reach, up to `stops`."""
        reached = {self.values[id(x)] for x in tensors if id(x) in self.values}
        ends = {self.values.get(id(x)) for x in stops}
        for step, operands, first in reversed(self.entries):
            results = range(first, first + len(step.results))
            if any(v in reached and v not in ends and self.types[v].is_tracked for v in results):
                reached.update(operands[i] for i in step.differentiated)
        return reached

    def is_stale(self, tensor: Tensor) -> bool:
        """Whether a deferred write reaches this real tensor's memory."""
        return bool(self.written) and any(region.is_written for region in self._regions_of(tensor))

    def defers(self, tensor: Tensor) -> bool:
        return id(tensor) in self.placeholders or self.is_stale(tensor)

    def elements(self, value: int, read: list[Tensor] | None) -> Elements | None:
        """Evaluates a small value that follows from shapes and constants, or returns None.

        Given a list `read`, it may also read integer inputs, and appends those to the list.
        """
        type_ = self.types[value]
        if not type_.is_small or type_.dtype == "bfloat16" or type_ is MISSING.type:
            return None
        if value in self.inputs:
            if read is None or "float" in type_.dtype:
                return None
            read.append(self.inputs[value])
            return elements_of(self.inputs[value])
        step, operands, first = self.maker(value)
        if step.leaf.op in ("shape", "shape64", "numel"):
            shape = self.types[operands[0]].shape
            return (math.prod(shape),) if step.leaf.op == "numel" else shape
        if step.draws:
            return None
        known = []
        for operand in operands:
            if (found := self.elements(operand, read)) is None:
                return None
            known.append(found)
        return step.fold(tuple(known))[value - first]

    def live(self) -> dict[int, Tensor]:
        """The placeholders that Python still refers to, by their values."""
        counts = map(sys.getrefcount, self.placeholders.values())
        keys = [key for key, count in zip(self.placeholders, counts, strict=True) if count > 2]
        return {self.values[key]: self.placeholders[key] for key in keys}

    def ending(self, kept: dict[int, Tensor], is_last: bool) -> Ending:
        written = tuple((first, self.values[key]) for key, first in self.written.items())
        return Ending(tuple(kept), written, is_last)

    def outline(self, ending: Ending) -> Hashable:
        """Returns a key that is equal for segments that differ only in sizes and numbers."""
        types = self.types
        return (
            tuple([(step.outline, operands, first) for step, operands, first in self.entries]),
            tuple([types[value].is_tracked for value in self.inputs]),
            tuple([types[first].shape == types[last].shape for first, last in ending.written]),
            self.device,
        )

    def safe_steps(self, error: str) -> int:
        """Returns how many steps Paddle can safely replay, after a kernel raised this error."""
        name = error.partition(":")[0].removesuffix("_")
        failing = [i for i, (s, _, _) in enumerate(self.entries) if s.can_fail and name in s.names]
        unchecked = (i for i in failing if self.entries[i].step.leaf.op not in _CHECKED_BY_PADDLE)
        return next(unchecked, failing[-1] + 1 if failing else 0)

    @contextlib.contextmanager
    def flags_as_recorded(self) -> Iterator[bool]:
        """Suspends each `stop_gradient` set on an input since its use. Yields True if none was."""
        changed = [
            x for v, x in self.inputs.items() if self.types[v].is_tracked and x.stop_gradient
        ]
        for tensor in changed:
            tensor.stop_gradient = False
        try:
            yield not changed
        finally:
            for tensor in changed:
                tensor.stop_gradient = True

    def run_in_paddle(self, count: int | None = None) -> None:
        """Runs the first `count` steps one by one, as the eager call would have."""
        real: dict[int, Tensor] = dict(self.inputs)
        try:
            for step, operands, first in self.entries[:count]:
                results = step.run_in_paddle([real.get(value) for value in operands])
                real.update(enumerate(results, first))
        finally:
            for last, placeholder in self.live().items():
                # A placeholder whose write was not reached keeps what it had before.
                value: int | None = last
                while value is not None and value not in real:
                    value = self._overwritten_by(value)
                if value is not None:
                    fill(placeholder, real[value])

    def _overwritten_by(self, value: int) -> int | None:
        step, operands, first = self.maker(value)
        return next((operands[at] for at, result in step.writes if first + result == value), None)


def _become(tensor: Tensor, other: Tensor) -> None:
    stops_gradient = tensor.stop_gradient
    internals.become(tensor, other)
    tensor.stop_gradient = stops_gradient


def fill(placeholder: Tensor, result: Tensor) -> bool:
    """Gives a placeholder its result. Returns False if `stop_gradient` differs, and keeps that."""
    is_plain = placeholder.stop_gradient == result.stop_gradient
    (internals.become if is_plain else _become)(placeholder, result)
    return is_plain
