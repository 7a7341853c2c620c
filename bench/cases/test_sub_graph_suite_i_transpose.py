"""Attention heads moved outward, and a sum."""

import paddle
from base import TestBase


class LayerCase(paddle.nn.Layer):
    def forward(self, x, y):
        return x.transpose([0, 2, 1, 3]) + y


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([32, 128, 12, 64]), paddle.randn([32, 12, 128, 64]))
