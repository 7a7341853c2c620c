"""Scaled and masked attention softmax."""

import paddle
import paddle.nn.functional as F
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, scores, mask):
        return F.softmax(scores / 8 + mask, axis=-1)


def inputs():
    mask = (paddle.rand([8, 1, 1, 128]) < 0.2).astype("float32") * -1e4
    return [paddle.randn([8, 12, 128, 128]) * 8, mask]


TestLayer = make_test(LayerCase, inputs)
