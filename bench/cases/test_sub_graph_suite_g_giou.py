"""Summed generalized IoU loss of two sets of boxes."""

import paddle
from base import make_test, random_boxes


class LayerCase(paddle.nn.Layer):
    def forward(self, a, b):
        ax1, ay1, ax2, ay2 = paddle.split(a, 4, axis=-1)
        bx1, by1, bx2, by2 = paddle.split(b, 4, axis=-1)
        width = (paddle.minimum(ax2, bx2) - paddle.maximum(ax1, bx1)).clip(0)
        height = (paddle.minimum(ay2, by2) - paddle.maximum(ay1, by1)).clip(0)
        overlap = width * height
        union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap + 1e-10
        hull_width = paddle.maximum(ax2, bx2) - paddle.minimum(ax1, bx1)
        hull_height = paddle.maximum(ay2, by2) - paddle.minimum(ay1, by1)
        hull = hull_width * hull_height + 1e-10
        return (1 - overlap / union + (hull - union) / hull).sum()


# The sum is near 10,000, so the default atol is too tight.
TestLayer = make_test(LayerCase, lambda: [random_boxes(8400), random_boxes(8400)], atol=1e-2)
