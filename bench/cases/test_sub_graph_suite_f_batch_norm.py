"""Batch norm, hardswish and a residual sum."""

import paddle
import paddle.nn.functional as F
from base import TestBase, trained_batch_norm


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = trained_batch_norm(64)

    def forward(self, x, residual):
        return F.hardswish(self.norm(x)) + residual


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([8, 64, 56, 56]), paddle.randn([8, 64, 56, 56]))
