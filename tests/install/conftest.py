from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
import pytest


@dataclass
class Saved:
    folder: Path
    shape: list[str]
    mean: float
    """Paddle's, for an input of ones."""


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A Paddle model with a convolution for isl to fuse, and functions that SLEEF computes."""

    class Net(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv = paddle.nn.Conv2D(3, 8, 3, padding=1)

        def forward(self, x):
            return paddle.nn.functional.softmax(self.conv(x).sin(), axis=1).cos()

    paddle.seed(0)
    net, folder = Net(), tmp_path_factory.mktemp("model")
    mean = float(np.mean(net(paddle.ones([1, 3, 20, 24])).numpy()))
    spec = paddle.static.InputSpec([None, 3, None, None], name="x")
    paddle.jit.save(net, str(folder / "inference"), input_spec=[spec])
    return Saved(folder, ["1", "3", "20", "24"], mean)
