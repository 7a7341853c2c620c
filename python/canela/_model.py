"""Programs loaded from files, which need no Paddle."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from canela._core import DeviceResult, Error, Executable
from canela._device_array import DeviceArray, borrow, handle_of
from canela._report import Report


class Model:
    """A loaded program. Call it with NumPy or DLPack arrays, from any thread."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._device = executable.device

    def __call__(self, *inputs: Any, stream: Any = None) -> list[Any]:
        """Gives `DeviceArray`s if an input is on the GPU, and else NumPy arrays.

        Args:
            stream: Orders the work on a GPU: a `cudaStream_t` as an int, or an object with
                `__cuda_stream__`. None is CUDA's legacy default stream.
        """
        if self._device == "cpu":
            return self._executable.run_on_arrays(inputs, 0, None)
        handle = handle_of(stream)
        arrays = tuple(borrow(array, i, self._device, handle) for i, array in enumerate(inputs))
        results = self._executable.run_on_arrays(arrays, handle, stream)
        return [DeviceArray(y) if isinstance(y, DeviceResult) else y for y in results]

    def _explain(self) -> Report:
        report = self._executable.report()
        return Report(report.kernels, [], report.compilations, report.compile_ms, report.text)


def load(path: str | os.PathLike[str], device: str = "cpu", *, allow_tf32: bool = False) -> Model:
    """Reads a file of text IR. It is compiled at the first call.

    Args:
        device: "cpu", "cuda" or "cuda:N".
        allow_tf32: Lets float32 products on a GPU round their operands to 10 bits of mantissa.
    """
    try:
        return Model(Executable.from_text(Path(path).read_bytes(), device, allow_tf32))
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from error
    except Error as error:
        raise Error(f"{path}: {error}") from None
