"""Applies a detector's predicted offsets to its anchors, and clips to the image."""

import paddle
from base import make_test, random_boxes


class LayerCase(paddle.nn.Layer):
    def forward(self, deltas, anchors):
        size = anchors[:, 2:] - anchors[:, :2]
        center = anchors[:, :2] + 0.5 * size + 0.1 * deltas[:, :, :2] * size
        half = 0.5 * size * paddle.exp((0.2 * deltas[:, :, 2:]).clip(max=4.135))
        return paddle.concat([center - half, center + half], axis=-1).clip(0, 128)


# Coordinates reach 128, so the default atol is too tight.
TestLayer = make_test(
    LayerCase,
    lambda: [paddle.randn([4, 22743, 4]), random_boxes(22743)],
    specs=[[-1, -1, 4], [-1, 4]],
    atol=1e-4,
)
