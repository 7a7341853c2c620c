"""Layer norm, then the cut into 7x7 windows of a Swin transformer."""

import paddle
from base import make_test


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = paddle.nn.LayerNorm(96)

    def forward(self, x):
        batch, height, width, channels = x.shape
        x = self.norm(x).reshape([batch, height // 7, 7, width // 7, 7, channels])
        return x.transpose([0, 1, 3, 2, 4, 5]).reshape([-1, 49, channels])


TestLayer = make_test(LayerCase, [[4, 56, 56, 96]], specs=[[-1, -1, -1, 96]])
