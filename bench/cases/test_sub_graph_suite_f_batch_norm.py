"""Batch norm, hardswish and a residual sum."""

import paddle
import paddle.nn.functional as F
from base import make_test, trained_batch_norm


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = trained_batch_norm(64)

    def forward(self, x, residual):
        return F.hardswish(self.norm(x)) + residual


TestLayer = make_test(LayerCase, [[8, 64, 56, 56], [8, 64, 56, 56]])
