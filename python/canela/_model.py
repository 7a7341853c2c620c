"""Programs loaded from files, which need no Paddle."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from canela._core import Error, Executable
from canela._report import Report


class Model:
    """A loaded program. Call it with NumPy or DLPack arrays, from any thread."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable

    def __call__(self, *inputs: Any) -> list[NDArray[Any]]:
        return self._executable.run_on_arrays(inputs)

    def _explain(self) -> Report:
        report = self._executable.report()
        return Report(report.kernels, [], report.compilations, report.compile_ms, report.text)


def load(path: str | os.PathLike[str], device: str = "cpu") -> Model:
    """Reads a file of text IR. It is compiled at the first call."""
    try:
        return Model(Executable.from_text(Path(path).read_bytes(), device))
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from error
    except Error as error:
        raise Error(f"{path}: {error}") from None
