"""A squeeze-and-excite block."""

import paddle
import paddle.nn.functional as F
from base import make_test


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.squeeze = paddle.nn.Conv2D(240, 64, 1)
        self.excite = paddle.nn.Conv2D(64, 240, 1)

    def forward(self, x):
        squeezed = F.relu(self.squeeze(F.adaptive_avg_pool2d(x, 1)))
        return x * F.sigmoid(self.excite(squeezed))


TestLayer = make_test(LayerCase, [[8, 240, 14, 14]])
