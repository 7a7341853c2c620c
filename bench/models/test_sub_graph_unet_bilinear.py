"""A segmentation U-Net with odd channel counts, with a dynamic batch and image size."""

from itertools import pairwise

import paddle
from base import VisionCase
from conv_blocks import conv_bn
from paddle import nn

WIDTHS = 13, 27, 53, 107, 213


def two_convs(inputs, outputs):
    return nn.Sequential(conv_bn(inputs, outputs, 3), conv_bn(outputs, outputs, 3))


class UNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = two_convs(3, WIDTHS[0])
        self.down = nn.LayerList(two_convs(a, b) for a, b in pairwise(WIDTHS))
        self.up = nn.LayerList(two_convs(a + b, b) for a, b in pairwise(reversed(WIDTHS)))
        self.head = nn.Conv2D(WIDTHS[0], 7, 1)

    def forward(self, x):
        x, skips = self.stem(x), []
        for layer in self.down:
            skips.append(x)
            x = layer(nn.functional.max_pool2d(x, 2))
        for layer in self.up:
            skip = skips.pop()
            x = nn.functional.interpolate(x, skip.shape[2:], mode="bilinear")
            x = layer(paddle.concat([skip, x], 1))
        return self.head(x)


class TestLayer(VisionCase):
    build = UNet
    shape = 1, 3, 256, 256
