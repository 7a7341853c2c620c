"""ConvNeXt-T, with 7x7 depthwise convolutions and a dynamic batch and image size."""

import paddle
from base import VisionCase
from paddle import nn
from token_blocks import mlp


class ChannelsLast(nn.Layer):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x.transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])


class Block(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.depthwise = nn.Conv2D(width, width, 7, padding=3, groups=width)
        self.mlp = mlp(width)
        self.scale = self.create_parameter([width])
        self.scale.set_value(paddle.uniform([width], min=0.3, max=0.9))

    def forward(self, x):
        y = self.mlp(self.depthwise(x).transpose([0, 2, 3, 1])) * self.scale
        return x + y.transpose([0, 3, 1, 2])


def convnext():
    layers = [nn.Conv2D(3, 96, 4, 4), ChannelsLast(nn.LayerNorm(96))]
    for width, depth in (96, 3), (192, 3), (384, 9), (768, 3):
        if width > 96:
            layers += [ChannelsLast(nn.LayerNorm(width // 2)), nn.Conv2D(width // 2, width, 2, 2)]
        layers += [Block(width) for _ in range(depth)]
    head = nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.LayerNorm(768), nn.Linear(768, 1000)
    return nn.Sequential(*layers, *head)


class TestLayer(VisionCase):
    build = convnext
