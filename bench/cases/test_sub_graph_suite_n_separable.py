"""A depthwise and a pointwise convolution, each with batch norm and ReLU."""

import paddle
import paddle.nn.functional as F
from base import make_test, trained_batch_norm


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.depthwise = paddle.nn.Conv2D(128, 128, 3, padding=1, groups=128, bias_attr=False)
        self.depthwise_norm = trained_batch_norm(128)
        self.pointwise = paddle.nn.Conv2D(128, 128, 1, bias_attr=False)
        self.pointwise_norm = trained_batch_norm(128)

    def forward(self, x):
        x = F.relu(self.depthwise_norm(self.depthwise(x)))
        return F.relu(self.pointwise_norm(self.pointwise(x)))


TestLayer = make_test(LayerCase, [[1, 128, 56, 56]])
