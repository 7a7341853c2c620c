"""The memory of a segment's inputs, which tells whether a write to one could show in another."""

import bisect
from dataclasses import dataclass
from operator import attrgetter

from paddle import Tensor

from canela._core import addresses_of


@dataclass(slots=True)
class Region:
    """The address range of some tensors that overlap, directly or through others."""

    begin: int
    end: int
    ids: set[int]
    is_written: bool = False


class Footprint:
    def __init__(self) -> None:
        self._regions: list[Region] = []  # Disjoint, and in order.
        self.count = 0
        """How many tensors have been added."""

    def _span(self, begin: int, end: int) -> slice:
        first = bisect.bisect_right(self._regions, begin, key=attrgetter("end"))
        return slice(first, bisect.bisect_left(self._regions, end, first, key=attrgetter("begin")))

    def around(self, tensor: Tensor) -> list[Region]:
        return self._regions[self._span(*addresses_of(tensor))]

    def add(self, tensor: Tensor) -> None:
        self.count += 1
        begin, end = addresses_of(tensor)
        span, merged = self._span(begin, end), Region(begin, end, {id(tensor)})
        for region in self._regions[span]:
            merged.begin, merged.end = min(merged.begin, region.begin), max(merged.end, region.end)
            merged.ids |= region.ids
            merged.is_written |= region.is_written
        self._regions[span] = [merged] if begin < end else []
