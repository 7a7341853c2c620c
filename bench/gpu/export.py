"""Traces the suite's cases into text IR: `python -m bench.gpu.export DIR`."""

import inspect
import json
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args
from unittest import mock

import paddle
from paddle.static import InputSpec

import canela
from bench import contender, discovery, loaders
from bench.gpu import suite


def export(folder: Path, names: Iterable[str] = suite.SHAPES) -> None:
    """Writes each case in its sizes and its backward form, and the statistics of its weights."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: _export_case(folder, name) for name in names}
    manifest = {"version": suite.VERSION, "weights": weights}
    (folder / suite.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _export_case(folder: Path, name: str) -> dict[str, Any]:
    net = loaders.load(discovery.BUNDLED / f"test_sub_graph_suite_{name}.py", "TestLayer").net
    shapes = dict(zip(inspect.signature(net.forward).parameters, suite.SHAPES[name], strict=True))
    weights = contender.weights(net)
    version, *lines = _trace(net, suite.SHAPES[name]).splitlines()
    body = [line for line in lines if not line.startswith("input ")]

    forms: dict[Any, dict[str, Iterable[object]]] = {
        size: {key: suite.sized(shape, size) for key, shape in shapes.items()}
        for size in get_args(suite.Size)
    }
    forms["dynamic"] = {k: [getattr(n, "name", n) for n in shape] for k, shape in shapes.items()}
    forms["backward"] = forms["dynamic"]
    for form, arguments in forms.items():
        declared = arguments | {w.name: w.shape for w in weights.values()}
        ops = _with_gradients(body, declared) if form == "backward" else body
        inputs = [f"input %{k}: float32[{', '.join(map(str, s))}]" for k, s in declared.items()]
        text = "\n".join([version, *inputs, *ops, ""])
        suite.program_file(folder, name, form).write_text(text, encoding="utf-8")
    return {
        key: {"shape": list(w.shape), "mean": float(w.mean()), "std": float(w.std())}
        for key, w in weights.items()
    }


def _with_gradients(body: list[str], inputs: Iterable[str]) -> list[str]:
    """Returns the gradients of the result's squares instead, flattened and joined."""
    result = body[-1].removeprefix("return ")
    sources = [f"%{name}" for name in inputs]
    gradients, flat = ([f"%{stem}{i}" for i in range(len(sources))] for stem in ("grad", "flat"))
    return [
        *body[:-1],
        f"%squares = multiply({result}, {result})",
        f"[{', '.join(gradients)}] = grad(%squares, [{', '.join(sources)}])",
        *(f"{a} = reshape({b}, shape=[-1])" for a, b in zip(flat, gradients, strict=True)),
        f"%joined = concat([{', '.join(flat)}], axis=0)",
        "return %joined",
    ]


def _trace(net: paddle.nn.Layer, shapes: list[suite.Shape]) -> str:
    """The program as the plugin hands it to the compiler."""
    specs = [InputSpec([n if isinstance(n, int) else -1 for n in shape]) for shape in shapes]
    inputs = [paddle.ones(suite.sized(shape, "small")) for shape in shapes]
    with tempfile.TemporaryDirectory() as dump, mock.patch.dict(os.environ, CANELA_DUMP=dump):
        with paddle.no_grad():
            canela.to_static(net, specs, strict=True)(*inputs)
        return min(Path(dump).glob("*.ir")).read_text(encoding="utf-8")


if __name__ == "__main__":
    export(Path(sys.argv[1]))
