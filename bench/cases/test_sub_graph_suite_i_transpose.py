"""Attention heads moved outward, and a sum."""

import paddle
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, x, y):
        return x.transpose([0, 2, 1, 3]) + y


TestLayer = make_test(LayerCase, [[32, 128, 12, 64], [32, 12, 128, 64]])
