"""Builds anchors from a feature map's size alone: shape arithmetic held in tensors."""

import paddle
from base import make_test

STRIDE = 8


class LayerCase(paddle.nn.Layer):
    def forward(self, features):
        shape = paddle.shape(features)
        height, width = shape[2], shape[3]
        xs = (paddle.arange(width).astype("float32") + 0.5) * STRIDE
        ys = (paddle.arange(height).astype("float32") + 0.5) * STRIDE
        x = xs.unsqueeze(0).expand([height, width])
        y = ys.unsqueeze(1).expand([height, width])
        half = 2.5 * STRIDE
        anchors = paddle.stack([x - half, y - half, x + half, y + half], axis=-1)
        centers = paddle.stack([x, y], axis=-1)
        return anchors.reshape([height * width, 4]), centers.reshape([-1, 2])


TestLayer = make_test(LayerCase, [[1, 8, 76, 100]], specs=[[-1, -1, -1, -1]])
