"""Saves a case for the peers that load files. It has its own worker: converters can crash."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import paddle
from paddle.static import InputSpec

from bench import contender, loaders
from bench.peers import Model, input_name

OPSET = 20


class Exporter:
    def __init__(self, threads: int) -> None:
        loaders.start_paddle(threads)

    def describe(self, file: Path, variant: str, prefix: Path, trains: bool) -> Model:
        self._case = case = loaders.load(file, variant, trains=trains)
        weights = {name: w.numpy() for name, w in contender.weights(case.net).items()}
        model = Model(file, variant, [x.numpy() for x in case.inputs], weights, prefix)
        if not trains:
            return model
        with paddle.no_grad():
            outputs = paddle.utils.flatten(case.net(*case.inputs))
        cotangents = [contender.cotangent(i, y.shape) for i, y in enumerate(outputs)]
        trained = [name for name, w in contender.weights(case.net).items() if not w.stop_gradient]
        return dataclasses.replace(model, cotangents=cotangents, trained=trained)

    def save(self, prefix: Path) -> None:
        """Saves the case last described, with static shapes."""
        case = self._case
        specs = [InputSpec(x.shape, x.dtype, input_name(i)) for i, x in enumerate(case.inputs)]
        paddle.jit.save(case.net, str(prefix), specs)

    def convert(self, prefix: Path) -> None:
        import onnx

        onnx.save(to_onnx(f"{prefix}.json", f"{prefix}.pdiparams"), f"{prefix}.onnx")


def to_onnx(program: str, weights: str) -> Any:
    import onnx
    import paddle2onnx

    # Given a file to write, paddle2onnx would install packages to optimize it.
    model = onnx.load_from_string(paddle2onnx.export(program, weights, opset_version=OPSET))
    _make_initializers(model.graph)
    _repair_epsilons(model.graph, program)
    return model


def _repair_epsilons(graph: Any, program: str) -> None:
    """paddle2onnx 2.1 writes an arbitrary epsilon for a group norm."""
    nodes = [node for node in graph.node if node.op_type == "InstanceNormalization"]
    if not nodes or not program.endswith(".json"):
        return
    ops = json.loads(Path(program).read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]
    norms = [op for op in ops if op["#"] in ("1.group_norm", "1.instance_norm")]
    for node, op in zip(nodes, norms, strict=True):
        (epsilon,) = (each for each in node.attribute if each.name == "epsilon")
        (epsilon.f,) = (each["AT"]["D"] for each in op["A"] if each["N"] == "epsilon")


def _make_initializers(graph: Any) -> None:
    """Weights come as Constant nodes, of which ONNX Runtime holds a second copy while loading."""
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            del graph.node[index]
