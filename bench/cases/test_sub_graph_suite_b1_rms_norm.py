"""RMS norm written in primitives, on a short prompt."""

import paddle
from base import make_test, normal_parameter


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = normal_parameter(4096, mean=1.0, std=0.1)

    def forward(self, x):
        return x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * self.scale


TestLayer = make_test(LayerCase, [[1, 13, 4096]])
