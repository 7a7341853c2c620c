"""So little work that only the cost of a call is left."""

import paddle
from base import TestBase


class LayerCase(paddle.nn.Layer):
    def forward(self, a, b, c):
        return a * b + c


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([8]), paddle.randn([8]), paddle.randn([8]))
