"""So little work that only the cost of a call is left."""

import paddle
from base import make_test


class LayerCase(paddle.nn.Layer):
    def forward(self, a, b, c):
        return a * b + c


TestLayer = make_test(LayerCase, [[8], [8], [8]])
