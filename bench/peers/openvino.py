"""OpenVINO's CPU plugin in latency mode, held to float32."""

import sys

from bench.peers import Call, Model, Peer, input_name, timed

# `import openvino` imports the converter tools if it can, and importing them sends telemetry.
sys.modules.update(dict.fromkeys(["openvino.tools", "openvino_telemetry"]))  # type: ignore[arg-type]

import openvino  # noqa: E402


class Runner(Peer):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._core = openvino.Core()

    def compile(self, model: Model) -> tuple[Call, float]:
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the host has it.
            "INFERENCE_NUM_THREADS": self.threads,
            "ENABLE_HYPER_THREADING": True,  # Else it may use only half of those threads.
        }
        compiled, seconds = timed(self._core.compile_model, f"{model.prefix}.onnx", "CPU", config)
        request = compiled.create_infer_request()
        # An input also has the names of the ops that pass it on unchanged.
        known = set(map(input_name, range(len(model.inputs))))
        names = (name for x in compiled.inputs for name in x.get_names() & known)
        for name, array in model.feed(names).items():
            request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
        return lambda: request.infer(share_outputs=True).to_tuple(), seconds
