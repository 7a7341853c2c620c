"""Other compilers, each running the bundled kernel suite in a worker of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import memory, timing
from bench.compare import Value, Values

Array = NDArray[Any]
Call = Callable[[], Any]


class Peer(ABC):
    def __init__(self, threads: int) -> None:
        self.threads = threads

    @abstractmethod
    def compile(
        self, kernel: str, inputs: list[Array], weights: dict[str, Array]
    ) -> tuple[Call, float]:
        """Returns a call that runs the kernel on `inputs`, and the seconds spent compiling."""

    def load(self, kernel: str, state: Values) -> tuple[Values, float]:
        """Compiles a kernel for Paddle's tensors. Returns its output and compile time in ms."""
        inputs = [value.data for name, value in state.items() if name.startswith("input ")]
        weights = {
            name.removeprefix("weight "): value.data
            for name, value in state.items()
            if name.startswith("weight ")
        }
        memory.release_freed_blocks()
        self._call, seconds = self.compile(kernel, inputs, weights)
        output = np.asarray(self._call())
        return {"output 0": Value(output.dtype.name, output)}, 1e3 * seconds

    def turn(self, seconds: float) -> float:
        memory.keep_freed_blocks()
        return timing.take_turn(self._call, seconds)
