"""Runs a case in float64 with Paddle, to judge results that differ by rounding."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle

from bench import loaders
from bench.compare import NoArbiterError, Values
from bench.contender import Contender, weights
from bench.worker import one_line


def next_draw() -> int:
    """A fingerprint of how far a call has advanced Paddle's random generator."""
    return int(paddle.randint(0, 2**31 - 1, [1]).item())


def run_float64(
    file: Path,
    variant: str,
    case: loaders.Case,
    expected_draw: int,
    wrap: Callable[[paddle.nn.Layer], Any] | None = None,
) -> Values:
    """Runs eager Paddle, which is the arbiter, unless `wrap` compiles the layer instead."""
    default_dtype = paddle.get_default_dtype()
    paddle.set_default_dtype("float64")
    try:
        # Cases spell dtypes in casts and constants, so widening the tensors is not enough.
        wide = loaders.load(file, variant, _widen_source, case.trains)
        wide.inputs = [_widen(x) for x in case.inputs]
        wide.left_to_paddle = case.left_to_paddle
        targets = weights(wide.net)
        for name, original in weights(case.net).items():
            targets[name].set_value(_widen(original.detach()))
        values = Contender(wide, wrap).observe()
    except Exception as error:
        raise NoArbiterError(f"Paddle cannot run it in float64: {one_line(error)}") from error
    finally:
        paddle.set_default_dtype(default_dtype)
    if next_draw() != expected_draw:
        raise NoArbiterError("the float64 run draws other random numbers")
    return values


def _widen_source(source: str) -> str:
    return re.sub(r"\b(bfloat16|float16|float32)\b", "float64", source)


def _widen(x: paddle.Tensor) -> paddle.Tensor:
    return x.astype("float64") if x.is_floating_point() else x
