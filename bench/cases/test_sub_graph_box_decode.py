"""Applies a detector's predicted offsets to its anchors, and clips to the image."""

import paddle
from base import TestBase, random_boxes
from paddle.static import InputSpec


class LayerCase(paddle.nn.Layer):
    def forward(self, deltas, anchors):
        size = anchors[:, 2:] - anchors[:, :2]
        center = anchors[:, :2] + 0.5 * size + 0.1 * deltas[:, :, :2] * size
        half = 0.5 * size * paddle.exp((0.2 * deltas[:, :, 2:]).clip(max=4.135))
        return paddle.concat([center - half, center + half], axis=-1).clip(0, 128)


class TestLayer(TestBase):
    def init(self):
        self.net = LayerCase
        self.inputs = (paddle.randn([4, 22743, 4]), random_boxes(22743))
        self.atol = 1e-4  # Coordinates reach 128.
        self.input_specs = [InputSpec([-1, -1, 4]), InputSpec([-1, 4])]
