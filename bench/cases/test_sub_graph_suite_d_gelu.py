"""Bias and exact GELU."""

import paddle
import paddle.nn.functional as F
from base import make_test, normal_parameter


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.bias = normal_parameter(3072, std=0.1)

    def forward(self, x):
        return F.gelu(x + self.bias)


TestLayer = make_test(LayerCase, [[32, 128, 3072]])
