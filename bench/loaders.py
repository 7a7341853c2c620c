"""Turns an unmodified case file into a layer, its inputs and its input specs."""

import importlib.util
import inspect
import os
import random
import re
import sys
import unittest
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import paddle
from paddle.static import InputSpec

from bench import graphnet
from bench.discovery import is_graphnet

SEED = 123


@dataclass
class Case:
    net: paddle.nn.Layer
    inputs: list[paddle.Tensor]
    specs: list[InputSpec] | None
    atol: float | None  # The tolerance of the case's own assertion, if it has one.
    other_inputs: list[paddle.Tensor] | None = None  # Other sizes, which must not recompile.
    flops: int | None = None
    notes: list[str] = field(default_factory=list)
    left_to_paddle: Sequence[str] = ()  # Ops that draw Paddle's own numbers on both sides.
    trains: bool = False  # A call is a forward and a backward pass.


def variants(file: Path) -> list[str]:
    """Names the cases in a file, as `load` takes them."""
    module = _import(file)
    if is_graphnet(file):
        return ["GraphModule"]
    if _has_input_builder(module):
        return ["LayerCase"]
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, unittest.TestCase)
        and value.__module__ == module.__name__
    ]


def test_class(file: Path, variant: str) -> type[unittest.TestCase]:
    _seed()
    return getattr(_import(file), variant)


def start_paddle(threads: int) -> None:
    paddle.set_device("cpu")
    paddle.base.core.set_num_threads(threads)


def paddle_static(net: paddle.nn.Layer, specs: list[InputSpec] | None) -> Any:
    """Paddle's `to_static` with no compiler behind it."""
    return paddle.jit.to_static(net, specs, full_graph=True, backend=None)


def reset_paddle(trains: bool) -> None:
    """Restores Paddle's process-wide settings, which an earlier case may have changed."""
    paddle.disable_static()
    paddle.set_default_dtype("float32")
    paddle.set_grad_enabled(trains)


def _seed() -> None:
    paddle.seed(SEED)
    np.random.seed(SEED)
    random.seed(SEED)


def load(
    file: Path, variant: str, rewrite: Callable[[str], str] = str, trains: bool = False
) -> Case:
    """Builds a case, the same on every call. `rewrite` edits its source first."""
    _seed()
    module = _import(file, rewrite)
    if is_graphnet(file):
        case = _from_graphnet(module, file)
    elif _has_input_builder(module):
        case = _from_builders(module, _asserted_atol(file))
    else:
        case = _from_unittest(getattr(module, variant)(), _asserted_atol(file))
    if trains:
        case.net.train()
        case.trains, case.flops = True, None
    else:
        case.net.eval()
    if case.specs and (conflict := _conflict(case.specs, case.inputs)):
        case.specs = [InputSpec([-1] * x.ndim, x.dtype) for x in case.inputs]
        case.notes.append(f"all-dynamic specs derived from the inputs: {conflict}")
    return case


def _from_unittest(test: Any, asserted_atol: float | None) -> Case:
    test.setUp()
    if getattr(test, "net", None) is None:
        raise ValueError(f"{type(test).__name__} does not set self.net")
    net = test.net if isinstance(test.net, paddle.nn.Layer) else test.net()
    inputs = getattr(test, "inputs", None)
    return Case(
        net,
        [inputs] if isinstance(inputs, paddle.Tensor) else list(inputs or ()),
        list(getattr(test, "input_specs", None) or ()) or None,
        getattr(test, "atol", asserted_atol),
        list(getattr(test, "other_inputs", ())) or None,
        getattr(test, "flops", None),
    )


def _has_input_builder(module: ModuleType) -> bool:
    return hasattr(module, "LayerCase") and hasattr(module, "create_numpy_inputs")


def _from_builders(module: ModuleType, atol: float | None) -> Case:
    # Not create_tensor_inputs: some of those call APIs that do not exist.
    inputs = [paddle.to_tensor(array) for array in module.create_numpy_inputs()]
    specs = list(module.create_inputspec()) if hasattr(module, "create_inputspec") else None
    return Case(module.LayerCase(), inputs, specs, atol)


def _from_graphnet(module: ModuleType, file: Path) -> Case:
    net = module.GraphModule()
    metas: dict[str, Any] = {
        vars(meta)["name"]: meta
        for part in ("weight_meta.py", "input_meta.py")
        for meta in vars(_import(file.with_name(part))).values()
        if isinstance(meta, type)
    }
    ordered = [metas[name] for name in inspect.signature(net.forward).parameters]
    rng = np.random.default_rng(SEED)
    return Case(
        net,
        [paddle.to_tensor(graphnet.sample(meta, rng)).astype(meta.dtype) for meta in ordered],
        [InputSpec(meta.shape, meta.dtype) for meta in ordered],
        atol=None,
    )


def _asserted_atol(file: Path) -> float | None:
    """Stand-alone tests spell their tolerance in the call to assert_allclose."""
    found = re.search(rb"\batol\s*=\s*(\d[\d.]*(?:[eE][-+]?\d+)?)", file.read_bytes())
    return float(found[1]) if found else None


def _conflict(specs: Sequence[InputSpec], inputs: Sequence[paddle.Tensor]) -> str | None:
    if len(specs) != len(inputs):
        return f"the case has {len(specs)} specs for {len(inputs)} inputs"
    for index, (spec, x) in enumerate(zip(specs, inputs, strict=True)):
        fits = len(spec.shape) == x.ndim and all(
            declared in (-1, size) for declared, size in zip(spec.shape, x.shape, strict=True)
        )
        if not fits:
            return f"input {index} has shape {list(x.shape)}, its spec {list(spec.shape)}"
        if spec.dtype != x.dtype:
            return f"input {index} is {x.dtype}, its spec {spec.dtype}"
    return None


def _import(file: Path, rewrite: Callable[[str], str] = str) -> ModuleType:
    """Runs a file as a module that sees its own folder's base.py, and no other folder's."""
    module = ModuleType(f"bench_case_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    source = rewrite(importlib.util.decode_source(file.read_bytes()))
    known = set(sys.modules)
    sys.path.insert(0, str(file.parent))
    importlib.invalidate_caches()
    try:
        # Some cases export Paddle's flags, which would change every case after them.
        with mock.patch.dict(os.environ):
            exec(compile(source, file, "exec"), vars(module))
    finally:
        sys.path.remove(str(file.parent))
        for name in set(sys.modules) - known:
            if file.with_name(f"{name}.py").is_file():
                del sys.modules[name]
    return module
