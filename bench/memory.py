"""Measures a call's memory, and controls what glibc's malloc does with freed blocks."""

import ctypes
import gc
import re
import resource
import statistics
from collections.abc import Callable
from pathlib import Path

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def keep_freed_blocks() -> None:
    """Spares a framework without its own pool the page faults of each large result."""
    _LIBC.mallopt(_M_MMAP_MAX, 0)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, -1)
    _LIBC.mallopt(_M_TOP_PAD, 64 << 20)  # A thread's heap is unmapped unless the pad spans it.


def release_freed_blocks() -> None:
    """Restores malloc's initial settings, and hands all free pages to the kernel."""
    _LIBC.mallopt(_M_MMAP_MAX, 65536)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 10)
    _LIBC.mallopt(_M_TOP_PAD, 128 << 10)
    gc.collect()
    _LIBC.malloc_trim(0)


class Meter:
    """Measures the resident set against what it was at the start, with a trimmed heap."""

    def __init__(self) -> None:
        release_freed_blocks()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        self._start = _status("VmHWM")

    def peak(self) -> int:
        return max(0, _status("VmHWM") - self._start)

    def held(self) -> int:
        release_freed_blocks()
        return max(0, _status("VmRSS") - self._start)


def peak_bytes(call: Callable[[], object]) -> int:
    """How far one call raises the resident set above where it started."""
    meter = Meter()
    result = call()  # Held, because the kernel's mark can miss pages freed before it is read.
    peak = meter.peak()
    del result
    return peak


def page_faults(call: Callable[[], object], repeats: int = 5) -> int:
    """The median count of minor page faults in a repeated call, over all threads."""
    counts = []
    for _ in range(repeats):
        before = faults_so_far()
        call()
        counts.append(faults_so_far() - before)
    return statistics.median_low(counts)


def faults_so_far() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _status(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
