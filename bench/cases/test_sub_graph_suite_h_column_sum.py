"""A product summed over its outer axis, as in the gradient of a scale."""

import paddle
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, x, y):
        return (x * y).sum(axis=0)


# The sums reach 200, so the default atol is too tight.
TestLayer = make_test(LayerCase, [[4096, 768], [4096, 768]], atol=1e-3)
