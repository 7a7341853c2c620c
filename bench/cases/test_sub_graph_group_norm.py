"""Adds a time embedding, then group norm and SiLU, as in a diffusion U-Net."""

import paddle
import paddle.nn.functional as F
from base import TestBase, normal_parameter
from paddle.static import InputSpec


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = normal_parameter(320, mean=1.0, std=0.1)
        self.bias = normal_parameter(320, std=0.1)

    def forward(self, x, embedding):
        x = x + embedding.unsqueeze([2, 3])
        return F.silu(F.group_norm(x, 32, weight=self.scale, bias=self.bias))


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([2, 320, 32, 32]), paddle.randn([2, 320]))
        self.input_specs = [InputSpec([-1, 320, -1, -1]), InputSpec([-1, 320])]
