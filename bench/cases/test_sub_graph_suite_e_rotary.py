"""Rotary position embedding by slice and concat."""

import paddle
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, x, cos, sin):
        rotated = paddle.concat([-x[..., 48:], x[..., :48]], axis=-1)
        return x * cos + rotated * sin


def inputs():
    angles = paddle.rand([1, 1024, 1, 96]) * 6.28
    return [paddle.randn([1, 1024, 8, 96]), angles.cos(), angles.sin()]


TestLayer = make_test(LayerCase, inputs)
