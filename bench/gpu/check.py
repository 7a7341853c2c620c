"""Runs one check: `python -m bench.gpu.check CASE` of the suite, or with GoogleTest's arguments."""

import itertools
import sys
from pathlib import Path

import numpy as np

from bench.compare import TOLERANCES
from bench.gpu import bridge, suite

# Later calls replay a CUDA graph.
CALLS = 4


def check_case(name: str) -> None:
    """Compares the static, dynamic and backward programs with the interpreter, at small sizes."""
    arguments, weights = suite.random_inputs(bridge.SUITE, name, "small")
    arrays = [*arguments, *weights.values()]
    forward = bridge.interpret(suite.program_file(bridge.SUITE, name, "small"), arrays)
    for form in ("small", "dynamic"):
        _check(suite.program_file(bridge.SUITE, name, form), arrays, forward, cuts=[])
    file = suite.program_file(bridge.SUITE, name, "backward")
    cuts = list(itertools.accumulate(array.size for array in arrays[:-1]))
    _check(file, arrays, bridge.interpret(file, arrays), cuts)


def _check(file: Path, arrays: list[suite.Array], expected: suite.Array, cuts: list[int]) -> None:
    """Each part between the `cuts` is held to its own scale."""
    rtol, atol = TOLERANCES["float32"]
    inputs = [bridge.Tensor.copy_of(array, on_gpu=True) for array in arrays]
    program = bridge.Program(file)
    # All are held, so that no call finds an earlier one's result in its memory.
    results = [program(inputs) for _ in range(CALLS)]
    for call, result in enumerate(results):
        parts = (np.split(y, cuts) if cuts else [y] for y in (result.numpy(), expected))
        for index, (ours, theirs) in enumerate(zip(*parts, strict=True)):
            where = f"part {index} of call {call} of {file.name}"
            least = atol * float(np.abs(theirs).max())
            np.testing.assert_allclose(
                ours, theirs, rtol, least, equal_nan=False, err_msg=where, strict=True
            )


if __name__ == "__main__":
    if sys.argv[1] not in suite.SHAPES:
        sys.exit(bridge.run_tests())
    check_case(sys.argv[1])
