"""Adds a time embedding, then group norm and SiLU, as in a diffusion U-Net."""

import paddle
import paddle.nn.functional as F
from base import make_test, normal_parameter


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = normal_parameter(320, mean=1.0, std=0.1)
        self.bias = normal_parameter(320, std=0.1)

    def forward(self, x, embedding):
        x = x + embedding.unsqueeze([2, 3])
        return F.silu(F.group_norm(x, 32, weight=self.scale, bias=self.bias))


TestLayer = make_test(LayerCase, [[2, 320, 32, 32], [2, 320]], specs=[[-1, 320, -1, -1], [-1, 320]])
