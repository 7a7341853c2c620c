"""Bias and exact GELU."""

import paddle
import paddle.nn.functional as F
from base import TestBase, normal_parameter


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.bias = normal_parameter(3072, std=0.1)

    def forward(self, x):
        return F.gelu(x + self.bias)


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([32, 128, 3072]),)
