"""Contenders that stand for the machine's limits: one only copies, one only multiplies and adds."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench import timing

C_FLAGS = ("-O2", "-march=native", "-mprefer-vector-width=512", "-ffp-contract=fast")


def copy_turn(size: int, threads: int) -> timing.Turn:
    """Gives the time to read and write `size` bytes in all."""
    # With under 512 KB a thread, the interpreter lock would be timed instead of the memory.
    share = max(size // (2 * threads), 1 << 19)
    copies = [
        partial(np.copyto, np.ones(share, np.uint8), np.ones(share, np.uint8))
        for _ in range(threads)
    ]
    return partial(_seconds_for, size / (2 * share), copies)


def fma_turn(flops: int, threads: int) -> timing.Turn:
    """Gives the time for `flops` float32 operations at the peak rate."""
    loop = _fma_loop()
    return partial(_seconds_for, flops / loop(), [loop] * threads)


def _seconds_for(count: float, calls: Sequence[Callable[[], object]], seconds: float) -> float:
    """The time that `count` calls take when each of `calls` repeats on a thread of its own."""
    with ThreadPoolExecutor(len(calls)) as pool:
        times = pool.map(lambda call: timing.median_seconds(call, seconds), calls)
        return count / sum(1 / each for each in times)


@cache
def _fma_loop() -> Callable[[], int]:
    compiler, source = os.environ.get("CC", "clang-19"), Path(__file__).with_name("fma.c")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/fma.so"
        if subprocess.call([compiler, *C_FLAGS, "-shared", "-fPIC", source, "-o", library]):
            raise OSError(f"{compiler} cannot compile {source}")
        return ctypes.CDLL(library).multiply_add
