"""Runs one check: `python -m bench.gpu.check CASE` of the suite, or with GoogleTest's arguments."""

import sys

import numpy as np

from bench.compare import TOLERANCES
from bench.gpu import bridge, suite

# Later calls replay a CUDA graph.
CALLS = 4


def check_case(name: str) -> None:
    """Compares the static and the dynamic program with the interpreter, at small sizes."""
    arguments, weights = suite.random_inputs(bridge.SUITE, name, "small")
    arrays = [*arguments, *weights.values()]
    expected = bridge.interpret(suite.program_file(bridge.SUITE, name, "small"), arrays)
    rtol, atol = TOLERANCES["float32"]
    atol *= float(np.abs(expected).max())
    inputs = [bridge.Tensor.copy_of(array, on_gpu=True) for array in arrays]
    for form in ("small", "dynamic"):
        program = bridge.Program(suite.program_file(bridge.SUITE, name, form))
        # All are held, so that no call finds an earlier one's result in its memory.
        results = [program(inputs) for _ in range(CALLS)]
        for call, result in enumerate(results):
            where = f"call {call} of the {form} program"
            np.testing.assert_allclose(
                result.numpy(), expected, rtol, atol, equal_nan=False, err_msg=where, strict=True
            )


if __name__ == "__main__":
    if sys.argv[1] not in suite.SHAPES:
        sys.exit(bridge.run_tests(sys.argv[1:]))
    check_case(sys.argv[1])
