"""ViT-S/16, with a dynamic batch. Its learned positions fix the image size."""

import paddle
from base import VisionCase
from conv_blocks import Residual
from paddle import nn
from token_blocks import SelfAttention, mlp

WIDTH = 384


def block():
    attention = Residual(nn.LayerNorm(WIDTH), SelfAttention(WIDTH, 6))
    return nn.Sequential(attention, Residual(mlp(WIDTH)))


class ViT(nn.Layer):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2D(3, WIDTH, 16, 16)
        normal = nn.initializer.Normal(std=0.5)
        self.token = self.create_parameter([1, 1, WIDTH], default_initializer=normal)
        self.positions = self.create_parameter([1, 197, WIDTH], default_initializer=normal)
        self.blocks = nn.Sequential(*(block() for _ in range(12)), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, 1000)

    def forward(self, x):
        patches = self.patches(x).flatten(2).transpose([0, 2, 1])
        tokens = paddle.concat([self.token.expand([x.shape[0], 1, WIDTH]), patches], 1)
        return self.head(self.blocks(tokens + self.positions)[:, 0])


class TestLayer(VisionCase):
    build = ViT
    other_shape = 2, 3, 224, 224
    spec = -1, 3, 224, 224
