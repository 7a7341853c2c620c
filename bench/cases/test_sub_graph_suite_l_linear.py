"""A linear layer and exact GELU."""

import paddle
import paddle.nn.functional as F
from base import make_test, normal_parameter


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.matrix = normal_parameter(768, 3072, std=0.02)
        self.bias = normal_parameter(3072, std=0.1)

    def forward(self, x):
        return F.gelu(F.linear(x, self.matrix, self.bias))


TestLayer = make_test(LayerCase, [[128, 768]])
