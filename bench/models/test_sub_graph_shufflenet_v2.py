"""ShuffleNetV2 1.0x, with a dynamic batch and image size, which Paddle's own cannot have."""

import paddle
from base import VisionCase
from conv_blocks import classifier, conv_bn
from paddle import nn


def separable(inputs, outputs, stride):
    depthwise = conv_bn(inputs, inputs, 3, stride, groups=inputs, act=None)
    return nn.Sequential(depthwise, conv_bn(inputs, outputs))


class Block(nn.Layer):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.branch_width = half = outputs // 2
        self.left = separable(inputs, half, stride) if stride > 1 else None
        first = conv_bn(inputs if stride > 1 else half, half)
        self.right = nn.Sequential(first, separable(half, half, stride))

    def forward(self, x):
        left, right = x.chunk(2, 1) if self.left is None else (self.left(x), x)
        x = paddle.concat([left, self.right(right)], 1)
        groups = x.reshape([0, 2, self.branch_width, x.shape[2], x.shape[3]])
        return groups.transpose([0, 2, 1, 3, 4]).flatten(1, 2)


def shufflenet():
    layers, inputs = [conv_bn(3, 24, 3, 2), nn.MaxPool2D(3, 2, 1)], 24
    for width, depth in (116, 4), (232, 8), (464, 4):
        layers += [Block(inputs, width, 2), *(Block(width, width, 1) for _ in range(depth - 1))]
        inputs = width
    return nn.Sequential(*layers, conv_bn(inputs, 1024), classifier(1024))


class TestLayer(VisionCase):
    build = shufflenet
