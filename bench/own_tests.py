"""Runs a case's own unittest, unmodified, with Canela wherever it asks for CINN."""

import os
import re
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import paddle

import canela
from bench import draws, loaders
from bench.worker import one_line

# These ops are left to Paddle, since a case's test expects Paddle's own random numbers.
RANDOM_OPS = [op.__name__ for op in draws.OPS]


def failure(file: Path, variant: str) -> str | None:
    """Says why the test does not pass with every other op in Canela, or returns None."""
    paddles_to_static, paddles_set_flags, compiled = paddle.jit.to_static, paddle.set_flags, []

    def to_static(net: Any, input_spec: Any = None, build_strategy: Any = None, **more: Any) -> Any:
        if not (getattr(build_strategy, "build_cinn_pass", False) or more.get("backend") == "CINN"):
            return paddles_to_static(net, input_spec, build_strategy, **more)
        compiled.append(canela.to_static(net, input_spec))
        return compiled[-1]

    def set_flags(flags: dict[str, Any]) -> None:
        """Paddle 3.3 for CPUs rejects the flags of CINN, and of the decomposition that feeds it."""
        paddles_set_flags({k: v for k, v in flags.items() if not re.search("cinn|prim", k)})

    tests = unittest.defaultTestLoader.loadTestsFromTestCase(loaders.test_class(file, variant))
    try:
        with (
            mock.patch.object(paddle.jit, "to_static", to_static),
            mock.patch.object(paddle, "set_flags", set_flags),
            mock.patch.dict(os.environ, CANELA_DENY_OPS=",".join(RANDOM_OPS)),
            paddle.enable_grad(),
        ):
            tests.debug()
    except Exception as error:
        return one_line(error) if compiled else f"it fails before it uses Canela: {one_line(error)}"
    if not compiled:
        return "it never asks for CINN"
    left = {op for net in compiled for op in canela.explain(net).fallback_ops} - set(RANDOM_OPS)
    return f"Paddle runs {', '.join(sorted(left))}" if left else None
