"""A product summed over its outer axis, as in the gradient of a scale."""

import paddle
from base import TestBase


class LayerCase(paddle.nn.Layer):
    def forward(self, x, y):
        return (x * y).sum(axis=0)


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([4096, 768]), paddle.randn([4096, 768]))
        self.atol = 1e-3  # The sums reach 200.
