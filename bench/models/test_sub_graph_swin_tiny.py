"""Swin-T, with a dynamic batch. The masks of its shifted windows fix the image size."""

import numpy as np
import paddle
from base import VisionCase
from conv_blocks import Residual
from paddle import nn
from token_blocks import mlp

WINDOW = 7
TOKENS = WINDOW * WINDOW


def offsets():
    """For each pair of places in a window, the number of their relative position."""
    rows, columns = np.divmod(np.arange(TOKENS), WINDOW)
    down, across = (x[:, None] - x + WINDOW - 1 for x in (rows, columns))
    return paddle.to_tensor((down * (2 * WINDOW - 1) + across).ravel())


def seams(side, shift):
    """Keeps apart the places that only the roll has put in one window."""
    wrapped = np.arange(side) >= side - shift
    parts = (2 * wrapped[:, None] + wrapped).reshape(side // WINDOW, WINDOW, -1, WINDOW)
    parts = parts.swapaxes(1, 2).reshape(-1, 1, TOKENS, 1)
    return paddle.to_tensor(-100.0 * (parts != parts.swapaxes(2, 3)), paddle.get_default_dtype())


class WindowAttention(nn.Layer):
    def __init__(self, width, side, shift):
        super().__init__()
        self.width, self.side, self.shift, self.heads = width, side, shift, width // 32
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        shape, normal = [(2 * WINDOW - 1) ** 2, self.heads], nn.initializer.Normal(std=0.5)
        self.table = self.create_parameter(shape, default_initializer=normal)
        self.register_buffer("offsets", offsets())
        if shift:
            self.register_buffer("mask", seams(side, shift))

    def forward(self, x):
        count, width, heads = self.side // WINDOW, self.width, self.heads
        if self.shift:
            x = paddle.roll(x, [-self.shift, -self.shift], [1, 2])
        x = x.reshape([-1, count, WINDOW, count, WINDOW, width]).transpose([0, 1, 3, 2, 4, 5])
        qkv = self.qkv(x.reshape([-1, TOKENS, width]))
        qkv = qkv.reshape([-1, TOKENS, 3, heads, 32]).transpose([2, 0, 3, 1, 4])
        bias = paddle.gather(self.table, self.offsets).t().reshape([heads, TOKENS, TOKENS])
        scores = paddle.matmul(qkv[0] * 32**-0.5, qkv[1], transpose_y=True) + bias
        if self.shift:
            scores = scores.reshape([-1, count * count, heads, TOKENS, TOKENS]) + self.mask
            scores = scores.reshape([-1, heads, TOKENS, TOKENS])
        x = paddle.matmul(nn.functional.softmax(scores), qkv[2]).transpose([0, 2, 1, 3])
        x = self.out(x.reshape([-1, TOKENS, width]))
        x = x.reshape([-1, count, count, WINDOW, WINDOW, width]).transpose([0, 1, 3, 2, 4, 5])
        x = x.reshape([-1, self.side, self.side, width])
        return paddle.roll(x, [self.shift, self.shift], [1, 2]) if self.shift else x


class Merge(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.linear = nn.Linear(4 * width, 2 * width, bias_attr=False)

    def forward(self, x):
        corners = [x[:, ::2, ::2], x[:, 1::2, ::2], x[:, ::2, 1::2], x[:, 1::2, 1::2]]
        return self.linear(self.norm(paddle.concat(corners, 3)))


class Swin(nn.Layer):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2D(3, 96, 4, 4)
        layers = []
        for width, side, depth in (96, 56, 2), (192, 28, 2), (384, 14, 6), (768, 7, 2):
            layers.append(Merge(width // 2) if layers else nn.LayerNorm(width))
            for i in range(depth):
                shift = WINDOW // 2 if i % 2 and side > WINDOW else 0
                layers.append(Residual(nn.LayerNorm(width), WindowAttention(width, side, shift)))
                layers.append(Residual(mlp(width)))
        self.blocks = nn.Sequential(*layers, nn.LayerNorm(768))
        self.head = nn.Linear(768, 1000)

    def forward(self, x):
        return self.head(self.blocks(self.patches(x).transpose([0, 2, 3, 1])).mean([1, 2]))


class TestLayer(VisionCase):
    build = Swin
    other_shape = 2, 3, 224, 224
    spec = -1, 3, 224, 224
