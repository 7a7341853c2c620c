"""Layer norm of a residual sum."""

import paddle
import paddle.nn.functional as F
from base import make_test, normal_parameter


class LayerCase(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = normal_parameter(768, mean=1.0, std=0.1)
        self.bias = normal_parameter(768, std=0.1)

    def forward(self, x, residual):
        return F.layer_norm(x + residual, [768], self.scale, self.bias, epsilon=1e-5)


TestLayer = make_test(LayerCase, [[32, 128, 768], [32, 128, 768]])
