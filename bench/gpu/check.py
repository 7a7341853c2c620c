"""Compares programs on the GPU with the same on the CPU: `python -m bench.gpu.check STEM...`."""

import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canela
from bench.compare import TOLERANCES
from bench.gpu import programs

# The second call builds a CUDA graph, and the third replays it.
CALLS = 3


def check(stem: Path) -> None:
    program, inputs = programs.read(stem)
    rng = np.random.default_rng(0)
    arrays = [each.draw(rng) for each in inputs.values()]
    shapes = {name: x.shape for name, x in zip(inputs, arrays, strict=True)}
    likely = shapes if program.is_dir() else None
    try:
        expected = _outcome(canela.load(program, shapes=likely), arrays)
    except canela.Error as error:
        print(f"{stem.name}: left out, since the CPU refuses it: {error}")
        return
    model = canela.load(program, "cuda", shapes=likely)
    for call in range(CALLS):
        for i, pair in enumerate(zip(_outcome(model, arrays), expected, strict=True)):
            _require_close(*pair, f"value {i} of the results and then the inputs, in call {call}")


def _outcome(model: canela.Model, arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """The results, and the inputs as the call leaves them."""
    arrays = [x.copy() for x in arrays]
    return [*model(*arrays), *arrays]


def _require_close(got: NDArray[Any], expected: NDArray[Any], what: str) -> None:
    dtype = expected.dtype.name
    if dtype == "uint16":
        dtype = "bfloat16"
        got, expected = ((x.astype(np.uint32) << 16).view(np.float32) for x in (got, expected))
    if dtype not in TOLERANCES:
        return np.testing.assert_array_equal(got, expected, err_msg=what, strict=True)
    rtol, atol = TOLERANCES[dtype]
    atol *= float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(got, expected, rtol, atol, err_msg=what, strict=True)


def main(stems: list[str]) -> int:
    failed = []
    for stem in map(Path, stems):
        print(stem.name, flush=True)
        try:
            check(stem)
        except (AssertionError, canela.Error):
            traceback.print_exc(limit=0)
            failed.append(stem.name)
    print("Failed:", *failed or ["none"])
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
