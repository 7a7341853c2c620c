"""Paddle Inference with oneDNN, on the model that paddle.jit.save wrote."""

from functools import partial

import paddle
from paddle import inference

from bench.peers import Call, Model, Peer, timed


class Runner(Peer):
    def compile(self, model: Model) -> tuple[Call, float]:
        config = inference.Config(f"{model.prefix}.json", f"{model.prefix}.pdiparams")
        config.disable_gpu()
        config.disable_glog_info()
        config.enable_onednn()
        config.set_cpu_math_library_num_threads(self.threads)
        predictor, seconds = timed(inference.create_predictor, config)
        feed = model.feed(predictor.get_input_names())
        return partial(predictor.run, list(map(paddle.to_tensor, feed.values()))), seconds
