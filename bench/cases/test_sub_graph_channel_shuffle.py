"""The end of a ShuffleNet unit: joins two branches and interleaves their channels."""

import paddle
import paddle.nn.functional as F
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, shortcut, branch):
        x = paddle.concat([shortcut, F.relu(branch)], axis=1)
        batch, channels, height, width = x.shape
        x = x.reshape([batch, 2, channels // 2, height, width]).transpose([0, 2, 1, 3, 4])
        return x.reshape([batch, channels, height, width])


TestLayer = make_test(
    LayerCase, [[16, 58, 28, 28], [16, 58, 28, 28]], specs=[[-1, 58, -1, -1], [-1, 58, -1, -1]]
)
