"""A 3x3 convolution, batch norm and ReLU."""

import paddle
import paddle.nn.functional as F
from base import make_test, trained_batch_norm


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = paddle.nn.Conv2D(64, 64, 3, padding=1, bias_attr=False)
        self.norm = trained_batch_norm(64)

    def forward(self, x):
        return F.relu(self.norm(self.conv(x)))


TestLayer = make_test(LayerCase, [[1, 64, 56, 56]])
