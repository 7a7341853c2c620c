"""Canela on float32 arrays through ctypes: the extension module serves only one Python."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from bench.gpu.suite import Array

PACK = Path(__file__).resolve().parents[2]
SUITE = PACK / "suite"
LIBRARY = PACK / "lib" / "libcanela_bridge.so"

# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "tensor": (c_void_p, c_void_p, c_void_p, c_size_t, c_bool),
    "rank": (c_size_t, c_void_p),
    "size": (c_int64, c_void_p, c_size_t),
    "read": (c_void_p, c_void_p, c_void_p),
    "wait": (c_void_p, c_void_p),
    "free_tensor": (None, c_void_p),
    "compile": (c_void_p, c_char_p),
    "run": (c_void_p, c_void_p, c_void_p, c_size_t),
    "kernels": (c_int, c_void_p),
    "free_program": (None, c_void_p),
    "interpret": (c_void_p, c_char_p, c_void_p, c_size_t),
    "test": (c_int, c_int, c_void_p),
}


@cache
def _function(name: str) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])((f"canela_{name}", ctypes.CDLL(str(LIBRARY))))


def _checked(name: str, *args: object) -> int:
    if (pointer := _function(name)(*args)) is None:
        raise RuntimeError(_function("error")().decode(errors="replace"))
    return pointer


class Tensor:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._free = _function("free_tensor")

    def __del__(self) -> None:
        self._free(self.handle)

    @classmethod
    def copy_of(cls, array: Array, *, on_gpu: bool) -> Self:
        return cls(_checked("tensor", array.ctypes.data, array.ctypes.shape, array.ndim, on_gpu))

    def wait(self) -> None:
        _checked("wait", self.handle)

    def numpy(self) -> Array:
        axes = range(_function("rank")(self.handle))
        array = np.empty([_function("size")(self.handle, axis) for axis in axes], np.float32)
        _checked("read", self.handle, array.ctypes.data)
        return array


class Program:
    """For the first GPU. It is compiled at the first call, and has one result."""

    _handle: int | None = None

    def __init__(self, file: Path) -> None:
        self._free = _function("free_program")
        self._handle = _checked("compile", file.read_bytes())

    def __del__(self) -> None:
        self._free(self._handle)

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        return Tensor(_checked("run", self._handle, _handles(inputs), len(inputs)))

    def kernels(self) -> int:
        return _function("kernels")(self._handle)


def interpret(file: Path, arrays: Sequence[Array]) -> Array:
    inputs = [Tensor.copy_of(array, on_gpu=False) for array in arrays]
    return Tensor(_checked("interpret", file.read_bytes(), _handles(inputs), len(inputs))).numpy()


def run_tests() -> int:
    """Gives GoogleTest this process's command line, and returns its exit status.

    That is the whole line, with Python and its options, since a death test runs it again.
    """
    argv = [os.fsencode(word) for word in (sys.executable, *sys.orig_argv[1:])]
    return _function("test")(len(argv), (c_char_p * (len(argv) + 1))(*argv))


def _handles(tensors: Sequence[Tensor]) -> Any:
    return (c_void_p * len(tensors))(*(tensor.handle for tensor in tensors))
