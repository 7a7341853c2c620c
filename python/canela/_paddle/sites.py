"""The call sites of a function's leaves, and what has been learned about each.

Each new sequence of steps is a new program to compile. So that their number stays bounded, a
segment ends at a site where sequences keep diverging, such as the end of a loop's body, and a step
whose form keeps changing is given a more general one.
"""

import itertools
import math
import os
import sys
import traceback
from collections.abc import Hashable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import paddle

from canela._paddle import nested

# How often sequences may diverge after a site before segments end there.
MAX_FORKS = 3
# How often a site's step may change form before it takes a general one, and before Paddle runs it.
MAX_SPECIAL_FORMS = 2
MAX_FORMS = 16
# How many of the latest sequences a new one is compared with.
MAX_TRACES = 256

LIBRARIES = (str(Path(paddle.__file__).parent) + os.sep, str(Path(__file__).parents[1]) + os.sep)


def is_users(code: CodeType) -> bool:
    return not code.co_filename.startswith((*LIBRARIES, "<decorator"))


def location() -> str:
    """The line of the user's code that is running."""
    frame = sys._getframe()
    while frame.f_back is not None and not is_users(frame.f_code):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class SizesRead:
    """The numbers that Python may have made from the shapes that it has read in a call."""

    def __init__(self) -> None:
        self._by_frame: dict[tuple[int, CodeType] | None, set[tuple[float, ...]]] = {}

    def add(self, shape: Sequence[float], reader: FrameType | None) -> None:
        """Notes a shape. One that a library function reads is assumed to stay in its frame."""
        key = (id(reader), reader.f_code) if reader and not is_users(reader.f_code) else None
        self._by_frame.setdefault(key, set()).add(tuple(shape))

    def within_reach(self) -> set[float]:
        numbers = self._made_in(None)
        for frame, _ in traceback.walk_stack(sys._getframe()) if self._by_frame else ():
            if made := self._made_in((id(frame), frame.f_code)):
                parameters = frame.f_code.co_varnames[: frame.f_code.co_argcount]
                given = nested.walk([*map(frame.f_locals.get, parameters)])
                numbers |= made - {item for _, item in given if isinstance(item, int)}
        return numbers

    def _made_in(self, frame: Any) -> set[float]:
        sizes = {
            math.prod(shape[start:end])
            for shape in self._by_frame.get(frame, ())
            for start, end in itertools.combinations(range(len(shape) + 1), 2)
        }
        return sizes | {1 / size for size in sizes if size}


class Site:
    """One leaf, called through one chain of lines."""

    def __init__(self, suspects: set[float]) -> None:
        self.location = location()
        self.suspects = suspects
        """The numbers that may derive from a declared size, so are not compiled in at first."""
        self.ends_segment = False
        self.is_general = False
        self.refusal: str | None = None
        """Why Paddle runs this site's op, or None if Canela may."""
        self.forks = self.changes = 0
        self.is_plain = True
        """Whether C++ may record here without Python: the site is neither general nor refused."""

    def refuse(self, reason: str) -> None:
        self.refusal, self.is_plain = reason, False


Trace = list[tuple[Site, Hashable, Any]]
"""For each step, its site, its operands' dtypes and ranks, and the form of its ops."""


class Traces:
    def __init__(self, may_give_up: bool) -> None:
        self._all: list[Trace] = []
        self._may_give_up = may_give_up

    def learn_from(self, trace: Trace) -> str:
        """Updates the sites from a sequence that needs a new program, and returns why it does."""
        common, nearest = max(
            ((_common_sites(trace, other), other) for other in reversed(self._all)),
            key=lambda pair: (pair[0], len(pair[1]) == len(trace)),
            default=(0, []),
        )
        self._all = [*self._all[-MAX_TRACES:], trace]
        if common == 0:
            return f"it is the first segment that starts at {trace[0][0].location}"
        if common < max(len(trace), len(nearest)):
            site = trace[common - 1][0]
            site.forks += 1
            # A trip count that has changed once will go on changing.
            passed = {earlier for earlier, _, _ in trace[:common]}
            is_in_loop = any(step[0] in passed for t in (trace, nearest) for step in t[common:][:1])
            site.ends_segment |= is_in_loop or site.forks >= MAX_FORKS
            return f"Python took another path after {site.location}"
        for (site, kinds, form), (_, old_kinds, old_form) in zip(trace, nearest, strict=True):
            if kinds != old_kinds:
                return f"dtypes, ranks or gradients differ at {site.location}"
            if form != old_form:
                site.changes += 1
                site.is_general = site.changes >= MAX_SPECIAL_FORMS
                site.is_plain &= not site.is_general
                if site.changes >= MAX_FORMS and self._may_give_up:
                    site.refuse("an argument that has to be compiled in keeps changing")
                return f"an argument that is compiled in differs at {site.location}"
        return f"other tensors are used or kept by the steps from {trace[0][0].location}"


def _common_sites(a: Trace, b: Trace) -> int:
    parting = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x[0] is not y[0])
    return next(parting, min(len(a), len(b)))
