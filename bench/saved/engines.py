"""The engines that start from a saved model's own files. A model's `variant` is a configuration."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from bench.peers import Call, Model, Peer, timed
from bench.saved import files

# oneDNN and plain kernels, under each of Paddle's two IRs. Each fails on some models.
PADDLE_CONFIGURATIONS = ("onednn", "onednn, old IR", "plain", "plain, old IR")


class Engine(Peer):
    """Its compile time runs from the files to the first result."""

    def open(self, model: Model) -> Call:
        raise NotImplementedError

    def compile(self, model: Model) -> tuple[Call, float]:
        call, loading = timed(self.open, model)
        return call, loading + timed(call)[1]


class Canela(Engine):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        import canela

        canela.set_num_threads(threads)
        self._load = canela.load

    def open(self, model: Model) -> Call:
        return partial(self._load(model.file), *model.inputs)


class PaddleInference(Engine):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        from paddle import inference

        self._inference = inference

    def open(self, model: Model) -> Call:
        weights = files.weights_file(model.file)
        if weights or model.file.suffix:
            config = self._inference.Config(str(model.file), str(weights or ""))
        else:
            config = self._inference.Config(str(model.file.parent))
        config.disable_gpu()
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(self.threads)
        if "onednn" in model.variant:
            config.enable_onednn()
        else:
            config.disable_onednn()
        config.enable_new_ir("old IR" not in model.variant)
        config.enable_new_executor("old IR" not in model.variant)
        predictor = self._inference.create_predictor(config)
        inputs = list(map(predictor.get_input_handle, predictor.get_input_names()))
        outputs = list(map(predictor.get_output_handle, predictor.get_output_names()))

        def call() -> Sequence[Any]:
            for handle, array in zip(inputs, model.inputs, strict=True):
                handle.copy_from_cpu(array)
            predictor.run()
            return [handle.copy_to_cpu() for handle in outputs]

        return call
