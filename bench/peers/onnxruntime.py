"""ONNX Runtime with all graph optimizations, on models exported from the PyTorch suite."""

import io
import time

import onnxruntime
import torch

from bench.peers import Array, Call, Peer
from bench.peers.suite_torch import Kernel

OPSET = 20  # The first with Gelu as one op.


class Runner(Peer):
    def compile(
        self, kernel: str, inputs: list[Array], weights: dict[str, Array]
    ) -> tuple[Call, float]:
        tensors = {f"x{i}": torch.tensor(array) for i, array in enumerate(inputs)}
        model = io.BytesIO()
        torch.onnx.export(
            Kernel(kernel, weights),
            tuple(tensors.values()),
            model,
            input_names=list(tensors),
            opset_version=OPSET,
            dynamo=False,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        start = time.perf_counter()
        session = onnxruntime.InferenceSession(model.getvalue(), options, ["CPUExecutionProvider"])
        seconds = time.perf_counter() - start
        feed = {name: tensor.numpy() for name, tensor in tensors.items()}  # Cache-line aligned.
        return lambda: session.run(None, feed)[0], seconds
