"""Tells where an exception comes from, and whether a frame would catch one."""

import dis
import functools
import signal
import traceback
from types import CodeType, FrameType
from typing import Any


def is_interrupt(error: BaseException) -> bool:
    """Whether the error is no fault of the code, as with Ctrl-C or a signal handler's timeout."""
    if not isinstance(error, Exception):
        return True
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    functions = (getattr(handler, "func", handler) for handler in handlers)
    codes = {getattr(function, "__code__", None) for function in functions}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def catches(frame: FrameType) -> bool:
    """Whether the frame stands inside a `try` that has an `except`."""
    return any(start <= frame.f_lasti < end for start, end in _tried_ranges(frame.f_code))


@functools.lru_cache(1024)
def _tried_ranges(code: CodeType) -> list[tuple[int, int]]:
    bytecode: Any = dis.Bytecode(code)
    entries = bytecode.exception_entries
    names = {i.offset: i.opname for i in bytecode} if entries else {}

    def swallows(target: int) -> bool:
        """A `with` or a `finally` passes the exception on, to whichever handler covers it."""
        handler = [name for offset, name in names.items() if offset >= target]
        if handler[:2] == ["PUSH_EXC_INFO", "POP_TOP"]:
            return True
        end = handler.index("RERAISE")
        outer = (e for e in entries if e.start <= target < e.end or e.start <= target + 4 < e.end)
        return "CHECK_EXC_MATCH" in handler[:end] or any(
            swallows(entry.target) for entry in outer if entry.target > target
        )

    return [(entry.start, entry.end) for entry in entries if swallows(entry.target)]
